import { expect } from 'chai';
import { type Audit, type Peer, audit } from '../../bed';

export const range = (from: number, to: number) =>
  Array.from({ length: to - from }, (_, index) => from + index);

export async function numbersAt(peer: Peer) {
  return (await peer.received()).map(({ n }) => n);
}

/** The errors of the peer's `DataDeliveryFailed` events. */
export async function reportsAt(peer: Peer) {
  return (await peer.events('dataDeliveryFailed')).map(({ error }) => error!);
}

export async function gapsAt(peer: Peer) {
  return (await peer.events('dataGapDetected')).map(({ identity, count }) => ({ identity, count }));
}

export function arrival(receiver: Peer, sender: Peer, n: number, timeout = 45_000) {
  return receiver.until(
    ({ received }, wanted) =>
      received.some(({ n, identity }) => n === wanted.n && identity === wanted.identity),
    { n, identity: sender.identity },
    timeout,
  );
}

/** Broadcasts one more message and awaits it. Order is kept, so what has not come by then is lost. */
export async function sendLast(sender: Peer, ...receivers: Peer[]) {
  const { n, error } = await sender.run(({ send }) => send());
  expect(error?.message, 'the failure of the last send').to.equal(undefined);
  for (const receiver of receivers) await arrival(receiver, sender, n);
  return n;
}

function expectNone(
  result: Audit,
  receiver: Peer,
  kinds: Exclude<keyof Audit, 'sent' | 'delivered'>[],
) {
  const found = kinds
    .filter((kind) => result[kind].length > 0)
    .map((kind) => `${result[kind].length} ${kind} (${result[kind].slice(0, 5)})`);
  expect(found.join(', '), `of ${result.sent} messages to ${receiver.identity}`).to.equal('');
}

/** The promise towards any SDK: each message arrived once and in order, or the sender was told. */
export async function expectDeliveredOrReported(sender: Peer, receiver: Peer) {
  const result = await audit(sender, receiver);
  expectNone(result, receiver, [
    'silentlyLost',
    'unsettled',
    'duplicated',
    'reordered',
    'misdelivered',
  ]);
  return result;
}

/** The promise between forks: each message arrived once, in order and named, with no alarm. */
export async function expectExactlyOnce(sender: Peer, receiver: Peer) {
  const result = await expectDeliveredOrReported(sender, receiver);
  expectNone(result, receiver, ['reported', 'falseAlarms', 'unnamed']);
  expect(await gapsAt(receiver)).to.deep.equal([]);
}

/** Ends a stream between forks. The sender leaves, which brings out any report it still holds. */
export async function expectWholeStream(sender: Peer, ...receivers: Peer[]) {
  await sendLast(sender, ...receivers);
  await sender.disconnect();
  for (const receiver of receivers) await expectExactlyOnce(sender, receiver);
  expect(await reportsAt(sender)).to.deep.equal([]);
}

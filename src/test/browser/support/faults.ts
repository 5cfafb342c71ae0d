import { expect } from 'chai';
import { type Peer, type Server, acquainted, sleep } from '../../bed';

/** A server that drops what a receiver has no room for. */
export const DROPPING = { rtc: { data_channel_max_buffered_amount: 100_000 } };

export const sidOf = (peer: Peer) => peer.run(({ room }) => room.localParticipant.sid);

/** Causes `fault`, and waits until the peer has reconnected from it. */
export async function recover(peer: Peer, fault: () => unknown) {
  const before = (await peer.events('reconnected')).length;
  await fault();
  await peer.until(
    ({ events, room }, count) =>
      room.state === 'connected' &&
      events.filter(({ name }) => name === 'reconnected').length > count,
    before,
    60_000,
  );
}

async function recoverInNewSession(peer: Peer, fault: () => unknown) {
  const sid = await sidOf(peer);
  await recover(peer, fault);
  expect(await sidOf(peer), 'the SID after a full reconnect').not.to.equal(sid);
}

/** Drops signalling alone; the session survives. */
export function resume(peer: Peer) {
  return recover(peer, () => peer.link.signal.drop());
}

export function rejoin(peer: Peer) {
  return recoverInNewSession(peer, () => peer.simulate('full-reconnect'));
}

/** The server closes the session without a word. */
export function loseSession(peer: Peer) {
  return recoverInNewSession(peer, () => peer.simulate('node-failure'));
}

export function outage(peer: Peer, ms: number) {
  return recover(peer, () => peer.link.outage(ms));
}

export async function goOffline(peer: Peer) {
  peer.link.cut();
  await peer.until(({ room }) => room.state !== 'connected');
}

/** Runs `meanwhile` while the peer is offline and knows it. */
export function whileOffline(peer: Peer, meanwhile: () => unknown) {
  return recover(peer, async () => {
    await goOffline(peer);
    await meanwhile();
    peer.link.restore();
  });
}

/** Runs `meanwhile` in the middle of a full reconnect. */
export function whileRejoining(peer: Peer, meanwhile: () => unknown) {
  return recoverInNewSession(peer, async () => {
    peer.link.up.blocked = peer.link.down.blocked = peer.link.signal.refusing = true;
    await peer.simulate('full-reconnect');
    await peer.until(({ room }) => room.state === 'reconnecting');
    await meanwhile();
    peer.link.restore();
  });
}

/** What the peer writes during `meanwhile` never reaches the server, and then its session ends. */
export async function loseUplinkThenRejoin(
  peer: Peer,
  meanwhile: () => unknown = () => sleep(500),
) {
  peer.link.up.blocked = true;
  await meanwhile();
  await whileRejoining(peer, () => {});
}

export async function closeChannel(peer: Peer) {
  await peer.run(({ wire, notes }) => (notes.closedChannel = wire.reliable).close());
  await peer.until(({ notes }) => notes.closedChannel.readyState === 'closed');
}

export async function restartServer(server: Server, ...peers: Peer[]) {
  const [first, ...others] = peers;
  if (!first) return server.restart();
  await recoverInNewSession(first, () => restartServer(server, ...others));
}

/** Blocks the uplink and fills the channel, so that the next message cannot be written. */
export async function stall(peer: Peer) {
  peer.link.up.blocked = true;
  await peer.run(({ send }) => {
    for (let i = 0; i < 100; i++) send({ size: 15_000 });
  });
}

/** Streams 100 messages a second from before `fault` until everyone is back, and a little longer. */
export async function streamAcross(sender: Peer, receivers: Peer[], fault: () => unknown) {
  const sendMore = async () => {
    const count = await sender.run(({ sent }) => sent.length);
    await sender.until(({ sent }, wanted) => sent.length > wanted, count + 30);
  };
  await sender.run(({ startSending }) => startSending(100, { size: 200 }));
  await sendMore();
  await fault();
  await acquainted(sender, ...receivers);
  await sendMore();
  await sender.run(({ stopSending }) => stopSending());
}

/** Stops the count of ICE answers, so that no wait presumes anything: only a receipt counts. */
export function forbidPresumption(peer: Peer) {
  return peer.run(() => {
    const { getStats } = RTCPeerConnection.prototype;
    RTCPeerConnection.prototype.getStats = async function (this: RTCPeerConnection) {
      const report = new Map<string, any>((await getStats.call(this)) as any);
      for (const stats of report.values()) stats.responsesReceived &&= 1;
      return report;
    } as any;
  });
}

/** What the browser tells a page when the machine loses or finds a network. */
export function announceNetwork(peer: Peer, state: 'online' | 'offline') {
  return peer.run((_, state) => {
    Object.defineProperty(navigator, 'onLine', { value: state === 'online', configurable: true });
    dispatchEvent(new Event(state));
  }, state);
}

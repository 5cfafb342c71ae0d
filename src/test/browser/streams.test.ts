import { expect } from 'chai';
import { type Peer, acquainted } from '../bed';
import { EAGER, STOCK } from './support/Meeting';
import { reportsAt, sendLast } from './support/expectations';
import { recover } from './support/faults';
import { isControl, packetsAt, recordWire } from './support/packets';
import { scenario } from './support/scenario';
import { fileResult, readFile, readTexts, startFile, textsAt } from './support/traffic';

/** Writes a megabyte of text in 200 parts, and closes the stream, awaiting none of it. */
function writeWithoutAwaiting(peer: Peer, next: 'publish' | 'flush') {
  return peer.run(async ({ room, send, wire }, then) => {
    const writer = await room.localParticipant.streamText({ topic: 'text' });
    for (let i = 0; i < 200; i++) writer.write('x'.repeat(5000));
    writer.close();
    if (then === 'publish') return void (await send());
    await room.localParticipant.flushData();
    // From here on nothing leaves, so the text is whole only if the flush has waited for it.
    wire.reliable.send = () => {};
  }, next);
}

/** A rejoin that lasts until the witness has seen the peer go. In a quick one, it may not. */
function rejoinInSightOf(witness: Peer, peer: Peer) {
  return recover(peer, async () => {
    peer.link.signal.refusing = true;
    await peer.simulate('full-reconnect');
    await witness.until(({ room }) => room.remoteParticipants.size === 0);
    peer.link.restore();
  });
}

async function expectTold(sender: Peer, rejection?: object) {
  const failure = rejection ?? (await reportsAt(sender))[0] ?? { name: 'no failure' };
  expect(failure).to.include({ name: 'DataDeliveryError', safeToResend: false });
}

const LONG = { load: 'long' } as const;

describe('Streams', () => {
  scenario('unawaited writes keep their place among other sends', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    await readTexts(bob);
    await recordWire(bob);

    await writeWithoutAwaiting(alice, 'publish');
    await textsAt(bob, 1);
    await bob.until(({ received }) => received.length);

    const packets = (await packetsAt(bob, 'read')).filter((packet) => !isControl(packet));
    expect(packets.slice(-2).map(({ value }) => value.case)).to.deep.equal([
      'streamTrailer',
      'user',
    ]);
  });

  scenario('a flush covers unawaited writes', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    await readTexts(bob);

    await writeWithoutAwaiting(alice, 'flush');

    expect((await textsAt(bob, 1)).map((text) => text.length)).to.deep.equal([1_000_000]);
  });

  scenario('an emoji that is split across two writes arrives whole', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: STOCK });
    await readTexts(bob);

    await alice.run(async ({ room }) => {
      const writer = await room.localParticipant.streamText({ topic: 'text' });
      for (const part of ['lift-off \ud83d', '\ude80\ud83c', '\udf15']) await writer.write(part);
      await writer.close();
    });

    expect(await textsAt(bob, 1)).to.deep.equal(['lift-off 🚀🌕']);
  });

  scenario('a text whose attachment alone failed is not safe to resend', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: STOCK });
    await readTexts(bob);

    const failure = await alice.run(({ room, wire, failureOf }) => {
      const send = wire.reliable.send.bind(wire.reliable);
      wire.reliable.send = (data: any) =>
        new TextDecoder().decode(data).includes('image/png') ? false : send(data);
      const attachments = [new File(['pixels'], 'photo', { type: 'image/png' })];
      return failureOf(room.localParticipant.sendText('look', { topic: 'text', attachments }));
    });

    expect(await textsAt(bob, 1)).to.deep.equal(['look']);
    expect(failure).to.include({ reasonName: 'SendRefused', safeToResend: false });
  });

  describe("to a stock peer, whose reader dies with the sender's session", () => {
    scenario('a writer that was idle across the rejoin is told', LONG, async ({ meet }) => {
      const { alice, bob } = await meet({ alice: EAGER, bob: STOCK });
      await readTexts(bob);
      await alice.run(async ({ room, notes }) => {
        notes.writer = await room.localParticipant.streamText({ topic: 'text' });
        await notes.writer.write('before');
        await room.localParticipant.flushData();
      });

      await rejoinInSightOf(bob, alice);
      await acquainted(alice, bob);
      const rejection = await alice.run(({ notes: { writer }, failureOf }) =>
        failureOf(writer.write('after').then(() => writer.close())),
      );
      await sendLast(alice, bob);
      await alice.disconnect();

      expect((await textsAt(bob, 1))[0]).to.match(/^failed/);
      await expectTold(alice, rejection);
    });

    scenario('a file that was under way is rejected or reported', LONG, async ({ meet }) => {
      const { alice, bob } = await meet({ alice: EAGER, bob: STOCK });
      await readFile(bob);
      alice.link.limitUplink(200_000);
      await startFile(alice, 2_000_000);
      await bob.until(({ notes }) => notes.bytesRead > 0);

      await rejoinInSightOf(bob, alice);
      alice.link.limitUplink(Infinity);
      const { error } = await fileResult(alice);
      await alice.disconnect();

      expect(await fileResult(bob)).to.have.keys('error');
      await expectTold(alice, error);
    });
  });
});

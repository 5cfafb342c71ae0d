import { expect } from 'chai';
import { STOCK } from './support/Meeting';
import { sendLast } from './support/expectations';
import { expectInbox, openMail } from './support/mail';
import { scenario } from './support/scenario';

describe("A stream writer's signal", () => {
  scenario('stops streamText and streamBytes, at both ends', async ({ meet }) => {
    const { alice, bob, carol } = await meet({ alice: {}, bob: {}, carol: STOCK });
    await openMail(bob, carol);

    for (const [index, method] of (['streamText', 'streamBytes'] as const).entries()) {
      const early = await alice.run(async ({ room, notes, failureOf }, name) => {
        const open = (signal: AbortSignal) =>
          room.localParticipant[name]({ topic: 'mail', signal });
        notes.chunk = name === 'streamText' ? 'part' : new Uint8Array(4);
        notes.controller = new AbortController();
        notes.writer = await open(notes.controller.signal);
        await notes.writer.write(notes.chunk);
        return failureOf(open(AbortSignal.abort()));
      }, method);
      await bob.until(({ notes }, count) => notes.opened > count, index);
      const late = await alice.run(({ notes, failureOf }) => {
        notes.controller.abort();
        return failureOf(notes.writer.write(notes.chunk));
      });

      expect([early?.reasonName, late?.reasonName], method).to.deep.equal(['Aborted', 'Aborted']);
    }
    await sendLast(alice, bob, carol);

    for (const peer of [bob, carol]) await expectInbox(peer, ['broken', 'broken']);
  });
});

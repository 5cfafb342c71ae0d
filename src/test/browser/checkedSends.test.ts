import { expect } from 'chai';
import { E2EE, STOCK } from './support/Meeting';
import { numbersAt, range, reportsAt, sendLast } from './support/expectations';
import { resume } from './support/faults';
import { isUser, packetsAt, recordWire } from './support/packets';
import { scenario } from './support/scenario';
import { readTexts, textsAt } from './support/traffic';

describe('Checked sends', () => {
  for (const refusal of ['throws', 'returns false']) {
    scenario(
      `a send that ${refusal} rejects, takes no sequence number and is not replayed`,
      async ({ meet }) => {
        const { alice, bob } = await meet({ alice: {}, bob: STOCK });
        await recordWire(bob);

        const refused = await alice.run(async ({ wire, send }, how) => {
          wire.reliable.send = () => {
            if (how === 'throws') throw new DOMException('The queue is full', 'OperationError');
            return false;
          };
          const record = await send();
          Reflect.deleteProperty(wire.reliable, 'send');
          return record;
        }, refusal);
        await sendLast(alice, bob);
        await resume(alice);
        await sendLast(alice, bob);

        const sequences = (await packetsAt(bob, 'read')).filter(isUser).map((p) => p.sequence);
        expect(sequences).to.deep.equal([1, 2]);
        expect(await numbersAt(bob)).to.deep.equal([1, 2]);
        expect(refused.error).to.include({ reasonName: 'SendRefused', safeToResend: true, n: 0 });
        if (refusal === 'throws') expect(refused.error?.cause?.name).to.equal('OperationError');
        expect(await reportsAt(alice)).to.deep.equal([]);
      },
    );
  }

  for (const [mode, options] of Object.entries({ 'in plaintext': {}, 'with E2EE': E2EE })) {
    scenario(`the caller may reuse its buffer at once, ${mode}`, async ({ meet }) => {
      const { alice, bob } = await meet({ alice: options, bob: options });

      await alice.run(({ room, numbered }) => {
        const buffer = numbered(0);
        for (let n = 0; n < 50; n++) {
          buffer.set(numbered(n));
          room.localParticipant.publishData(buffer, { reliable: true });
        }
      });

      await bob.until(({ received }) => received.length >= 50);
      expect(await numbersAt(bob)).to.deep.equal(range(0, 50));
    });
  }

  scenario('unawaited texts of mixed sizes open in the order of the calls', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    const texts = range(0, 20).map((n) => `${n} ${'word '.repeat(n % 2 ? 1 : 10_000)}`);
    await readTexts(bob);

    await alice.run(
      ({ room }, all) =>
        Promise.all(all.map((text) => room.localParticipant.sendText(text, { topic: 'text' }))),
      texts,
    );

    const received = await textsAt(bob, texts.length);
    expect(received.map((text) => parseInt(text))).to.deep.equal(range(0, 20));
    expect(received).to.deep.equal(texts);
  });
});

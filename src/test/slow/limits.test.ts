import { expect } from 'chai';
import { sleep } from '../bed';
import { EAGER, STOCK } from '../browser/support/Meeting';
import {
  arrival,
  expectDeliveredOrReported,
  expectExactlyOnce,
  numbersAt,
  reportsAt,
  sendLast,
} from '../browser/support/expectations';
import { goOffline, whileOffline } from '../browser/support/faults';
import { scenario } from '../browser/support/scenario';

describe('Limits', () => {
  scenario('a message older than maxAge is reported, and not sent', async ({ meet }) => {
    const options = { dataDelivery: { maxAge: 1000 } };
    const { alice, bob } = await meet({ alice: { ...EAGER, options }, bob: STOCK });

    await whileOffline(alice, async () => {
      await alice.send(2);
      await sleep(1200);
    });
    await sendLast(alice, bob);

    expect(await numbersAt(bob)).to.deep.equal([2]);
    expect(
      (await reportsAt(alice)).map(({ n, reasonName, safeToResend }) => [
        n,
        reasonName,
        safeToResend,
      ]),
    ).to.deep.equal([
      [0, 'Expired', true],
      [1, 'Expired', true],
    ]);
  });

  scenario('past maxQueuedBytes, sends wait and then go on', async ({ meet }) => {
    const options = { dataDelivery: { maxQueuedBytes: 105_000 } };
    const { alice, bob } = await meet({ alice: { ...EAGER, options }, bob: STOCK });

    await whileOffline(alice, async () => {
      await alice.run(({ send }) => {
        for (let i = 0; i < 30; i++) send({ size: 10_000 });
      });
      const states = (await alice.sent()).map(({ state }) => state);
      expect(states.filter((state) => state === 'resolved').length).to.be.within(10, 11);
      expect(states).not.to.include('rejected');
    });
    await sendLast(alice, bob);

    await expectExactlyOnce(alice, bob);
  });

  scenario('200,000 unawaited sends all arrive, in order', { load: 'heavy' }, async ({ meet }) => {
    // The count is under test, not the speed, so nothing may expire on a slow machine.
    const options = { dataDelivery: { maxAge: 600_000 } };
    const { alice, bob } = await meet({ alice: { direct: true, options }, bob: { direct: true } });
    await bob.run(({ room, notes, numberIn }) => {
      notes.inOrder = notes.total = 0;
      room.removeAllListeners('dataReceived');
      room.on('dataReceived', (payload) => {
        if (numberIn(payload) === notes.total++) notes.inOrder++;
      });
    });

    await alice.run(async ({ room, numbered }) => {
      await Promise.all(
        Array.from({ length: 200_000 }, (_, n) =>
          room.localParticipant.publishData(numbered(n), { reliable: true }),
        ),
      );
    });

    await bob.until(({ notes }) => notes.total >= 200_000, undefined, 100_000);
    expect(await bob.run(({ notes }) => notes)).to.deep.equal({ inOrder: 200_000, total: 200_000 });
  });

  scenario(
    'past the hard limit, unawaited sends are refused at once',
    { load: 'heavy' },
    async ({ join }) => {
      const alice = await join('alice', EAGER);
      await goOffline(alice);

      const refusal = await alice.run(async ({ send, sent }) => {
        for (let bytes = 0; bytes < 2 ** 30; bytes += 100 * 60_000) {
          for (let i = 0; i < 100; i++) send({ size: 60_000 });
          await new Promise((resolve) => setTimeout(resolve));
          if (sent.at(-1)!.error) break;
        }
        return sent.at(-1)!.error;
      });

      expect(refusal).to.include({ reasonName: 'QueueFull', safeToResend: true });
    },
  );

  scenario('an explicit maxAge holds on a link that is draining', async ({ meet }) => {
    const options = { dataDelivery: { maxAge: 1000 } };
    const { alice, bob } = await meet({ alice: { options }, bob: STOCK });
    alice.link.limitUplink(250_000);

    const sent = await alice.run(({ send }) =>
      Promise.all(Array.from({ length: 300 }, () => send({ size: 15_000 }))),
    );
    alice.link.limitUplink(Infinity);
    await arrival(bob, alice, sent.findLast(({ error }) => !error)!.n);

    expect(sent.at(-1)!.error).to.include({ reasonName: 'Expired', safeToResend: true });
    await expectDeliveredOrReported(alice, bob);
  });
});

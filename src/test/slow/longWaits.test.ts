import { expect } from 'chai';
import { sleep } from '../bed';
import { EAGER, NO_REPAIR, STOCK } from '../browser/support/Meeting';
import {
  arrival,
  expectDeliveredOrReported,
  expectExactlyOnce,
  sendLast,
} from '../browser/support/expectations';
import { loseSession } from '../browser/support/faults';
import { REACT_NATIVE } from '../browser/support/reactNative';
import { scenario } from '../browser/support/scenario';
import { fileResult, readFile } from '../browser/support/traffic';

const TWO_MEGABITS = 250_000;
const LONG = { load: 'long' } as const;

describe('On a slow uplink', () => {
  scenario(
    'a backlog that takes over a minute to drain does not expire',
    LONG,
    async ({ meet }) => {
      const { alice, bob } = await meet({ alice: {}, bob: {} });
      alice.link.limitUplink(TWO_MEGABITS);

      await alice.run(({ send }) =>
        Promise.all(Array.from({ length: 1300 }, () => send({ size: 15_000 }))),
      );
      await sendLast(alice, bob);

      await expectExactlyOnce(alice, bob);
    },
  );

  for (const [mode, options] of Object.entries({ 'repair on': {}, 'repair off': NO_REPAIR })) {
    scenario(
      `a backlog that React Native's bufferedAmount hides is not lost in silence, with ${mode}`,
      LONG,
      async ({ meet }) => {
        const { alice, bob } = await meet({
          alice: { ...EAGER, ...REACT_NATIVE, ...options },
          bob: STOCK,
        });
        alice.link.limitUplink(TWO_MEGABITS);
        await alice.run(({ send }) => {
          for (let i = 0; i < 800; i++) send({ size: 10_000 });
        });
        // By now the transport has been healthy for long enough to be presumed to have carried all.
        await arrival(bob, alice, 350);

        await loseSession(alice);
        alice.link.limitUplink(Infinity);
        await sendLast(alice, bob);
        await alice.disconnect();

        await expectDeliveredOrReported(alice, bob);
      },
    );
  }
});

describe('On a round trip of 1 s', () => {
  scenario(
    '1,000 missed messages are repaired, under a tenth of them twice',
    LONG,
    async ({ meet }) => {
      const { alice, bob } = await meet({ alice: {}, bob: EAGER });
      await sendLast(alice, bob);
      bob.link.shape({ delay: 500 });

      bob.link.down.blocked = true;
      await alice.send(1000, { size: 200 });
      await alice.until(({ wire }) => wire.reliable.bufferedAmount === 0);
      await Promise.all([
        loseSession(bob),
        bob.until(({ room }) => room.state === 'reconnecting').then(() => bob.link.restore()),
      ]);
      await arrival(bob, alice, 1000, 90_000);
      // Behind this one, no second copy is still on its way.
      await sendLast(alice, bob);

      await expectExactlyOnce(alice, bob);
      expect(await alice.run(({ room }) => room.getDataStats().repaired)).to.be.within(900, 1100);
      expect(await bob.run(({ room }) => room.getDataStats().duplicatesDropped)).to.be.below(100);
    },
  );
});

describe('A stock sender that is alive', () => {
  scenario('may pause a stream of declared size for 37 s', LONG, async ({ meet }) => {
    const { alice, bob } = await meet({ alice: STOCK, bob: {} });
    await readFile(bob);
    await alice.run(async ({ room, notes, noise }) => {
      notes.writer = await room.localParticipant.streamBytes({ topic: 'file', totalSize: 200 });
      await notes.writer.write(noise(100));
    });

    await sleep(37_000);
    await alice.run(async ({ notes, noise }) => {
      await notes.writer.write(noise(100));
      await notes.writer.close();
    });

    expect(await fileResult(bob)).to.have.keys('digest');
  });
});

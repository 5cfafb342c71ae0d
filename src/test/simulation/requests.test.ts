import { expect } from 'chai';
import type { Page } from './Page';
import { log } from './World';
import { scenario } from './scenario';

const FAULTS: Record<string, (page: Page) => unknown> = {
  'is offline': ({ connection }) => connection.goOffline(4000),
  'is offline past its session': ({ connection }) => connection.goOffline(22_000),
  rejoins: ({ connection }) => connection.restart(false, 4000),
  'has a stalled link': ({ connection: { seat } }) => {
    seat!.uplink.stall(4000);
    seat!.downlink.stall(4000);
  },
};

// The two clocks are hours apart, and each side calls once, so that each is the one that is ahead.
describe('a request between forks', () => {
  for (const [fault, cause] of Object.entries(FAULTS)) {
    for (const side of ['caller', 'callee']) {
      scenario(
        `starts only if it is still wanted when the ${side} ${fault}`,
        async (w, ...pages) => {
          for (const [caller, callee] of [pages, pages.toReversed()]) {
            cause(side === 'caller' ? caller : callee);
            const timeouts = [2000, 50_000, 50_000];
            const [, aborted, patient] = timeouts.map((ms) => caller.request(callee.identity, ms));
            await w.run(1000);
            aborted.abort!();
            await w.run(60_000);
            expect(log(callee, caller.identity)).to.eql([patient.serial]);
          }
        },
      );
    }
  }

  scenario('is not replayed once it is aborted', async (world, alice, bob) => {
    const request = alice.request('bob', 10_000);
    alice.connection.closeChannel();
    request.abort!();
    await world.run(5000);
    expect(log(bob, 'alice')).to.eql([]);
  });

  scenario(
    'does not start if its deadline passes in the E2EE worker',
    async (world, alice, bob) => {
      bob.occupyWorker(3000);
      alice.request('bob', 2000);
      await world.run(5000);
      expect(log(bob, 'alice')).to.eql([]);
    },
    { isEncrypted: true },
  );

  scenario('takes one way after a long silence', async (world, alice, bob) => {
    await world.run(600_000);
    alice.request('bob', 2000);
    await world.run(25);
    expect(log(bob, 'alice')).to.eql([0]);
  });

  scenario('waits for little of a stream that is being written', async (world, alice, bob) => {
    alice.connection.seat!.uplink.rate = 250;
    const writer = alice.write([], 15_000);
    void (async () => {
      for (let i = 0; i < 200; i++) await writer.write();
      writer.close();
    })();
    await world.run(7000);
    const request = alice.request('bob', 15_000);
    await world.run(1500);
    expect(log(bob, 'alice')).to.include(request.serial);
  });
});

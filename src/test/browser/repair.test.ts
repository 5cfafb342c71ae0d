import { expect } from 'chai';
import { EAGER } from './support/Meeting';
import { arrival, expectExactlyOnce } from './support/expectations';
import { closeChannel, loseSession, loseUplinkThenRejoin, rejoin } from './support/faults';
import { losePackets } from './support/packets';
import { USUAL_MODES, losesNothing, repairsShortFaults } from './support/repairChecks';
import { scenario } from './support/scenario';

describe('Repair between forks', () => {
  for (const [mode, options] of Object.entries(USUAL_MODES)) {
    describe(mode, () => repairsShortFaults(options));
  }

  losesNothing("the server closes the sender's session", EAGER, (alice) => loseSession(alice));
  losesNothing('the uplink dies before a rejoin', EAGER, (alice) => loseUplinkThenRejoin(alice));
  losesNothing("the sender's channel closes", EAGER, (alice) => closeChannel(alice));
  losesNothing("the receiver's channel closes", EAGER, (_, bob) => closeChannel(bob));
  losesNothing('both rejoin over slow, lossy links', EAGER, (alice, bob) => {
    for (const { link } of [alice, bob]) link.shape({ delay: 20, loss: 0.03 });
    return Promise.all([rejoin(alice), rejoin(bob)]);
  });

  for (const [which, count] of Object.entries({ only: 1, last: 3 })) {
    scenario(
      `a sender's ${which} message is repaired, though nothing follows it`,
      async ({ meet }) => {
        const { alice, bob } = await meet({ alice: {}, bob: {} });
        await losePackets(bob, { skip: count - 1 });

        await alice.send(count, { size: 1000 });

        await arrival(bob, alice, count - 1);
        await expectExactlyOnce(alice, bob);
        expect(await bob.run(({ notes }) => notes.lost)).to.equal(1);
      },
    );
  }
});

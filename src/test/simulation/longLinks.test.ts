import { expect } from 'chai';
import { World, log } from './World';
import { checkNothingLost } from './invariants';

async function pair(roundTrip: number) {
  const world = new World(1, { roundTrips: [roundTrip, roundTrip] });
  const [alice, bob] = await world.gather({ alice: 'fork', bob: 'fork' });
  await world.run(10_000);
  const timeUntil = async (count: number) => {
    const start = world.clock.now();
    while (log(bob, 'alice').length < count && world.clock.now() < start + 120_000)
      await world.run(10);
    return world.clock.now() - start;
  };
  const publish = (count: number, size: number) => {
    for (let i = 0; i < count; i++) alice.publish([], size);
  };
  return { world, alice, bob, timeUntil, publish };
}

describe('repair on a long link', () => {
  for (const roundTrip of [200, 600, 1000, 2000]) {
    it(`sends nothing twice at ${roundTrip} ms to the server, and takes a few round trips`, async () => {
      const { world, alice, bob, timeUntil, publish } = await pair(roundTrip);
      publish(1000, 200);
      const afresh = await timeUntil(1000);
      world.drop(bob, 4 * roundTrip);
      publish(1000, 200);
      await world.run(4 * roundTrip);
      alice.publish();
      // Both are that far from the server, so they are twice as far from each other.
      expect(await timeUntil(2001)).to.be.below(2 * afresh + 3 * (2 * roundTrip));
      expect(alice.session.stats().repaired).to.equal(1000);
      checkNothingLost(world);
    });
  }

  it('measures the round trip rightly while many probes are on their way', async () => {
    const { world, alice } = await pair(600);
    for (let i = 0; i < 50; i++) {
      alice.track();
      await world.run(100);
    }
    expect(alice.session.stats().peers.bob.roundTrip).to.be.within(1200, 1300);
  });

  it('does not start over when the link stalls in the middle of a batch', async () => {
    const { world, alice, bob, timeUntil, publish } = await pair(100);
    bob.connection.seat!.downlink.rate = 50;
    world.drop(bob, 1000);
    publish(1000, 200);
    await timeUntil(100);
    bob.connection.seat!.downlink.stall(6000);
    await timeUntil(1000);
    await world.run();
    expect(alice.session.stats().repaired).to.equal(1000);
    expect(bob.session.stats().duplicatesDropped).to.equal(0);
  });

  it('waits past 25 s for a confirmation while the repair advances', async () => {
    const { world, alice, bob, timeUntil, publish } = await pair(100);
    bob.connection.seat!.downlink.rate = 20;
    alice.connection.stall(1000);
    publish(80, 10_000);
    void alice.connection.restart(false);
    expect(await timeUntil(80)).to.be.above(35_000);
    await world.run();
    checkNothingLost(world);
  });
});

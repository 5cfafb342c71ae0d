// Each test falsifies the record of a sound run, to show that an excuse does not cover the fault.
import { expect } from 'chai';
import { World } from './World';
import { checkPromise } from './invariants';
import { times } from './scenario';

describe('the invariants', () => {
  async function meet() {
    const world = new World(1, { roundTrips: [20, 20] });
    const [alice, bob] = await world.gather({ alice: 'fork', bob: 'fork' });
    return { world, alice, bob };
  }

  it('want a name on a message that follows 9 MB which were not held', async () => {
    const { world, alice, bob } = await meet();
    times(150, () => alice.publish([], 60_000));
    await world.run();
    alice.publish();
    await world.run();
    checkPromise(world);

    const last = Object.assign(bob.heard.get('alice')!.at(-1)!, { isNamed: false });
    bob.connection.firstHeardAt.set(alice.connection.seat!.sid, last.at);
    expect(() => checkPromise(world)).to.throw('had no name');
  });

  for (const when of ['before', 'after']) {
    it(`want a report of a dropped stream, whose receiver rejoins long ${when}`, async () => {
      const { world, alice, bob } = await meet();
      const rejoin = () => Promise.all([bob.connection.restart(false), world.run(20_000)]);
      bob.setHandler(false);
      if (when === 'before') await rejoin();
      const stream = alice.stream();
      await world.run(20_000);
      if (when === 'after') await rejoin();
      await world.run();
      checkPromise(world);

      stream.failures.length = 0;
      stream.statuses.forEach((status) => Object.assign(status, { state: 'written' }));
      expect(() => checkPromise(world)).to.throw('was lost in silence');
    });
  }
});

import { expect } from 'chai';
import { Departure } from '../../room/core/peers/Peer';
import { log } from './World';
import { reported, scenario, states, times, told } from './scenario';

const STOCK = { cast: { bob: 'stock' } } as const;
const MUTE = { cast: { bob: 'mute' } } as const;

describe('a message is accepted', () => {
  scenario(
    'not if it never left, though a peer joins before our rejoin',
    async (world, alice) => {
      alice.connection.stall(30_000);
      const message = alice.track();
      await world.gather({ carol: 'stock' });
      void alice.connection.restart(false);
      await world.run(30_000);
      expect([states(message), told(message)]).to.eql([['queued', 'written', 'failed'], 'bob']);
    },
    STOCK,
  );

  scenario(
    'only once a slow server has read it, so that leaving after a flush loses nothing',
    async (world, alice, bob) => {
      alice.connection.seat!.unread.rate = 50;
      times(50, () => alice.publish([], 5000));
      const flush = alice.flush();
      while (!flush.result) await world.run(10);
      alice.leave();
      await world.run(100);
      expect([log(bob, 'alice').length, reported(alice)]).to.eql([50, []]);
    },
    STOCK,
  );

  for (const [how, end] of Object.entries({
    'a disconnect': (page) => page.drainAndLeave(),
    'leaving at once': (page) => page.leave(),
    'a rejoin': (page) => page.connection.restart(true),
    'an abrupt rejoin': (page) => page.connection.restart(false),
  })) {
    scenario(
      `on a barrier if nobody can answer, and ${how} reports what a slow server held`,
      async (world, alice, bob) => {
        alice.connection.seat!.unread.rate = 50;
        times(50, () => alice.publish([], 5000));
        const flush = alice.flush();
        await world.run(300);
        expect(flush.result).to.eql({ confirmed: [], unconfirmed: ['bob'] });
        end(alice);
        await world.run(30_000);
        const lost = alice.sent.filter(({ serial }) => !log(bob, 'alice').includes(serial));
        expect([lost.length > 20, lost.every(told)]).to.eql([true, true]);
      },
      MUTE,
    );
  }

  scenario(
    'on a barrier only once it has left the buffer',
    async (world, alice) => {
      alice.connection.seat!.uplink.rate = 50;
      times(50, () => alice.publish([], 10_000));
      const flush = alice.flush();
      while (!flush.result) await world.run(10);
      expect(world.server.readAt.size).to.equal(50);
    },
    MUTE,
  );

  scenario(
    'on a healthy transport, however long ago the last one was',
    async (world, alice) => {
      alice.track();
      await world.run(150);
      alice.publish();
      alice.flush();
      await world.run(70_000);
      const message = alice.publish();
      await world.run(15_000);
      alice.leave(Departure.Removed);
      expect(told(message)).to.equal(undefined);
    },
    { ...MUTE, roundTrips: [400, 400] },
  );
});

describe('a restart of the server', () => {
  scenario(
    'holds what is queued until the others are back',
    async (world, alice, bob) => {
      bob.connection.loseSignal(3000);
      world.server.crash(500);
      await world.run(600);
      times(5, () => alice.publish());
      await world.run(10_000);
      expect([log(bob, 'alice'), reported(alice)]).to.eql([[0, 1, 2, 3, 4], []]);
    },
    STOCK,
  );
});

describe('a node migration', () => {
  scenario(
    'loses nothing of what is written to the old node',
    async (world, alice, bob) => {
      alice.connection.migrate();
      for (let i = 0; i < 100; i++) await world.run(alice.publish() && 20);
      await world.run(5000);
      expect([log(bob, 'alice'), reported(alice)]).to.eql([times(100, (i) => i), []]);
    },
    { cast: { bob: 'stock', carol: 'fork' }, roundTrips: [100, 100] },
  );
});

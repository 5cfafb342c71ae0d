import { expect } from 'chai';
import { Departure } from '../../room/core/peers/Peer';
import type { Sent } from './Member';
import type { Page } from './Page';
import { type World, log } from './World';
import { reported, scenario, states, times, told } from './scenario';

const STOCK = { cast: { bob: 'stock' } } as const;
const NO_FRAMES = { cast: { alice: 'stock', bob: 'stock' } } as const;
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

describe('a message is not accepted', () => {
  scenario(
    'on React Native while the transport may still hold it',
    async (world, alice) => {
      alice.connection.seat!.uplink.rate = 50;
      times(50, () => alice.publish([], 10_000));
      const flush = alice.flush();
      while (!flush.result) await world.run(100);
      expect(world.server.readAt.size).to.equal(50);
    },
    { ...MUTE, traits: { native: true } },
  );

  scenario(
    'on the answer to a barrier of the channel before',
    async (world, alice, bob) => {
      let answer!: (isAnswered: boolean) => void;
      alice.connection.barrier = () => new Promise((resolve) => (answer = resolve));
      alice.connection.stall(200);
      alice.track();
      await world.run(100);
      alice.connection.closeChannel();
      answer(true);
      await world.run(1000);
      expect(log(bob, 'alice')).to.eql([0]);
    },
    NO_FRAMES,
  );

  scenario(
    'on the Ack of a fork that had to skip it',
    async (world, alice) => {
      alice.connection.seat!.node += 1;
      const message = alice.publish();
      await world.run(2500);
      void alice.connection.restart(false);
      await world.run(30_000);
      expect(told(message)).to.equal('bob');
    },
    { maxAge: 500 },
  );

  scenario(
    'to make room for others',
    async (world, alice) => {
      alice.connection.seat!.node += 1;
      alice.connection.seat!.downlink.stall(5000);
      const [first] = times(600, () => alice.publish([], 60_000));
      await world.run(1500);
      void alice.connection.restart(false);
      await world.run(30_000);
      expect(told(first)).to.equal('bob');
    },
    { ...STOCK, roundTrips: [4, 4] },
  );
});

describe('a server before 1.9.1', () => {
  scenario(
    'gets no replay, as it drops no duplicate',
    async (world, alice, bob) => {
      alice.publish();
      alice.connection.loseSignal();
      await world.run(5000);
      expect(log(bob, 'alice')).to.eql([0]);
    },
    { isOldServer: true },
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
    'loses nothing however long it takes, and wherever the path leads meanwhile',
    async (world, alice, bob) => {
      const { connection, session } = alice;
      connection.seat!.node += 1;
      session.handle({ type: 'resumed', lastSequence: 0 });
      alice.publish();
      await world.run(15_000);
      session.handle({ type: 'pathChanging' });
      connection['node'] += 1;
      await world.run(alice.publish() && 100);
      session.handle({ type: 'pathChanged' });
      await world.run(100);
      expect(log(bob, 'alice')).to.eql([0, 1]);
    },
    NO_FRAMES,
  );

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

describe('a message that an old node discarded is not accepted', () => {
  /** The uplink stays open, as when only signalling was lost. No replay reaches the server. */
  function resume({ connection, session }: Page) {
    connection.seat!.uplink.stall(30_000);
    session.handle({ type: 'resumed', lastSequence: 0 });
    session.handle({ type: 'pathChanged' });
  }

  async function expectReport(world: World, { connection }: Page, message: Sent) {
    await world.run(2000);
    void connection.restart(false);
    await world.run(30_000);
    expect(told(message)).to.equal('bob');
  }

  scenario(
    'on the late answer to a barrier from before the resume',
    async (world, alice) => {
      const answers: Array<(isAnswered: boolean) => void> = [];
      alice.connection.barrier = () => new Promise((resolve) => answers.push(resolve));
      alice.connection.seat!.node += 1;
      const message = alice.track();
      await world.run(100);
      resume(alice);
      answers[0](true);
      await expectReport(world, alice, message);
    },
    NO_FRAMES,
  );

  scenario(
    'on the late answer to a ping from before the resume',
    async (world, alice) => {
      alice.connection.seat!.node += 1;
      alice.connection.seat!.downlink.stall(500);
      const message = alice.publish();
      await world.run(300);
      resume(alice);
      await expectReport(world, alice, message);
    },
    STOCK,
  );

  scenario(
    'on the health of the transport before the resume',
    async (world, alice) => {
      alice.connection.seat!.node += 1;
      const message = alice.publish();
      await world.run(3000);
      resume(alice);
      await expectReport(world, alice, message);
    },
    NO_FRAMES,
  );
});

import { expect } from 'chai';
import sinon from 'sinon';
import { Role } from '../../room/core/Message';
import { Departure } from '../../room/core/peers/Peer';
import type { Agent } from './Agent';
import type { Page } from './Page';
import { type World, log } from './World';
import { censor, lastStatus, reported, scenario, times, told } from './scenario';

const STOCK = { cast: { bob: 'stock' } } as const;
const AGENT = { cast: { bob: 'agent' } } as const;

async function talk(world: World, page: Page, seconds: number, destinations: string[] = []) {
  for (let i = 0; i < 10 * seconds; i++) await world.run(page.publish(destinations) && 100);
}

describe('the sender is told', () => {
  for (const [disposition, how] of Object.entries({
    dies: Departure.Lost,
    reloads: Departure.Left,
  })) {
    scenario(
      `of what a fork lacks that ${disposition}, and of little else`,
      async (world, alice, bob) => {
        await talk(world, alice, 5, ['bob']);
        bob.unload(how);
        await talk(world, alice, 2, ['bob']);
        const next = how === Departure.Left ? world.join('bob') : bob;
        await talk(world, alice, 5, ['bob']);
        await world.run(100_000);
        const has = new Set([...log(bob, 'alice'), ...log(next, 'alice')]);
        expect(alice.sent.filter((each) => !has.has(each.serial) && !told(each)).length).to.equal(
          0,
        );
        expect(alice.sent.filter((each) => has.has(each.serial) && told(each)).length).to.be.below(
          11,
        );
        expect(alice.sent.every(({ released }) => released)).to.equal(true);
      },
    );
  }

  scenario('of exactly what it directs to a fork that has just left', async (world, alice, bob) => {
    await talk(world, alice, 1, ['bob']);
    await Promise.all([bob.drainAndLeave(), world.run(100)]);
    await talk(world, alice, 1, ['bob']);
    const flush = alice.flush();
    await world.run(30_000);
    const lacking = alice.sent.filter(({ serial }) => !log(bob, 'alice').includes(serial));
    expect(reported(alice)).to.eql(lacking.map(({ serial }) => serial));
    expect(flush.result).to.eql({ confirmed: [], unconfirmed: ['bob'] });
  });

  scenario('of nothing when somebody hangs up during broadcasts', async (world, alice, bob) => {
    await talk(world, alice, 2);
    bob.unload();
    await talk(world, alice, 10);
    await world.run(100_000);
    expect(reported(alice)).to.eql([]);
  });

  scenario('of nothing on leaving that a silent fork had for 5 s', async (world, alice, bob) => {
    times(1000, () => alice.publish());
    await world.run(5000);
    bob.connection.goOffline(15_000);
    await Promise.all([alice.drainAndLeave(), world.run(3000)]);
    expect([log(bob, 'alice').length, reported(alice)]).to.eql([1000, []]);
  });

  for (const kind of ['stock', 'fork'] as const) {
    scenario(`or a ${kind} peer that joins in our dead zone is repaired`, async (world, alice) => {
      alice.connection.stall(4500);
      const before = alice.publish();
      await world.run(100);
      const carol = world.join('carol', kind);
      await world.run(150);
      const after = alice.publish();
      void alice.connection.restart(false);
      await world.run(40_000);
      const expected = kind === 'fork' ? [undefined, [after.serial]] : ['carol', []];
      expect([told(before), told(after), log(carol, 'alice')]).to.eql([undefined, ...expected]);
    });
  }

  scenario(
    'of a stream that a stock peer was reading through our rejoin',
    async (world, alice) => {
      const writer = alice.write();
      await world.run(5000);
      void alice.connection.restart(true);
      await world.run(5000);
      writer.close();
      await world.run(1000);
      expect([told(writer.first), lastStatus(writer.first)!.done]).to.eql(['bob', true]);
    },
    STOCK,
  );

  scenario(
    'of what is too old to replay, which is not sent',
    async (world, alice, bob) => {
      const message = alice.publish();
      alice.connection.closeChannel();
      alice.connection.refusals = 6;
      await world.run(10_000);
      expect([told(message), log(bob, 'alice')]).to.eql(['', []]);
    },
    { ...STOCK, maxAge: 1000 },
  );
});

describe("an agent's reader", () => {
  scenario(
    'is ended with an error before a trailer can hide a lost chunk',
    async (world, alice, agent) => {
      const receive = sinon.spy(agent.connection.listener, 'receive');
      const writer = alice.write();
      await world.run(2000);
      alice.connection.stall(1000);
      void writer.write();
      void alice.connection.restart(false);
      writer.close();
      await world.run(30_000);
      const trailers = receive.args.flat().filter(({ role }) => role === Role.Trailer);
      expect(trailers.map(({ isAbort }) => isAbort)).to.eql([true, false]);
    },
    { cast: { bob: 'agent', carol: 'fork' } },
  );
});

describe('a newcomer', () => {
  scenario(
    'does not take a repair that the page before it asked for',
    async (world, alice, bob) => {
      censor(bob, [0]);
      times(2, () => alice.publish());
      await world.run(15);
      alice.connection.stall(2000);
      await world.run(100);
      bob.unload();
      await world.run(100);
      const [reloaded] = await world.gather({ bob: 'fork' });
      await world.run(5000);
      expect(log(reloaded, 'alice')).to.eql([]);
    },
  );

  scenario('is told of a stream that a distant fork drops', async (world, _, bob) => {
    Object.assign(bob.connection.seat!.downlink, { latency: 900 });
    bob.readers.maxOpen = 0;
    const stream = world.join('carol').stream([], { isTracked: false });
    await world.run(10_000);
    expect(told(stream)).to.equal('bob');
  });
});

describe('the receiver is told', () => {
  for (const kind of ['backend', 'hidden'] as const) {
    scenario(`of what a ${kind} sender said in its rejoin`, async (world, alice, bob) => {
      const sender = kind === 'hidden' ? (await world.gather({ spy: kind }))[0] : world.backend;
      sender.publish(['alice']);
      await world.run(100);
      for (const { connection } of [alice, bob]) connection.goOffline(25_000);
      await world.run(22_000);
      sender.publish(['alice']);
      await world.run(10_000);
      expect([log(alice, ''), log(bob, '')]).to.eql([[0, 'gap'], []]);
    });
  }

  scenario('when a page unloads in the middle of a burst', async (world, alice, bob) => {
    times(80, () => alice.publish([], 15_000));
    await world.run(30);
    alice.unload();
    await world.run(30_000);
    expect(log(bob, 'alice').length).to.be.within(2, 79);
    expect(log(bob, 'alice').at(-1)).to.equal('gap');
  });

  for (const [when, idle] of Object.entries({ 'when idle': 5000, 'right after a line': 100 })) {
    scenario(`of nothing when a page unloads ${when}`, async (world, alice, bob) => {
      alice.publish();
      await world.run(idle);
      alice.unload();
      await world.run(30_000);
      expect(log(bob, 'alice')).to.eql([0]);
    });
  }

  scenario(
    'of what was still being decrypted when it left',
    async (world, alice, bob) => {
      bob.occupyWorker(5000);
      alice.publish();
      await world.run(100);
      bob.leave();
      expect(log(bob, 'alice')).to.eql(['gap of 1']);
    },
    { isEncrypted: true },
  );
});

describe('a newcomer in a room with an agent', () => {
  scenario(
    'holds its chat until the agent lists it, and lets a request pass',
    async (world, _, agent) => {
      await world.run(1000);
      const carol = world.join('carol');
      const [line, request] = [carol.chat(), carol.request('bob', 10_000)];
      await world.run(5000);
      expect(log(agent, 'carol')).to.eql([request.serial, line.serial]);
      expect(request.writtenAt! - carol.joinedAt).to.be.below(150);
      expect(agent.heard.get('carol')![1]).to.include({ isNamed: true });
    },
    AGENT,
  );

  for (const isMarked of [true, false])
    scenario(
      `stays itself when the agent puts a frame under the newcomer's name, ${isMarked ? 'with' : 'without'} a mark`,
      async (world, alice, agent) => {
        const [carol] = await world.gather({ carol: 'fork' });
        const writer = carol.write();
        await world.run(100);
        (agent as unknown as Agent).frameFor('carol', isMarked);
        await world.run(100);
        writer.close();
        await world.run(1000);
        expect(log(alice, 'carol')).to.eql([0, 1, 2]);
      },
      AGENT,
    );
});

describe('nobody is told', () => {
  scenario(
    'of a send just after a grant that we have yet to hear of',
    async (world, alice, bob) => {
      alice.permit(false);
      await world.run(5000);
      const refused = alice.publish();
      await world.run(5000);
      alice.permit(true, 300);
      const sent = alice.publish();
      await world.run(1000);
      expect([told(refused), told(sent), log(bob, 'alice')]).to.eql([
        'NotPermitted',
        undefined,
        [1],
      ]);
    },
  );

  scenario(
    'of our pings, as none goes to a stock peer that may lack the key',
    async (world, alice, bob) => {
      bob.setKey('none');
      world.server.pings.length = 0;
      const message = alice.track(['bob']);
      await world.run(10_000);
      expect([world.server.pings, lastStatus(message)!.state]).to.eql([[], 'accepted']);
    },
    { ...STOCK, isEncrypted: true },
  );
});

import { expect } from 'chai';
import fc from 'fast-check';
import sinon from 'sinon';
import { Departure } from '../../room/core/peers/Peer';
import type { Agent } from './Agent';
import type { Kind } from './Member';
import type { Page } from './Page';
import { World, log } from './World';

async function call(others: Record<string, Kind> = {}, seed = 1) {
  const world = new World(seed);
  const [agent, alice] = await world.gather({ agent: 'agent', alice: 'fork', ...others });
  return { world, agent, alice };
}

/** Publishes ten messages a second. */
async function talk(world: World, page: Page, seconds: number, destinations: string[] = []) {
  for (let i = 0; i < 10 * seconds; i++) {
    page.publish(destinations);
    await world.run(100);
  }
}

const FAULTS: Record<string, (page: Page) => unknown> = {
  rejoin: ({ connection }) => connection.restart(false, 3000),
  blip: ({ connection }) => connection.goOffline(4000),
  outage: ({ connection }) => connection.goOffline(17_000),
  longOutage: ({ connection }) => connection.goOffline(25_000),
};

describe('a call with an agent', () => {
  it('has one gap for each reconnect that cost any of its messages, and no other', async () => {
    const round = fc.record({
      fault: fc.constantFrom(...Object.keys(FAULTS)),
      after: fc.nat(24_000),
      lines: fc.nat(3),
    });
    const rounds = fc.array(round, { minLength: 1, maxLength: 4 });
    const property = fc.asyncProperty(fc.nat(), rounds, async (seed, all) => {
      const { world, agent, alice } = await call({}, seed);
      for (const { fault, after, lines } of all) {
        const before = log(alice, 'agent').length;
        FAULTS[fault](alice);
        await world.run(after);
        for (let i = 0; i < lines; i++) agent.publish();
        await world.run(40_000);
        const heard = log(alice, 'agent').slice(before);
        const missed = lines - heard.filter((each) => each !== 'gap').length;
        expect(heard.filter((each) => each === 'gap')).to.have.length(missed ? 1 : 0);
      }
    });
    await fc.assert(property, { numRuns: 300, seed: 1 });
  });

  it('has a gap for a sender that once wrote to others, but only across a reconnect', async () => {
    const { world, agent, alice } = await call({ bob: 'stock' });
    const whisper = () => agent.publish(['bob']);
    whisper();
    agent.publish();
    await world.run(100);
    void alice.connection.restart(false, 3000);
    agent.publish();
    await world.run(10_000);
    agent.publish();
    await world.run(100);
    expect(log(alice, 'agent')).to.eql([1, 'gap', 3]);
  });

  it('has no gap for what was sent to others long after a reconnect', async () => {
    const { world, agent, alice } = await call({ bob: 'stock' });
    void alice.connection.restart(false);
    await world.run(10_000);
    agent.publish(['bob']);
    agent.publish();
    await world.run(100);
    expect(log(alice, 'agent')).to.eql([1]);
  });

  it('holds the backlog until the agent lists us again, 3 s at most', async () => {
    const { world, agent, alice } = await call();
    void alice.connection.restart(false);
    const line = alice.publish();
    const start = world.clock.now();
    await world.run(10_000);
    expect(agent.heard.get('alice')![0]).to.include({ id: 0, isNamed: true });
    expect(line.writtenAt! - start).to.be.within(1000, 3200);
  });

  it('expects an agent that is slow to return from a restart, and reports what it misses', async () => {
    const { world, agent, alice } = await call();
    agent.connection.goOffline(15_000);
    world.server.crash(500);
    await world.run(10_000);
    const { roster } = alice.rules;
    expect(roster.isExpected(roster.get('agent'))).to.equal(true);
    const missed = alice.publish();
    await world.run(15_000);
    const heard = alice.publish();
    await world.run(30_000);
    expect([missed.failures.length, heard.failures.length]).to.eql([1, 0]);
    expect(log(agent, 'alice')).to.eql([1]);
  });

  it('does not hold it in a room without an agent', async () => {
    const world = new World();
    const [alice] = await world.gather({ alice: 'fork', bob: 'stock' });
    void alice.connection.restart(false);
    const line = alice.publish();
    await world.run(200);
    expect(line.writtenAt).to.be.a('number');
  });

  for (const [fault, cause] of Object.entries({
    'the SID is lost': (page: Page) => page.connection.restart(false),
    'the server ends the call': (page: Page) => page.leave(Departure.Removed),
  })) {
    it(`reports nothing that reached the server a second before ${fault}`, async () => {
      const { world, alice } = await call();
      await talk(world, alice, 10);
      const early = alice.sent.slice(0, -10);
      cause(alice);
      await world.run(30_000);
      expect(early.flatMap(({ failures }) => failures)).to.eql([]);
      expect(alice.sent.at(-1)!.failures).to.have.length(1);
    });
  }

  it('pings as often on a long link, where each answer takes a second', async () => {
    const world = new World(1, { roundTrips: [1000, 1000] });
    const [, alice] = await world.gather({ agent: 'agent', alice: 'fork' });
    await talk(world, alice, 5);
    world.server.pings.length = 0;
    await talk(world, alice, 10);
    expect(world.server.pings.length).to.be.within(19, 21);
  });

  it('still finds a gap after the agent spoke for another before it was listed', async () => {
    const world = new World();
    const [alice] = await world.gather({ alice: 'fork' });
    await world.run(2100);
    const agent = world.join('agent', 'agent');
    await world.run(300);
    expect(alice.connection.roster.has('agent')).to.equal(false);
    agent.publish();
    (agent as unknown as Agent).speakFor('alice');
    agent.publish();
    await world.run(20_000);
    alice.connection.goOffline(25_000);
    await world.run(21_000);
    agent.publish();
    await world.run(20_000);
    expect(log(alice, 'agent')).to.eql([0, 2, 'gap']);
  });

  it('pings twice a second at most in a large room, and not at all when idle', async () => {
    const crowd = Array.from({ length: 50 }, (_, i): [string, Kind] => [`guest${i}`, 'stock']);
    const { world, alice } = await call(Object.fromEntries(crowd));
    const { pings } = world.server;
    pings.length = 0;
    await talk(world, alice, 10);
    await world.run(1000);
    expect(pings.length).to.be.within(10, 21);
    pings.length = 0;
    await world.run();
    expect(pings).to.eql([]);
  });
});

describe('a call with an agent and a second fork', () => {
  it('keeps the fork a fork when the first that we hear of its new SID is the answer to a ping', async () => {
    const { world, alice } = await call({ bob: 'fork' });
    alice.connection.goOffline(22_000);
    await world.run(1000);
    void world.members[2].connection.restart(false);
    alice.publish();
    await world.run(30_000);
    expect(alice.session.stats().peers.bob.kind).to.equal('fork');
  });

  it("still finds a gap after the other fork's ping made the agent's sequence jump", async () => {
    const { world, agent, alice } = await call();
    const [visitor] = await world.gather({ bob: 'fork' });
    visitor.leave();
    agent.publish();
    await world.run(100);
    alice.connection.goOffline(25_000);
    await world.run(21_000);
    agent.publish();
    await world.run(20_000);
    expect(log(alice, 'agent')).to.eql([0, 'gap']);
  });

  it('has a gap for two lost messages, though an answer to the other fork takes two as well', async () => {
    const { world, agent, alice } = await call({ bob: 'fork' });
    agent.publish();
    await world.run(1000);
    alice.connection.goOffline(25_000);
    await world.run(21_000);
    agent.publish();
    agent.publish();
    await world.run(20_000);
    expect(log(alice, 'agent')).to.eql([0, 'gap']);
  });

  it('reports nothing that was for the other fork a second before the server ends the call', async () => {
    const { world, alice } = await call({ bob: 'fork' });
    await talk(world, alice, 10, ['bob']);
    alice.leave(Departure.Removed);
    await world.run(100);
    expect(alice.sent.slice(0, -10).flatMap(({ failures }) => failures)).to.eql([]);
  });

  it("keeps the agent's order when it speaks for a newcomer whose own message is held", async () => {
    const { world, agent, alice } = await call();
    await world.run(2100);
    const bob = world.join('bob', 'stock');
    await world.run(300);
    const deliver = sinon.spy(alice.session['dependencies'].app, 'deliver');
    const turns = [() => bob.publish(), () => (agent as unknown as Agent).speakFor('bob')];
    for (const speak of [...turns, () => bob.publish(), () => agent.publish()]) {
      speak();
      await world.run(50);
    }
    await world.run(5000);
    expect(deliver.args.map(([{ id }]) => id)).to.eql([1, 3, 0, 2]);
  });
});

describe('a sender with repair off', () => {
  it('has its gap at its next packet, since its answer to a ping shows no sequence', async () => {
    const world = new World();
    const [alice, bob] = await world.gather({ alice: 'fork', bob: 'stock' });
    bob.publish();
    await world.run(100);
    alice.connection.goOffline(25_000);
    await world.run(21_000);
    bob.publish();
    await world.run(15_000);
    bob.publish();
    await world.run(100);
    expect(log(alice, 'bob')).to.eql([0, 'gap', 2]);
  });
});

import { expect } from 'chai';
import fc from 'fast-check';
import { type Frame, Kind } from '../../room/delivery/frame';
import {
  MAX_ABSENT_PEERS,
  MAX_HELD_BYTES,
  MAX_HELD_BYTES_PER_SENDER,
} from '../../room/delivery/limits';
import type { Page } from './Page';
import { World, log } from './World';

const number = fc.oneof(fc.nat(8), fc.nat(), fc.constant(Number.MAX_SAFE_INTEGER));
const frames = fc.record(
  {
    kind: fc.nat(Kind.Bye),
    stream: fc.integer({ min: 1, max: 3 }),
    n: number,
    skip: number,
    run: number,
    key: fc.nat(),
    from: number,
    lost: number,
    until: number,
    tags: fc.array(fc.nat(), { maxLength: 5 }),
    sids: fc.array(fc.constantFrom('PA_1', 'PA_2', 'PA_3', 'x'), { maxLength: 3 }),
    isDirected: fc.boolean(),
    wait: fc.nat(300),
  },
  { requiredKeys: ['kind', 'stream', 'n', 'wait'] },
);

function room() {
  const world = new World();
  const [alice, bob] = world.gather({ alice: 'fork', bob: 'fork' });
  const from = (identity: string, to: Page, frame: Frame, size = 50) => {
    const packet = { size, destinations: [], sequence: 0, identity, sid: `PA_${identity}`, frame };
    to.receive(to.session!, packet);
  };
  world.clock.run(10_000);
  return { world, alice, bob, from };
}

describe('a peer that sends nonsense', () => {
  it('cannot stall other senders, obtain what is not its own, or make us address the room', () => {
    fc.assert(
      fc.property(fc.array(frames, { maxLength: 40, size: 'max' }), (attack) => {
        const { world, alice, bob, from } = room();
        const toMallory: Array<number | undefined> = [];
        const push = alice.session!.uplink.push.bind(alice.session!.uplink);
        let toOthers = 0;
        alice.session!.uplink.push = (packet) => {
          if (packet.destinations.includes('mallory')) toMallory.push(packet.id);
          else if (packet.id === undefined) toOthers += 1;
          push(packet);
        };
        alice.publish();
        for (const { wait, isDirected, ...frame } of attack) {
          // The decoder lets no numbered frame through that skips past the start.
          frame.skip = Math.min(frame.skip ?? 0, frame.n - 1);
          if (frame.skip < 0) continue;
          from('mallory', alice, { ...frame, to: isDirected ? alice.delivery.stream : 0 });
          alice.publish(['bob']);
          bob.publish();
          world.clock.run(wait);
        }
        world.clock.run();
        expect(log(bob, 'alice')).to.eql(alice.sent.map(({ serial }) => serial));
        expect(log(alice, 'bob')).to.eql(bob.sent.map(({ serial }) => serial));
        expect(toMallory.filter((id) => id !== undefined)).to.eql([]);
        expect(toMallory.length).to.be.at.most(10 * attack.length + 10);
        expect(toOthers).to.be.at.most(5);
        expect(alice.delivery.inboxes.held.total).to.equal(0);
      }),
      { numRuns: 500, seed: 1 },
    );
  });

  it('cannot make us hold more than the bounds behind holes', () => {
    const { alice, from } = room();
    const flood = (identity: string) => {
      for (let n = 2; n < 1000; n++)
        from(identity, alice, { kind: Kind.Data, stream: 1, n }, 60_000);
    };
    flood('mallory');
    expect(alice.delivery.inboxes.held.total).to.be.within(1, MAX_HELD_BYTES_PER_SENDER);
    for (let i = 0; i < 10; i++) flood(`mallory${i}`);
    expect(alice.delivery.inboxes.held.total).to.be.within(
      MAX_HELD_BYTES_PER_SENDER,
      MAX_HELD_BYTES,
    );
  });

  it('cannot grow the table of peers past its bound', () => {
    const { alice, from } = room();
    for (let i = 0; i < 3 * MAX_ABSENT_PEERS; i++)
      from(`ghost${i}`, alice, { kind: Kind.Hello, stream: 1, n: 1 });
    expect(alice.delivery.roster.peers.size).to.equal(MAX_ABSENT_PEERS + 1);
  });

  it('cannot have the same messages repaired over and over', () => {
    const { world, alice, from } = room();
    from('mallory', alice, { kind: Kind.Hello, stream: 1, n: 1 });
    for (let i = 0; i < 100; i++) alice.publish([], 10_000);
    for (let i = 0; i < 2000; i++) {
      const stream = 1 + (i % 2);
      from('mallory', alice, {
        kind: Kind.Ask,
        stream,
        to: alice.delivery.stream,
        n: 0,
        until: 100,
      });
      world.clock.run(1);
    }
    expect(alice.delivery.stats.repaired).to.be.within(1, 50);
  });
});

import { expect } from 'chai';
import fc from 'fast-check';
import { type Frame, Kind } from '../../room/core/wire/frame';
import {
  MAX_ABSENT_PEERS,
  MAX_HELD_BYTES,
  MAX_HELD_BYTES_PER_SENDER,
} from '../../room/core/limits';
import type { Page } from './Page';
import { World, log } from './World';
import { packetOf } from './packet';

const number = fc.oneof(fc.nat(8), fc.nat(), fc.constant(Number.MAX_SAFE_INTEGER));
const frames = fc.record(
  {
    kind: fc.nat(Kind.Bye),
    epoch: fc.integer({ min: 1, max: 3 }),
    n: number,
    skip: number,
    run: number,
    key: fc.nat(),
    from: number,
    lost: number,
    until: number,
    tags: fc.array(fc.nat(), { maxLength: 5 }),
    sids: fc.array(fc.constantFrom('PA_1', 'PA_2', 'PA_3', 'x'), { maxLength: 3 }),
    holes: fc.array(number, { maxLength: 5 }),
    dropped: fc.array(number, { maxLength: 5 }),
    waiting: fc.array(number, { maxLength: 5 }),
    clock: number,
    at: number,
    deadline: number,
    round: fc.nat(3),
    isDirected: fc.boolean(),
    wait: fc.nat(300),
  },
  { requiredKeys: ['kind', 'epoch', 'n', 'wait'] },
);

async function room() {
  const world = new World();
  const [alice, bob] = await world.gather({ alice: 'fork', bob: 'fork' });
  const from = (identity: string, to: Page, frame: Frame, size = 50) => {
    to.session.receive(packetOf({ size, identity, sid: `PA_${identity}`, frame }));
  };
  await world.run(10_000);
  return { world, alice, bob, from };
}

describe('a peer that sends nonsense', () => {
  it('cannot stall other senders, obtain what is not its own, or make us address the room', async () => {
    await fc.assert(
      fc.asyncProperty(fc.array(frames, { maxLength: 40, size: 'max' }), async (attack) => {
        const { world, alice, bob, from } = await room();
        const toMallory: Array<number | undefined> = [];
        const push = alice.connection.seat!.uplink.push.bind(alice.connection.seat!.uplink);
        let toOthers = 0;
        alice.connection.seat!.uplink.push = (packet) => {
          if (packet.destinations.includes('mallory')) toMallory.push(packet.id);
          else if (packet.id === undefined && !packet.destinations.length) toOthers += 1;
          push(packet);
        };
        alice.publish();
        for (const { wait, isDirected, ...frame } of attack) {
          // The decoder lets no numbered frame through that skips past the start.
          frame.skip = Math.min(frame.skip ?? 0, frame.n - 1);
          if (frame.skip < 0) continue;
          from('mallory', alice, {
            ...frame,
            to: isDirected ? alice.session.context.epoch : 0,
          });
          alice.publish(['bob']);
          bob.publish();
          await world.run(wait);
        }
        await world.run();
        expect(log(bob, 'alice')).to.eql(alice.sent.map(({ serial }) => serial));
        expect(log(alice, 'bob')).to.eql(bob.sent.map(({ serial }) => serial));
        expect(toMallory.filter((id) => id !== undefined)).to.eql([]);
        expect(toMallory.length).to.be.at.most(10 * attack.length + 10);
        expect(toOthers).to.be.at.most(5);
        expect(alice.rules.receiver.held.bytes).to.equal(0);
      }),
      { numRuns: 500, seed: 1 },
    );
  });

  it('cannot make us hold more than the bounds behind holes', async () => {
    const { alice, from } = await room();
    const flood = (identity: string) => {
      for (let n = 2; n < 1000; n++)
        from(identity, alice, { kind: Kind.Data, epoch: 1, n }, 60_000);
    };
    flood('mallory');
    expect(alice.rules.receiver.held.bytes).to.be.within(1, MAX_HELD_BYTES_PER_SENDER);
    for (let i = 0; i < 10; i++) flood(`mallory${i}`);
    expect(alice.rules.receiver.held.bytes).to.be.within(MAX_HELD_BYTES_PER_SENDER, MAX_HELD_BYTES);
  });

  it('cannot grow the table of peers past its bound', async () => {
    const { alice, from } = await room();
    for (let i = 0; i < 3 * MAX_ABSENT_PEERS; i++)
      from(`ghost${i}`, alice, { kind: Kind.Hello, epoch: 1, n: 1 });
    expect(alice.rules.roster.all().length).to.equal(MAX_ABSENT_PEERS + 1);
  });

  it('cannot have the same messages repaired over and over', async () => {
    const { world, alice, from } = await room();
    from('mallory', alice, { kind: Kind.Hello, epoch: 1, n: 1 });
    for (let i = 0; i < 100; i++) alice.publish([], 10_000);
    for (let i = 0; i < 2000; i++) {
      const epoch = 1 + (i % 2);
      from('mallory', alice, {
        kind: Kind.Ask,
        epoch,
        to: alice.session.context.epoch,
        n: 0,
        until: 100,
      });
      await world.run(1);
    }
    expect(alice.session.stats().repaired).to.be.within(1, 50);
  });
});

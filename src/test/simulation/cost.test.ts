import { expect } from 'chai';
import { getEventListeners } from 'node:events';
import { Fifo } from '../../room/core/Fifo';
import { PACKET_OVERHEAD } from '../../room/core/limits';
import { History } from '../../room/core/send/History';
import type { Kind } from './Member';
import { World } from './World';
import { times, told } from './scenario';

const COLLECTIONS = [Fifo.prototype, History.prototype, Set.prototype, Map.prototype];
const ITERATORS = [new Set(), new Map()].map((each) => Object.getPrototypeOf(each.values()));

/** Counts the steps that `work` takes through any queue, set or map. */
async function steps(work: () => Promise<unknown>) {
  let count = 0;
  const undo = [...COLLECTIONS, ...ITERATORS].flatMap((owner) =>
    ['at', 'get', 'next', 'forEach']
      .filter((method) => Object.hasOwn(owner, method))
      .map((method) => {
        const real = owner[method];
        owner[method] = function (...args) {
          count += method === 'forEach' ? this.size : 1;
          return real.apply(this, args);
        };
        return () => (owner[method] = real);
      }),
  );
  await work().finally(() => undo.forEach((each) => each()));
  return count;
}

async function room(size = 2) {
  const world = new World();
  const cast = times(size, (i): [string, Kind] => [`p${i}`, 'fork']);
  const [alice] = await world.gather(Object.fromEntries(cast));
  await world.run(10_000);
  return { world, alice };
}

describe('Acks that nobody asks for', () => {
  for (const [size, perMinute] of [
    [2, 60],
    [20, 13],
    [40, 8],
  ]) {
    it(`come ${perMinute} times a minute in a room of ${size}, and never when idle`, async () => {
      const { world, alice } = await room(size);
      const { control } = world.server;
      control.sent = 0;
      for (let i = 0; i < 600; i++) await world.run(alice.publish() && 100);
      expect(control.sent / (size - 1)).to.be.within(perMinute - 1, perMinute + 1);
      await world.run(50_000);
      control.sent = 0;
      await world.run();
      expect(control.sent).to.equal(0);
    });
  }
});

describe('the work', () => {
  const WORK = {
    'of leaving with 30,000 writes queued': [
      30_000,
      async (world, alice, count) => {
        const writer = alice.write();
        await world.run(100);
        alice.connection.stall(60_000);
        times(count, writer.write);
        await Promise.all([alice.drainAndLeave(), world.run(3000)]);
        expect(told(writer.first)).to.be.a('string');
      },
    ],
    'of 10,000 pending flushes': [
      10_000,
      async (world, alice, count) => {
        let flushed = 0;
        for (let i = 0; i < count; i++) {
          alice.publish();
          void alice.session.flush().then(() => (flushed += 1));
        }
        await world.run(10_000);
        expect(flushed).to.equal(count);
      },
    ],
    'of failing 10,000 messages, each with its flush': [
      10_000,
      async (world, alice, count) => {
        let failed = 0;
        alice.connection.stall(60_000);
        for (let i = 0; i < count; i++) {
          alice.publish();
          alice.session.flush().catch(() => (failed += 1));
        }
        alice.leave();
        await world.run(100);
        expect(failed).to.equal(count);
      },
    ],
  } as const;

  for (const [title, [most, work]] of Object.entries(WORK)) {
    it(`${title} grows linearly`, async () => {
      const cost = async (count: number) => {
        const { world, alice } = await room();
        return steps(() => work(world, alice, count));
      };
      expect(await cost(most)).to.be.below(15 * (await cost(most / 10)));
    });
  }
});

describe('memory', () => {
  it('bounds an awaited loop offline by what each message costs, not by its payload', async () => {
    const { world, alice } = await room();
    alice.connection.goOffline(30_000);
    await world.run(1000);
    const most = world.settings.maxQueuedBytes / PACKET_OVERHEAD;
    times(1.1 * most, () => alice.publish());
    await world.run(100);
    expect(alice.sent.filter(({ released }) => released).length).to.be.within(0.9 * most, most);
  });

  it('leaves no listener on a signal, which would keep one from AbortSignal.any() alive', async () => {
    const { world, alice } = await room();
    const { signal } = new AbortController();
    void alice.session.flush(signal);
    void alice.session.call({ signal }).run(async () => {});
    expect(getEventListeners(signal, 'abort')).to.have.length(1);
    await world.run(100);
    expect(getEventListeners(signal, 'abort')).to.eql([]);
  });
});

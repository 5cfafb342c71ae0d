// The page's side and the Node companion, as they ship, in seeded schedules of faults.
import { expect } from 'chai';
import fc from 'fast-check';
import { loadCompanion } from './Call';
import type { Page } from './world/Page';
import { World } from './world/World';

const RUNS = Number(process.env.RUNS ?? 25);
const SEED = Number(process.env.SEED ?? 21);
const SEND_INTERVAL = 400;

const FAULTS = {
  cut: (_: World, page: Page, duration: number) => page.cut(duration),
  rejoin: (_: World, page: Page, duration: number) => page.rejoin(duration),
  shed: ({ clock, agent }: World, { seat }: Page, duration: number) =>
    [seat, agent.seat].forEach((each) => each && (each.deafUntil = clock.now() + duration / 5)),
  agentRejoin: ({ agent }: World, _: Page, duration: number) => agent.rejoin(duration),
  restart({ server, agent, random }: World, _: Page, duration: number, pages: Page[]) {
    server.crash();
    [agent, ...pages].forEach((each) => each.rejoin(duration * random()));
  },
};

const schedule = (durations: number[], waits: number[]) =>
  fc.record({
    seed: fc.nat(),
    hasWorker: fc.boolean(),
    faults: fc.array(
      fc.record({
        kind: fc.constantFrom(...Object.keys(FAULTS)),
        who: fc.nat(1),
        duration: fc.constantFrom(...durations),
        wait: fc.constantFrom(...waits),
      }),
      { minLength: 1, maxLength: 3 },
    ),
  });

/** A second link began before the agent was announced, and was given up after a second. */
const REPLACED_LINK = {
  seed: 962327481,
  hasWorker: false,
  faults: [{ kind: 'restart', who: 1, duration: 100, wait: 3000 }],
};

/** Everyone sends all kinds of message in turn. Returns what is due at each end, and a way to stop. */
function talk(world: World, pages: Page[], withCalls: boolean) {
  const me = world.agent.room.localParticipant;
  const due = pages.map(() => ({
    down: [] as string[],
    up: [] as string[],
    /** What the agent sent once there was a link. Before, it is as any other agent. */
    linked: [] as string[],
    failedCalls: 0,
  }));
  let cancel;
  const turn = (n: number) => {
    const kind = n % (withCalls ? 4 : 3);
    if (kind === 0) void me.publishData(Buffer.from(`all ${n}`), { reliable: true });
    if (kind === 1) void me.sendText(`all ${n}`, { topic: 't' });
    pages.forEach((page, i) => {
      const { identity } = page;
      const text = `${identity} ${n}`;
      const call = {
        destinationIdentity: identity,
        method: 'm',
        payload: text,
        responseTimeout: 90_000,
      };
      if (kind === 2)
        void me.publishData(Buffer.from(text), {
          reliable: true,
          destination_identities: [identity],
        });
      if (kind === 3) me.performRpc(call).catch(() => (due[i].failedCalls += 1));
      if (kind === 3) page.call(text, 90_000);
      else page.send(kind === 1 ? 'stream' : 'data', text, kind === 2 ? ['agent'] : []);
      due[i].down.push(kind < 2 ? `all ${n}` : text);
      due[i].up.push(text);
      if (due[i].linked.length || page.statuses.get(due[i].up[0])?.confirmed.includes('agent'))
        due[i].linked.push(due[i].down.at(-1)!);
    });
    cancel = world.clock.after(SEND_INTERVAL * world.random(), () => turn(n + 1));
  };
  turn(0);
  return { due, stop: () => cancel() };
}

describe('A simulated call between pages and the companion', () => {
  let reliable;
  before(async () => ({ reliable } = await loadCompanion()));

  async function inWorld({ seed, hasWorker }, play: (world: World) => Promise<void>) {
    const world = new World(reliable, seed, hasWorker);
    await play(world).finally(() => world.close());
  }

  const check = (plans, play, examples = []) =>
    fc.assert(
      fc.asyncProperty(plans, (plan: any) => inWorld(plan, (world) => play(world, plan.faults))),
      { seed: SEED, numRuns: RUNS, endOnFailure: true, examples },
    );

  it('loses nothing, confirms all and reports nothing, through any short fault', () =>
    check(schedule([100, 2000, 12_000], [0, 300, 4000]), async (world: World, faults) => {
      const pages = ['alice', 'bob'].map((identity) => world.open(identity));
      await world.run(6000);
      const { due, stop } = talk(world, pages, true);
      for (const { kind, who, duration, wait } of faults) {
        await world.run(wait);
        FAULTS[kind](world, pages[who], duration, pages);
        await world.run(duration / 2);
      }
      await world.run(3000);
      stop();
      await world.run(40_000);

      const { got, failures } = world.agent;
      pages.forEach((page, i) => {
        expect(page.got).to.eql(due[i].down);
        expect(got[page.identity]).to.eql(due[i].up);
        expect([page.gaps, due[i].failedCalls]).to.eql([0, 0]);
        for (const [text, { done, confirmed }] of page.statuses)
          expect([done, confirmed.includes('agent')], text).to.eql([true, true]);
      });
      expect([failures, got.nobody]).to.eql([[], undefined]);
    }));

  it('gives one copy at most, and tells of each loss, through long faults and those in the set-up', () =>
    check(
      schedule([100, 2000, 30_000, 80_000], [0, 3000, 3050, 3300]),
      async (world: World, faults) => {
        const pages = ['alice', 'bob'].map((identity) => world.open(identity));
        const { due, stop } = talk(world, pages, false);
        for (const { kind, who, duration, wait } of faults) {
          await world.run(wait);
          FAULTS[kind](world, pages[who], duration, pages);
          await world.run(Math.min(duration, 5000));
        }
        stop();
        await world.run(200_000);

        const { got } = world.agent;
        const all = Object.values(got).flat();
        expect(all).to.eql([...new Set(all)]);
        pages.forEach((page, i) => {
          expect(page.got).to.eql([...new Set(page.got)]);
          for (const [text, { done, confirmed }] of page.statuses) {
            expect(done, text).to.equal(true);
            if (confirmed.includes('agent')) expect(got[page.identity]).to.include(text);
          }
          const isLossy = due[i].linked.some((text) => !page.got.includes(text));
          const isTold =
            page.gaps || world.agent.failures.some(({ identity }) => identity === page.identity);
          expect(!isLossy || !!isTold, `${page.identity} or the agent is told`).to.equal(true);
        });

        // Whatever happened, there is a link in the end.
        pages.forEach((page) => page.send('data', `${page.identity} last`, ['agent']));
        await world.run(5000);
        for (const page of pages)
          expect(page.statuses.get(`${page.identity} last`).confirmed).to.eql(['agent']);
      },
      [[REPLACED_LINK]],
    ));

  it('starts no call whose caller has given up', () =>
    inWorld({ seed: 1, hasWorker: false }, async (world) => {
      const page = world.open('alice');
      await world.run(6000);
      page.seat!.deafUntil = world.agent.seat!.deafUntil = world.clock.now() + 12_000;
      for (const timeout of [8000, 30_000]) {
        const call = { destinationIdentity: 'alice', method: 'm', payload: `${timeout}` };
        world.agent.room.localParticipant
          .performRpc({ ...call, responseTimeout: timeout })
          .catch(() => {});
        page.call(`${timeout}`, timeout);
      }
      await world.run(40_000);
      expect([page.got, world.agent.got.alice]).to.eql([['30000'], ['30000']]);
    }));

  it('reports exactly what an agent that is gone lacks', () =>
    inWorld({ seed: 1, hasWorker: false }, async (world) => {
      const page = world.open('alice');
      await world.run(6000);
      page.send('data', 'had', ['agent']);
      await world.run(2000);
      world.agent.rejoin(1e6);
      page.send('data', 'lost', ['agent']);
      await world.run(60_000);
      expect([...page.reported]).to.eql(['lost']);
    }));

  it('keeps bringing directed messages to a page that may no longer publish', () =>
    inWorld({ seed: 1, hasWorker: false }, async (world) => {
      const page = world.open('alice');
      await world.run(6000);
      page.seat!.dumbUntil = Infinity;
      page.session.handle({ type: 'permitted', canPublish: false, isHidden: false });
      const lines = Array.from({ length: 20 }, (_, i) => `${i}`);
      for (const line of lines) {
        void world.agent.room.localParticipant.sendText(line, { destinationIdentities: ['alice'] });
        await world.run(7000);
      }
      expect(page.got).to.eql(lines);
    }));

  it('gives a reloaded page a new link, and the agent all that it sends before that', () =>
    inWorld({ seed: 1, hasWorker: false }, async (world) => {
      const old = world.open('alice');
      await world.run(6100);
      old.die();
      const page = world.open('alice');
      page.call('call', 5000);
      await world.run(100);
      page.send('stream', 'line', []);
      await world.run(8000);
      expect(world.agent.got.alice).to.eql(['call', 'line']);
      expect(page.statuses.get('line').confirmed).to.eql(['agent']);
    }));
});

// The page's side and the Node companion, as they ship, in seeded schedules of faults.
import { expect } from 'chai';
import fc from 'fast-check';
import { loadCompanion } from './Call';
import type { Page } from './world/Page';
import { World } from './world/World';
import { WORDS, contentOf } from './world/content';

const RUNS = Number(process.env.RUNS ?? 25);
const SEED = Number(process.env.SEED ?? 21);
/** A schedule to run first, as a failure prints it. */
const PLAN = process.env.PLAN && JSON.parse(process.env.PLAN.replaceAll('__proto__:null,', ''));
const SEND_INTERVAL = 400;

const FAULTS = {
  cut: (_: World, page: Page, duration: number) => page.cut(duration),
  rejoin: (_: World, page: Page, duration: number) => page.rejoin(duration),
  shed: ({ clock, agent }: World, { seat }: Page, duration: number) =>
    [seat, agent.seat].forEach((each) => each && (each.deafUntil = clock.now() + duration / 5)),
  agentRejoin: ({ agent }: World, _: Page, duration: number) => agent.rejoin(duration),
  busyAgent: ({ agent }: World, _: Page, duration: number) => agent.stall(Math.min(duration, 6000)),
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

/** Asking for a stream's rest wrote an ack before the message in hand was held. */
const EARLY_ACK = {
  seed: 1138469488,
  hasWorker: false,
  faults: [
    { kind: 'busyAgent', who: 0, duration: 2000, wait: 300 },
    { kind: 'shed', who: 1, duration: 12_000, wait: 0 },
  ],
};

/** A second link began before the agent was announced, and was given up after a second. */
const REPLACED_LINK = {
  seed: 962327481,
  hasWorker: false,
  faults: [{ kind: 'restart', who: 1, duration: 100, wait: 3000 }],
};

const KINDS = ['data', 'line', 'data', 'line', 'words', 'long', 'packed', 'call'];

async function sendFromAgent({ agent, clock }: World, name: string, to: string[]) {
  const me = agent.room.localParticipant;
  // Compression over a link would leave the virtual clock.
  const options = { topic: 't', attributes: { name }, destinationIdentities: to, compress: false };
  const kind = name.split(' ')[0];
  if (kind === 'data')
    return me.publishData(Buffer.from(name), { reliable: true, destination_identities: to });
  if (kind === 'call') {
    const call = { destinationIdentity: to[0], method: 'm', payload: name };
    return me.performRpc({ ...call, responseTimeout: 90_000 });
  }
  if (kind !== 'words') return me.sendText(contentOf(name), options);
  const writer = await me.streamText(options);
  for (const word of WORDS) {
    await new Promise<void>((go) => clock.after(300, () => agent.post(go, 'timers')));
    await writer.write(word);
  }
  await writer.close();
}

/** Everyone sends all kinds of message. Returns what is due at each end, and a way to stop. */
function talk(world: World, pages: Page[], withCalls: boolean) {
  const { agent, clock, random } = world;
  // `isLinked`: by then the agent had confirmed something. Before, it is as any other agent.
  const due = pages.map(() => ({ down: [] as any[], up: [] as any[], isLinked: false }));
  const errors: unknown[] = [];
  const choose = (list) => list[Math.floor(random() * list.length)];
  const kinds = withCalls ? KINDS : KINDS.slice(0, -1);
  let cancel;
  const turn = (n: number) => {
    const at = clock.now();
    pages.forEach((page, i) => {
      const kind = choose(kinds);
      const name = `${kind} ${page.identity} ${n}`;
      due[i].isLinked ||= [...page.statuses.values()].some(({ confirmed }) =>
        confirmed.includes('agent'),
      );
      if (kind === 'call') page.call(name, 90_000);
      else page.send(name, choose([[], ['agent']]), choose([true, false]));
      due[i].up.push({ name, isOwed: due[i].isLinked && page.lists('agent') });
    });
    const kind = choose(kinds);
    const to = choose(kind === 'call' ? pages : [undefined, undefined, ...pages]);
    if (!agent.isBusy) {
      const name = `${kind} agent ${n}`;
      sendFromAgent(world, name, to ? [to.identity] : []).catch((error) => errors.push(error));
      pages.forEach((page, i) => {
        if ((to ?? page) === page) due[i].down.push({ name, at, isOwed: due[i].isLinked });
      });
    }
    // Some sends follow each other at once.
    cancel = clock.after(choose([0, 1, 1]) * SEND_INTERVAL * random(), () => turn(n + 1));
  };
  turn(0);
  return { due, errors, stop: () => cancel() };
}

function expectInOrder(names: string[], due: Array<{ name: string }>) {
  due.forEach(({ name }, i) => expect(names[i]).to.equal(name));
  expect(names).to.have.length(due.length);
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
      { seed: SEED, numRuns: RUNS, endOnFailure: true, examples: PLAN ? [[PLAN]] : examples },
    );

  it('loses nothing, confirms all and reports nothing, through any short fault', () =>
    check(
      schedule([100, 2000, 12_000], [0, 300, 4000]),
      async (world: World, faults) => {
        const pages = ['alice', 'bob'].map((identity) => world.open(identity));
        await world.run(6000);
        const { due, errors, stop } = talk(world, pages, true);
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
          expectInOrder(page.got.names, due[i].down);
          expectInOrder(got[page.identity].names, due[i].up);
          for (const { open, broken, corrupt } of [page.got, got[page.identity]])
            expect([...open, ...broken, ...corrupt]).to.eql([]);
          expect(page.gaps).to.eql([]);
          for (const [text, { done, confirmed }] of page.statuses)
            expect([done, confirmed.includes('agent')], text).to.eql([true, true]);
        });
        expect([failures, errors]).to.eql([[], []]);
      },
      [[EARLY_ACK]],
    ));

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

        const { failures } = world.agent;
        pages.forEach((page, i) => {
          const atAgent = world.agent.mailbox(page.identity);
          for (const { names, corrupt } of [page.got, atAgent]) {
            expect(names).to.eql([...new Set(names)]);
            expect(corrupt).to.eql([]);
          }
          for (const [name, { done, confirmed }] of page.statuses) {
            expect(done, name).to.equal(true);
            if (confirmed.includes('agent')) expect(atAgent.has(name), name).to.equal(true);
          }
          for (const { name, isOwed } of due[i].up) {
            const isTold = page.reported.has(name) || atAgent.broken.has(name);
            if (isOwed) expect(atAgent.has(name) || isTold, `${name} is told`).to.equal(true);
          }
          const reports = failures.filter(({ identity }) => identity === page.identity);
          const lastToldAt = Math.max(...page.gaps, ...reports.map(({ at }) => at));
          for (const { name, at, isOwed } of due[i].down) {
            const isTold = page.got.broken.has(name) || lastToldAt >= at;
            if (isOwed) expect(page.got.has(name) || isTold, `${name} is told`).to.equal(true);
          }
        });

        // Whatever happened, there is a link in the end.
        pages.forEach((page) => page.send(`data ${page.identity} last`, ['agent']));
        await world.run(5000);
        for (const page of pages)
          expect(page.statuses.get(`data ${page.identity} last`).confirmed).to.eql(['agent']);
      },
      [[REPLACED_LINK]],
    ));

  it('starts no call whose caller has given up', () =>
    inWorld({ seed: 1, hasWorker: false }, async (world) => {
      const page = world.open('alice');
      await world.run(6000);
      page.seat!.deafUntil = world.agent.seat!.deafUntil = world.clock.now() + 12_000;
      for (const timeout of [8000, 30_000]) {
        const call = {
          destinationIdentity: 'alice',
          method: 'm',
          payload: `call agent ${timeout}`,
        };
        world.agent.room.localParticipant
          .performRpc({ ...call, responseTimeout: timeout })
          .catch(() => {});
        page.call(`call alice ${timeout}`, timeout);
      }
      await world.run(40_000);
      expect(page.got.names).to.eql(['call agent 30000']);
      expect(world.agent.got.alice.names).to.eql(['call alice 30000']);
    }));

  it('reports exactly what an agent that is gone lacks', () =>
    inWorld({ seed: 1, hasWorker: false }, async (world) => {
      const page = world.open('alice');
      await world.run(6000);
      page.send('data alice had', ['agent']);
      await world.run(2000);
      world.agent.rejoin(1e6);
      page.send('data alice directed', ['agent'], false);
      page.send('data alice broadcast', [], false);
      page.send('line alice typed', [], false);
      await world.run(60_000);
      expect([...page.reported]).to.have.members([
        'data alice directed',
        'data alice broadcast',
        'line alice typed',
      ]);
    }));

  for (const [title, stop] of Object.entries({
    'stands still': ({ agent }: World) => agent.stall(1e6),
    'has crashed before its link began': ({ agent, clock, server }: World) => {
      agent.stall(1e6);
      agent.seat!.deafUntil = Infinity;
      clock.after(20_000, () => server.drop(agent.seat));
    },
  })) {
    it(`reports each line that was typed to an agent that ${title}`, () =>
      inWorld({ seed: 1, hasWorker: false }, async (world) => {
        const page = world.open('alice');
        await world.run(title.includes('before') ? 0 : 6000);
        stop(world);
        const typed: string[] = [];
        for (; typed.length < 20 && page.lists('agent'); await world.run(4000))
          page.send(typed[typed.push(`line alice ${typed.length}`) - 1], [], false);
        await world.run(60_000);
        expect(typed).to.have.length.above(4);
        expect([...page.reported]).to.have.members(typed);
      }));
  }

  it('keeps bringing directed messages to a page that may no longer publish', () =>
    inWorld({ seed: 1, hasWorker: false }, async (world) => {
      const page = world.open('alice');
      await world.run(6000);
      page.seat!.dumbUntil = Infinity;
      page.session.handle({ type: 'permitted', canPublish: false, isHidden: false });
      const lines = Array.from({ length: 20 }, (_, i) => `line agent ${i}`);
      for (const line of lines) {
        void sendFromAgent(world, line, ['alice']);
        await world.run(7000);
      }
      expect(page.got.names).to.eql(lines);
    }));

  it('gives a reloaded page a new link, and the agent all that it sends before that', () =>
    inWorld({ seed: 1, hasWorker: false }, async (world) => {
      const old = world.open('alice');
      await world.run(6100);
      old.die();
      const page = world.open('alice');
      page.call('call alice', 5000);
      await world.run(100);
      page.send('line alice', []);
      await world.run(8000);
      expect(world.agent.got.alice.names).to.eql(['call alice', 'line alice']);
      expect(page.statuses.get('line alice').confirmed).to.eql(['agent']);
    }));
});

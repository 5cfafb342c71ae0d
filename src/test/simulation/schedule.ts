import fc from 'fast-check';
import { Departure } from '../../room/delivery/types';
import type { Page, PageKind } from './Page';
import { World } from './World';
import { checkNothingLost, checkPromise } from './invariants';

const SEATS = 6;

type Step = { wait: number; who: number; amount: number; targets: number[] };
type Action = (page: Page, step: Step, world: World, seats: Page[]) => void;

const identities = ({ targets, who }: Step, seats: Page[]) =>
  targets.filter((seat) => seat !== who).map((seat) => seats[seat].identity);

/** What forks must ride out with no loss and no report. `amount` runs from 0 to 1. */
const SURVIVABLE = {
  broadcast: (page, { amount }) => {
    for (let i = 0; i <= amount * 5; i++) page.publish();
  },
  direct: (page, step, _, seats) => {
    for (let i = 0; i <= step.amount * 2; i++) page.publish(identities(step, seats));
  },
  directChunk: (page, step, _, seats) => void page.publish(identities(step, seats), 2000),
  directEach: (page, step, _, seats) => {
    identities(step, seats).forEach((identity) => page.publish([identity]));
    page.publish();
  },
  smallFlood: (page) => {
    page.feignFlood();
    for (let i = 0; i < 5; i++) page.publish();
  },
  bulk: (page, { amount }) => {
    for (let i = 0; i <= amount * 8; i++) page.publish([], 30_000);
  },
  flush: (page) => void page.flush(),
  loseSignal: (page) => page.loseSignal(),
  stall: (page, { amount }) => page.stall(4000 * amount),
  blip: (page, { amount }) => page.goOffline(5000 * amount),
  rejoin: (page, { amount }) => page.rejoin(true, 50 + 2000 * amount),
  rejoinAbruptly: (page, { amount }) => page.rejoin(false, 50 + 2000 * amount),
  reopenChannel: (page) => page.reopenChannel(),
  drop: (page, { amount }, world) => world.drop(page, 3000, 0.2 + 0.8 * amount),
  crash: (_, { amount }, world) => world.server.crash(3000 * amount),
} satisfies Record<string, Action>;

function replace(how: Departure): Action {
  return (page, { who, amount }, world, seats) => {
    page.leave(how);
    world.clock.after(
      100 + 5000 * amount,
      () => (seats[who] = world.join(page.identity, page.kind)),
    );
  };
}

/** What may cost a message, as long as somebody is told. */
const HARSH = {
  outage: (page, { amount }) => page.goOffline(70_000 * amount),
  flood: (page) => {
    for (let i = 0; i < 30; i++) page.publish([], 50_000);
  },
  refuse: (page, { amount }) => void (page.refusals = 1 + Math.floor(20 * amount ** 3)),
  abort: (page) => page.sent.length && page.abort(page.sent.at(-1)!),
  reload: replace(Departure.Left),
  remove: replace(Departure.Removed),
  leave: (page) => page.leave(),
} satisfies Record<string, Action>;

const ACTIONS: Record<string, Action> = { ...SURVIVABLE, ...HARSH };
const SENDS = ['broadcast', 'broadcast', 'broadcast', 'direct', 'direct', 'directEach'];

export interface Schedule {
  seed: number;
  isHarsh: boolean;
  maxAge: number;
  maxQueuedBytes: number;
  kinds: PageKind[];
  steps: Array<Step & { action: string }>;
}

function schedules(isHarsh: boolean): fc.Arbitrary<Schedule> {
  const seat = fc.nat(SEATS - 1);
  const step = fc.record({
    action: fc.constantFrom(...SENDS, ...SENDS, ...Object.keys(isHarsh ? ACTIONS : SURVIVABLE)),
    wait: fc.oneof(
      { arbitrary: fc.nat(30), weight: 10 },
      { arbitrary: fc.nat(isHarsh ? 8000 : 800), weight: 10 },
      fc.constant(70_000),
    ),
    who: seat,
    amount: fc.nat(100).map((percent) => percent / 100),
    targets: fc.array(seat, { maxLength: SEATS }),
  });
  const kind = isHarsh
    ? fc.constantFrom<PageKind>('fork', 'fork', 'fork', 'stock', 'mute')
    : fc.constant<PageKind>('fork');
  return fc.record({
    seed: fc.nat(),
    isHarsh: fc.constant(isHarsh),
    maxAge: isHarsh ? fc.constantFrom(60_000, 60_000, 4000) : fc.constant(60_000),
    maxQueuedBytes: fc.constantFrom(16 << 20, 100_000),
    kinds: fc.array(kind, { minLength: 2, maxLength: SEATS }),
    steps: fc.array(step, { minLength: 1, maxLength: 30, size: 'max' }),
  });
}

/** Plays a schedule until the room is quiet, and throws if the promise was broken. */
export function play({ seed, isHarsh, maxAge, maxQueuedBytes, kinds, steps }: Schedule) {
  const world = new World(seed, { maxAge, maxQueuedBytes });
  const seats = world.gather(Object.fromEntries(kinds.map((kind, seat) => [`p${seat}`, kind])));
  for (const { action, wait, who, amount, targets } of steps) {
    world.clock.run(wait);
    const step = {
      wait,
      amount,
      who: who % seats.length,
      targets: targets.map((seat) => seat % seats.length),
    };
    if (!seats[step.who].hasLeft) ACTIONS[action](seats[step.who], step, world, seats);
  }
  world.clock.run();
  checkPromise(world);
  if (!isHarsh) checkNothingLost(world);
}

export const survivableSchedules = fc.property(schedules(false), play);
export const harshSchedules = fc.property(schedules(true), play);

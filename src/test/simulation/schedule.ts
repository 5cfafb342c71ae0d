import fc from 'fast-check';
import { Departure } from '../../room/core/peers/Peer';
import type { Kind } from './Member';
import type { Page } from './Page';
import { type Settings, World } from './World';
import { checkNothingLost, checkPromise } from './invariants';

const SEATS = 6;

type Step = { wait: number; who: number; amount: number; targets: number[] };
type Action = (page: Page, step: Step, world: World, seats: Page[]) => unknown;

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
  directChunk: (page, step, _, seats) => page.publish(identities(step, seats), 2000),
  directEach: (page, step, _, seats) => {
    identities(step, seats).forEach((identity) => page.publish([identity]));
    page.publish();
  },
  track: (page, step, _, seats) => page.track(identities(step, seats)),
  // Few ids, so that they repeat, also from a reloaded page.
  resend: (page, { amount }) => page.track([], `${page.identity} ${Math.round(amount)}`),
  stream: (page, step, _, seats) => page.stream(identities(step, seats)),
  bulk: (page, { amount }) => {
    for (let i = 0; i <= amount * 8; i++) page.publish([], 30_000);
  },
  flush: (page) => page.flush(),
  loseSignal: ({ connection }) => connection.loseSignal(),
  stall: ({ connection }, { amount }) => connection.stall(4000 * amount),
  blip: ({ connection }, { amount }) => connection.goOffline(5000 * amount),
  rejoin: ({ connection }, { amount }) => connection.restart(true, 50 + 2000 * amount),
  rejoinAbruptly: ({ connection }, { amount }) => connection.restart(false, 50 + 2000 * amount),
  closeChannel: ({ connection }) => connection.closeChannel(),
  slowWorker: (page, { amount }) => page.occupyWorker(7000 * amount),
  drop: (page, { amount }, world) => world.drop(page, 3000, 0.2 + 0.8 * amount),
  crash: (_, { amount }, world) => world.server.crash(3000 * amount),
} satisfies Record<string, Action>;

function replace(how: Departure): Action {
  return (page, { who, amount }, world, seats) => {
    page.leave(how);
    const delay = 100 + 2 * page.connection.latency + 5000 * amount;
    world.clock.after(delay, () => (seats[who] = world.join(page.identity, page.kind)));
  };
}

/** What may cost a message, as long as somebody is told. */
const HARSH = {
  outage: ({ connection }, { amount }) => connection.goOffline(70_000 * amount),
  signalDown: ({ connection }, { amount }) => connection.loseSignal(15_000 * amount),
  flood: (page) => {
    for (let i = 0; i < 30; i++) page.publish([], 50_000);
  },
  slowLink: ({ connection: { seat } }) => seat && (seat.uplink.rate = 100),
  refuse: ({ connection }, { amount }) => (connection.refusals = 1 + Math.floor(20 * amount ** 3)),
  abort: (page) => page.sent.findLast(({ abort }) => abort)?.abort!(),
  changeKey: (page) => (page.hasWrongKey = !page.hasWrongKey),
  demote: (page) => {
    if (page.kind !== 'fork') return;
    page.kind = 'mute';
    page.connection.setTraits({ mute: true });
  },
  reload: replace(Departure.Left),
  remove: replace(Departure.Removed),
  disconnect: (page) => page.drainAndLeave(),
  unloadInDrain: (page, { amount }, world) => {
    void page.drainAndLeave();
    world.clock.after(2000 * amount, () => page.leave());
  },
  leave: (page) => page.leave(),
} satisfies Record<string, Action>;

const ACTIONS: Record<string, Action> = { ...SURVIVABLE, ...HARSH };
const SENDS = ['broadcast', 'broadcast', 'broadcast', 'direct', 'direct', 'directEach', 'track'];

export interface Schedule {
  seed: number;
  isHarsh: boolean;
  /** Whether the pages run on React Native. */
  native: boolean;
  settings: Partial<Settings>;
  kinds: Kind[];
  steps: Array<Step & { action: string }>;
}

function schedules(isHarsh: boolean): fc.Arbitrary<Schedule> {
  const seat = fc.nat(SEATS - 1);
  const rarely = fc.constantFrom(false, false, false, false, true);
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
  const kinds: Kind[] = isHarsh
    ? ['fork', 'fork', 'fork', 'fork', 'stock', 'mute', 'agent']
    : ['fork'];
  const settings = fc.record({
    isShortLived: isHarsh ? rarely : fc.constant(false),
    isOldServer: isHarsh ? rarely : fc.constant(false),
    isEncrypted: rarely,
    maxQueuedBytes: fc.constantFrom(16 << 20, 100_000),
    roundTrips: fc.constant<[number, number]>([10, 2000]),
  });
  return fc.record({
    seed: fc.nat(),
    isHarsh: fc.constant(isHarsh),
    native: rarely,
    settings: settings.map(({ isShortLived, ...rest }) =>
      isShortLived ? { ...rest, maxAge: 4000, isMaxAgeStrict: true } : rest,
    ),
    kinds: fc.array(fc.constantFrom(...kinds), { minLength: 2, maxLength: SEATS }),
    steps: fc.array(step, { minLength: 1, maxLength: 30, size: 'max' }),
  });
}

/** Plays a schedule until the room is quiet, and throws if the promise was broken. */
export async function play({ seed, isHarsh, native, settings, kinds, steps }: Schedule) {
  const world = new World(seed, settings);
  const cast = Object.fromEntries(kinds.map((kind, seat) => [`p${seat}`, kind]));
  const seats = await world.gather(cast, { native });
  for (const { action, wait, who, amount, targets } of steps) {
    await world.run(wait);
    const step = {
      wait,
      amount,
      who: who % seats.length,
      targets: targets.map((seat) => seat % seats.length),
    };
    const member = seats[step.who];
    world.trace?.(`${member.identity} does ${action}`, { latency: member.connection.latency });
    // An agent sits on a perfect link, and only speaks.
    if (member.kind === 'agent') member.publish();
    else if (!member.hasLeft) ACTIONS[action](member, step, world, seats);
  }
  await world.run();
  checkPromise(world);
  if (!isHarsh) checkNothingLost(world);
}

export const survivableSchedules = fc.asyncProperty(schedules(false), play);
export const harshSchedules = fc.asyncProperty(schedules(true), play);
export const nativeSchedules = fc.asyncProperty(schedules(true), (schedule) =>
  play({ ...schedule, native: true }),
);

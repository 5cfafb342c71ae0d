import fc from 'fast-check';
import { Departure } from '../../room/core/peers/Peer';
import type { Agent } from './Agent';
import type { Kind } from './Member';
import type { Page } from './Page';
import { type Settings, World } from './World';
import { checkNothingLost, checkPromise } from './invariants';

const SEATS = 6;

type Step = { wait: number; who: number; amount: number; targets: number[] };
type Action = (page: Page, step: Step, world: World, seats: Page[]) => unknown;

const identities = ({ targets, who }: Step, seats: Page[]) =>
  targets.filter((seat) => seat !== who).map((seat) => seats[seat].identity);

const contentOf = (amount: number) => 1 + Math.round(amount);

function awaitHandler(page: Page, world: World, delay: number) {
  page.setHandler(false);
  world.clock.after(delay, () => page.setHandler(true));
}

function request(page: Page, { who, amount, targets: [target = 0] }: Step, seats: Page[]) {
  const callee = seats[target === who ? (who + 1) % seats.length : target];
  return page.request(callee.identity, 1000 + 14_000 * amount);
}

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
  resend: (page, { amount }) => page.track([], 'line', contentOf(amount)),
  resendFile: (page, { amount, targets }) => {
    const options = { messageId: 'file', content: contentOf(amount) };
    for (let i = 0; i <= targets.length % 2; i++)
      page.stream([], { ...options, attachments: options.content - 1 });
  },
  stream: (page, step, _, seats) =>
    page.stream(identities(step, seats), { isTracked: step.amount < 0.5 }),
  attach: (page, step, _, seats) =>
    page.stream(identities(step, seats), { attachments: 2, isTracked: step.amount < 0.5 }),
  write: (page, step, world, seats) => {
    const writer = page.write(identities(step, seats));
    [writer.write, writer.write, writer.close].forEach((next, i) =>
      world.clock.after((i + 1) * 3000 * step.amount, next),
    );
  },
  chat: (page) => page.chat(),
  slowHandler: (page, { amount }, world) => awaitHandler(page, world, 4000 * amount),
  migrate: ({ connection }) => connection.migrate(),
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
  return (page, step, world, seats) => {
    const { who, amount, targets } = step;
    if (how === Departure.Removed) page.leave(how);
    else page.unload(how);
    const delay = 100 + 2 * page.connection.latency + 5000 * amount;
    world.clock.after(delay, () => {
      seats[who] = world.join(page.identity, page.kind);
      if (targets.length < 3) return;
      seats[who].chat();
      request(seats[who], step, seats);
    });
  };
}

/** What may cost a message, as long as somebody is told. */
const HARSH = {
  outage: ({ connection }, { amount }) => connection.goOffline(70_000 * amount),
  signalDown: ({ connection }, { amount }) => connection.loseSignal(15_000 * amount),
  flood: (page) => {
    for (let i = 0; i < 30; i++) page.publish([], 50_000);
  },
  // Past what a sender retains, and past what a waiting room holds. Both take long to play.
  deluge: (page, { amount }) => {
    for (let i = 0; i < 600 && amount > 0.9; i++) page.publish([], 60_000);
  },
  bigFile: (page, { amount }) => page.stream([], { chunks: amount > 0.9 ? 150 : 8, size: 60_000 }),
  request: (page, step, _, seats) => request(page, step, seats),
  sendData: (_, __, world) => world.backend.publish(),
  lateHandler: (page, { amount }, world) => awaitHandler(page, world, 20_000 * amount),
  unregister: (page) => page.setHandler(false),
  capStreams: ({ readers }, { amount }) => (readers.maxOpen = Math.round(amount)),
  slowServer: ({ connection: { seat } }, { amount }) =>
    seat && (seat.unread.rate = 50 + 200 * amount),
  slowLink: ({ connection: { seat } }) => seat && (seat.uplink.rate = 100),
  // A channel that is open does not refuse for ever, however little it is asked.
  refuse: ({ connection }, { amount }, world) => {
    connection.refusals = 1 + Math.floor(20 * amount ** 3);
    world.clock.after(30_000, () => (connection.refusals = 0));
  },
  abort: (page) => page.sent.findLast(({ abort }) => abort)?.abort!(),
  changeKey: (page) => page.setKey(page.key === 'right' ? 'wrong' : 'right'),
  loseKey: (page) => page.setKey('none'),
  demote: (page) => page.kind === 'fork' && page.permit(false),
  grant: (page, { amount }) => {
    if (page.mutedUntil < Infinity) return;
    page.permit(true, 500 * amount);
    page.publish();
  },
  arrive: (_, { amount }, world, seats) =>
    seats.push(world.join(`p${seats.length}`, amount < 0.5 ? 'fork' : 'stock')),
  die: (page) => page.unload(Departure.Lost),
  dieAndReturn: replace(Departure.Lost),
  unloadInBurst: (page, { amount }, world) => {
    for (let i = 0; i < 10; i++) page.publish([], 30_000);
    world.clock.after(3 * page.connection.latency * amount, () => page.unload());
  },
  reload: replace(Departure.Left),
  remove: replace(Departure.Removed),
  disconnect: (page) => page.drainAndLeave(),
  unloadInDrain: (page, { amount }, world) => {
    void page.drainAndLeave();
    world.clock.after(2000 * amount, () => page.unload());
  },
  leave: (page) => page.leave(),
} satisfies Record<string, Action>;

const ACTIONS: Record<string, Action> = { ...SURVIVABLE, ...HARSH };
const SENDS = [
  'broadcast',
  'broadcast',
  'broadcast',
  'direct',
  'direct',
  'directEach',
  'track',
  'stream',
  'flush',
];

export interface Schedule {
  seed: number;
  isHarsh: boolean;
  /** Whether the pages run on React Native. */
  native: boolean;
  settings: Partial<Settings>;
  kinds: Kind[];
  steps: Array<Step & { action: string }>;
}

export function schedules(isHarsh: boolean): fc.Arbitrary<Schedule> {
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
    ? [...Array(7).fill('fork'), 'stock', 'stock', 'agent', 'agent', 'mute', 'hidden']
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

function speak(agent: Agent, action: string, [other]: string[]) {
  if (other && action === 'track') agent.speakFor(other);
  else if (other && action === 'stream') agent.frameFor(other);
  else agent.publish(other && action === 'direct' ? [other] : []);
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
    if (member.kind === 'agent') speak(member as unknown as Agent, action, identities(step, seats));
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

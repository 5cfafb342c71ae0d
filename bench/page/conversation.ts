import type { Probe } from '../../src/test/bed/page/Probe';
import { listen } from './pipe';
import { sleep } from './time';

const INTERVAL_MS = 100;
const SIZE = 200;
const PATIENCE_MS = 45_000;

/** Times are `Date.now()`, which the pages share with the process that causes the faults. */
export interface Arrival {
  n: number;
  sentAt: number;
  at: number;
}

let arrivals: Arrival[] = [];
let published = 0;
let talking: ReturnType<typeof setInterval>;

export function startListening(probe: Probe) {
  arrivals = [];
  listen(probe, false, (payload) => {
    const [n, sentAt] = new Float64Array((payload as Uint8Array).slice().buffer);
    arrivals.push({ n, sentAt, at: Date.now() });
  });
}

/** Publishes 10 messages a second. */
export function startTalking(probe: Probe) {
  published = 0;
  talking = setInterval(() => {
    const message = new Float64Array(SIZE / 8);
    message.set([published++, Date.now()]);
    probe.room.localParticipant
      .publishData(new Uint8Array(message.buffer), { reliable: true })
      .catch(() => {}); // It counts as lost.
  }, INTERVAL_MS);
}

/** Returns how many messages were published. */
export function stopTalking() {
  clearInterval(talking);
  return published;
}

/** Polls in the page, since polling many pages from outside would load the machine. */
async function waitFor(condition: () => unknown) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!condition() && Date.now() < deadline) await sleep(100);
}

/**
 * The first of `length` messages in a row, published from `since` on, that each took at most `lag`
 * ms. Undefined if the room ends or time runs out first.
 */
export async function promptRun(
  { room }: Probe,
  run: { since: number; lag: number; length: number },
) {
  const isPrompt = ({ sentAt, at }: Arrival) => sentAt >= run.since && at - sentAt <= run.lag;
  function find() {
    let length = 0;
    const end = arrivals.findIndex(
      (each) => (length = isPrompt(each) ? length + 1 : 0) === run.length,
    );
    return end < 0 ? undefined : arrivals[end + 1 - run.length];
  }
  await waitFor(() => find() || room.state === 'disconnected');
  return find();
}

/** All that has arrived once the last of `count` messages is in. Order is kept, so the rest is lost. */
export async function allArrivals({ room }: Probe, count: number) {
  const isOver = () => room.state === 'disconnected' || room.remoteParticipants.size === 0;
  await waitFor(() => arrivals.at(-1)?.n === count - 1 || isOver());
  return arrivals;
}

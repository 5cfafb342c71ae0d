import { Fifo } from '../../core/Fifo';
import type { Clock } from '../../session/ports';
import CriticalTimers from '../../timers';

const MAX_TIMER_DELAY = 2 ** 31 - 1;
/** `Date.now()` gains this much on `performance.now()` only if the machine has slept. */
const MIN_SLEEP = 1000;

let elapsed = 0;
let lastTick = Infinity;
let lastDate = Infinity;

/**
 * Follows `performance.now()`, which an app's fake `Date` does not stop, and adds the time asleep,
 * which only `Date` shows. It starts at 0, because small integers are stored without an allocation.
 */
function now(): number {
  const tick = Math.floor(performance.now());
  const date = Date.now();
  const awake = Math.max(0, tick - lastTick);
  elapsed += date - lastDate > awake + MIN_SLEEP ? date - lastDate : awake;
  lastTick = tick;
  lastDate = date;
  return elapsed;
}

function after(delay: number, run: () => void): () => void {
  // An app's timeout may be NaN, which must not get into `elapsed`.
  const wait = delay > 0 ? Math.ceil(Math.min(delay, MAX_TIMER_DELAY)) : 0;
  const due = now() + wait;
  const handle = CriticalTimers.setTimeout(() => {
    // A timer that fires shows that its time has passed, even if both clocks are frozen.
    elapsed = Math.max(now(), due);
    run();
  }, wait);
  return () => CriticalTimers.clearTimeout(handle);
}

const tasks = /* @__PURE__ */ new Fifo<() => void>();
let channel: MessageChannel | undefined;

/**
 * Runs `task` through a `MessageChannel`, since timers are clamped, and throttled in a hidden tab.
 */
function nextTask(task: () => void): void {
  if (typeof MessageChannel === 'undefined') {
    CriticalTimers.setTimeout(task, 0);
    return;
  }
  if (!channel) {
    channel = new MessageChannel();
    channel.port1.onmessage = () => tasks.shift()!();
    // In Node, a listening port would keep the process alive.
    (channel.port1 as { unref?(): void }).unref?.();
  }
  tasks.push(task);
  channel.port2.postMessage(0);
}

export const clock: Clock = { now, after, nextTask };

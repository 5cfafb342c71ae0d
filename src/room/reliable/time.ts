import { Fifo } from '../delivery/Fifo';
import CriticalTimers from '../timers';
import { onAbort } from './onAbort';

const MAX_TIMER_DELAY = 2 ** 31 - 1;

let elapsed = 0;
let lastDate = Infinity;

/**
 * Never runs backwards, and unlike `performance.now()` goes on while the machine sleeps. It starts
 * at 0, because small integers are stored without an allocation.
 */
export function now(): number {
  const date = Date.now();
  elapsed += Math.max(0, date - lastDate);
  lastDate = date;
  return elapsed;
}

/** One timeout, which setting again replaces. */
export class Timer {
  private handle?: ReturnType<typeof setTimeout>;

  constructor(private readonly onTimeout: () => void) {}

  get isSet(): boolean {
    return this.handle !== undefined;
  }

  set(delay: number): this {
    this.clear();
    this.handle = CriticalTimers.setTimeout(
      () => {
        this.handle = undefined;
        this.onTimeout();
      },
      Math.max(0, Math.min(delay, MAX_TIMER_DELAY)),
    );
    return this;
  }

  clear(): void {
    if (this.isSet) CriticalTimers.clearTimeout(this.handle);
    this.handle = undefined;
  }
}

/** Runs `work` with a signal that aborts after `delay`, or when `signal` does. */
export async function withDeadline(
  delay: number,
  signal: AbortSignal,
  work: (deadline: AbortSignal) => Promise<unknown>,
): Promise<void> {
  const deadline = new AbortController();
  const timer = new Timer(() => deadline.abort()).set(delay);
  const unwatch = onAbort(signal, () => deadline.abort());
  try {
    await work(deadline.signal);
  } finally {
    timer.clear();
    unwatch();
  }
}

const tasks = /* @__PURE__ */ new Fifo<() => void>();
let channel: MessageChannel | undefined;

/** Runs `task` in a task of its own. Timers would be clamped, and throttled in a hidden tab. */
export function nextTask(task: () => void): void {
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

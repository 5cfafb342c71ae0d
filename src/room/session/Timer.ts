import { onAbort } from './onAbort';
import type { Clock } from './ports';

/** A single timeout. Setting it again replaces the one that is running. */
export class Timer {
  private cancel?: () => void;

  constructor(
    private readonly clock: Clock,
    private readonly onTimeout: () => void,
  ) {}

  get isSet(): boolean {
    return !!this.cancel;
  }

  set(delay: number): this {
    this.clear();
    this.cancel = this.clock.after(delay, () => {
      this.cancel = undefined;
      this.onTimeout();
    });
    return this;
  }

  /** Leaves a timeout that is already running as it is. */
  ensure(delay: number): void {
    if (!this.isSet) this.set(delay);
  }

  clear(): void {
    this.cancel?.();
    this.cancel = undefined;
  }
}

export const sleep = (clock: Clock, delay: number): Promise<void> =>
  new Promise((resolve) => clock.after(delay, resolve));

/** Runs `work` with a signal that aborts after `delay`, or when `signal` does. */
export async function withDeadline<T>(
  clock: Clock,
  delay: number,
  signal: AbortSignal,
  work: (deadline: AbortSignal) => Promise<T>,
): Promise<T> {
  const deadline = new AbortController();
  const cancel = clock.after(delay, () => deadline.abort());
  const unwatch = onAbort(signal, () => deadline.abort());
  try {
    return await work(deadline.signal);
  } finally {
    cancel();
    unwatch();
  }
}

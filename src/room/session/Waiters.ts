import type { Delivery } from '../core/Delivery';
import { DataDeliveryErrorReason, type Failure } from '../core/Failure';
import type { DataFlushResult } from '../core/confirm/Flushes';
import { MAX_FLUSHES } from '../core/limits';
import { onAbort } from './onAbort';
import type { Clock, Errors } from './ports';

const FLUSH_TIMEOUT = 15_000;

interface Waiter {
  /** Failures of messages up to this one concern it. */
  lastOrder: number;
  readonly isDrain: boolean;
  fail(error: unknown): void;
}

/** The promises of `flushData()`, and of the drain in `disconnect()`. */
export class Waiters {
  /** Work that is still making packets, and whether its failure fails a flush. */
  private readonly work = new Map<Promise<unknown>, boolean>();

  private readonly waiters = new Set<Waiter>();

  constructor(
    private readonly clock: Clock,
    private readonly rules: Pick<Delivery<never>, 'flush' | 'lastOrder'>,
    private readonly errors: Pick<Errors, 'describe'>,
  ) {}

  get hasWork(): boolean {
    return this.work.size > 0;
  }

  track<T>(work: Promise<T>, matters: boolean): Promise<T> {
    this.work.set(work, matters);
    return work.finally(() => this.work.delete(work));
  }

  flush(signal: AbortSignal | undefined, isDrain: boolean): Promise<DataFlushResult> {
    const { waiters, rules, errors } = this;
    if (waiters.size >= MAX_FLUSHES) {
      return Promise.reject(errors.describe({ reason: DataDeliveryErrorReason.QueueFull }));
    }
    const cleanups: Array<() => void> = [];
    return new Promise<DataFlushResult>((done, reject) => {
      const waiter: Waiter = { lastOrder: rules.lastOrder, isDrain, fail: reject };
      const fail = (failure: Failure): void => reject(errors.describe(failure));
      waiters.add(waiter);
      cleanups.push(
        () => waiters.delete(waiter),
        signal
          ? onAbort(signal, () =>
              fail({ reason: DataDeliveryErrorReason.Aborted, cause: signal.reason }),
            )
          : this.clock.after(FLUSH_TIMEOUT, () =>
              fail({ reason: DataDeliveryErrorReason.FlushTimeout }),
            ),
      );
      const start = (): void => {
        waiter.lastOrder = rules.lastOrder;
        if (waiters.has(waiter)) cleanups.push(rules.flush({ isDrain, done }));
      };
      const running = [...this.work].map(([work, matters]) =>
        work.catch((error) => matters && !isDrain && reject(error)),
      );
      if (running.length) void Promise.all(running).then(start);
      else start();
    }).finally(() => cleanups.forEach((cleanup) => cleanup()));
  }

  failed(order: number, error: Error): void {
    this.waiters.forEach(
      (waiter) => !waiter.isDrain && order <= waiter.lastOrder && waiter.fail(error),
    );
  }

  end(): void {
    const error = this.errors.describe({ reason: DataDeliveryErrorReason.Disconnected });
    this.waiters.forEach((waiter) => waiter.fail(error));
  }
}

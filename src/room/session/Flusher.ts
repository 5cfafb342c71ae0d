import { DataDeliveryErrorReason, type Failure } from '../core/Failure';
import type { DataFlushResult, Flush } from '../core/events';
import { MAX_FLUSHES } from '../core/limits';
import type { Driver } from './Driver';
import { onAbort } from './onAbort';
import type { Errors } from './ports';

const { Aborted, Disconnected, FlushTimeout, QueueFull } = DataDeliveryErrorReason;

const FLUSH_TIMEOUT = 15_000;

interface Pending extends Flush {
  /** The queue position of the last message that this flush covers. A failure up to it rejects. */
  lastOrder: number;
  /** The flush starts once all tracked work up to this number has finished. */
  readonly lastWork: number;
  fail(error: Error): void;
}

/** The promises of `flushData()`, and of the drain in `disconnect()`. */
export class Flusher {
  /** The numbers of the tracked sends and stream writes that may still produce packets. */
  private readonly work = new Set<number>();

  private lastWork = 0;

  /** All work below this number is done. A set's first entry is slow to find after many deletions. */
  private oldestWork = 1;

  /** No pending flush has a higher `lastOrder`. */
  private lastOrder = 0;

  private readonly pending = new Set<Pending>();

  private readonly notStarted = new Set<Pending>();

  constructor(
    private readonly driver: Driver,
    private readonly errors: Errors,
  ) {}

  get hasWork(): boolean {
    return this.work.size > 0;
  }

  track<T>(work: Promise<T>): Promise<T> {
    const number = ++this.lastWork;
    this.work.add(number);
    return work.finally(() => {
      this.work.delete(number);
      if (this.notStarted.size) this.begin();
    });
  }

  flush(signal: AbortSignal | undefined, isDrain: boolean): Promise<DataFlushResult> {
    const { driver, errors, pending, notStarted } = this;
    if (pending.size >= MAX_FLUSHES && !isDrain)
      return Promise.reject(errors.describe({ reason: QueueFull }));
    return new Promise((resolve, reject) => {
      let stopWaiting = (): void => {};
      const end = (): void => {
        stopWaiting();
        pending.delete(flush);
      };
      const flush: Pending = {
        isDrain,
        lastOrder: driver.rules.queue.lastOrder,
        lastWork: this.lastWork,
        done: (result) => {
          end();
          resolve(result);
        },
        fail: (error) => {
          end();
          if (!notStarted.delete(flush)) driver.handle({ type: 'cancelFlush', flush });
          reject(error);
        },
      };
      const fail = (failure: Failure): void => flush.fail(errors.describe(failure));
      this.lastOrder = flush.lastOrder;
      pending.add(flush);
      notStarted.add(flush);
      stopWaiting = signal
        ? onAbort(signal, () => fail({ reason: Aborted, cause: signal.reason }))
        : driver.clock.after(FLUSH_TIMEOUT, () => fail({ reason: FlushTimeout }));
      this.begin();
    });
  }

  failed(order: number, error: Error): void {
    if (order > this.lastOrder) return;
    this.lastOrder = order - 1;
    for (const flush of this.pending) {
      if (!flush.isDrain && order <= flush.lastOrder) flush.fail(error);
    }
  }

  end(): void {
    const error = this.errors.describe({ reason: Disconnected });
    this.pending.forEach((flush) => flush.fail(error));
  }

  private begin(): void {
    const { driver, notStarted } = this;
    while (this.oldestWork <= this.lastWork && !this.work.has(this.oldestWork))
      this.oldestWork += 1;
    for (const flush of notStarted) {
      if (flush.lastWork >= this.oldestWork) break;
      notStarted.delete(flush);
      this.lastOrder = flush.lastOrder = driver.rules.queue.lastOrder;
      driver.handle({ type: 'flush', flush });
    }
  }
}

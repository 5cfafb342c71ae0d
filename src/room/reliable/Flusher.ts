import type { DataFlushResult, FlushRequest } from '../delivery/Flushes';
import { MAX_FLUSHES } from '../delivery/limits';
import { DataDeliveryError, DataDeliveryErrorReason } from './DataDeliveryError';
import type { DataSession } from './DataSession';
import { checkSendOptions } from './arguments';
import { onAbort } from './onAbort';
import type { DataFlushOptions } from './options';
import { Timer } from './time';

const FLUSH_TIMEOUT = 15_000;

interface Waiter {
  /** Failures of messages up to this one concern it. */
  lastId: number;
  isDrain: boolean;
  fail(error: unknown): void;
}

/** The promises of `flushData()`, and of the drain in `disconnect()`. */
export class Flusher {
  /** Calls that are still making packets, and whether their failure fails a flush. */
  private readonly calls = new Map<Promise<unknown>, boolean>();

  private readonly waiters = new Set<Waiter>();

  constructor(private readonly session: DataSession) {}

  get hasCalls(): boolean {
    return this.calls.size > 0;
  }

  track<T>(call: Promise<T>, matters: boolean): Promise<T> {
    const tracked = call.finally(() => this.calls.delete(call));
    this.calls.set(call, matters);
    return tracked;
  }

  flush({ signal }: DataFlushOptions, isDrain = false): Promise<DataFlushResult> {
    return new Promise((resolve, reject) => {
      const { session, waiters } = this;
      checkSendOptions({ signal });
      session.assertConnected();
      if (waiters.size >= MAX_FLUSHES)
        throw new DataDeliveryError(DataDeliveryErrorReason.QueueFull);

      const { delivery } = session;
      const finish = (): void => {
        waiters.delete(waiter);
        delivery.flushes.pending.delete(request);
        timer.clear();
        unwatch();
      };
      const request: FlushRequest = { isDrain, done: (result) => (finish(), resolve(result)) };
      const waiter = {
        lastId: delivery.queue.lastId,
        isDrain,
        fail: (error: unknown) => (finish(), reject(error)),
      };
      const timer = new Timer(() =>
        waiter.fail(new DataDeliveryError(DataDeliveryErrorReason.FlushTimeout)),
      );
      let unwatch = (): void => {};
      waiters.add(waiter);
      if (!signal) timer.set(FLUSH_TIMEOUT);
      unwatch = onAbort(signal, () =>
        waiter.fail(new DataDeliveryError(DataDeliveryErrorReason.Aborted, signal!.reason)),
      );

      const calls = [...this.calls].map(([call, matters]) =>
        call.catch((error) => matters && !isDrain && waiter.fail(error)),
      );
      const start = (): void => {
        waiter.lastId = delivery.queue.lastId;
        if (waiters.has(waiter)) delivery.flush(request);
      };
      if (calls.length) void Promise.all(calls).then(start);
      else start();
    });
  }

  failed(id: number, error: Error): void {
    this.waiters.forEach((waiter) => !waiter.isDrain && id <= waiter.lastId && waiter.fail(error));
  }

  end(): void {
    const error = new DataDeliveryError(DataDeliveryErrorReason.Disconnected);
    this.waiters.forEach((waiter) => waiter.fail(error));
  }
}

import type { SessionConfig } from '../session/Session';
import type { Progress } from '../session/Status';
import type { DataDeliveryError } from './DataDeliveryError';

/** How reliable data is delivered. Every field is optional. */
export interface DataDeliveryOptions {
  /**
   * Hold a newcomer's reliable messages until `participant` is known, for 5 seconds at most.
   * @default true
   */
  waitForSender?: boolean;

  /**
   * During a reconnect, sends resolve at once until this many bytes are queued. Past it, they wait.
   * @default 16 MiB
   */
  maxQueuedBytes?: number;

  /**
   * Messages older than this many milliseconds are neither sent nor repaired, but reported.
   * By default they expire after 60 seconds, but not while the link is working off the queue,
   * or while an agent with the companion waits for us.
   */
  maxAge?: number;

  /**
   * How many milliseconds `disconnect()` may wait for data to arrive. 0 leaves at once.
   * @default 2000
   */
  drainTimeout?: number;

  /**
   * Repair losses between forks. `false` adds nothing to the wire.
   * @default true
   */
  repair?: boolean;
}

/** What `onDelivery` is told. */
export interface DeliveryStatus extends Progress {
  /** Set if `state` is `failed`. */
  error?: DataDeliveryError;
}

export interface AbortOptions {
  /** Withdraws what has not been written yet. `AbortSignal.timeout(ms)` makes it a deadline. */
  signal?: AbortSignal;
}

export interface MessageOptions extends AbortOptions {
  /** Your own id for this message, of 1 to 256 characters. Forks drop, and confirm, the same content under the same id. */
  messageId?: string;
  /** Called with the first status of this message and after each change, and once with `done`. */
  onDelivery?: (status: DeliveryStatus) => void;
}

export interface DataFlushOptions {
  /** Replaces the default deadline of 15 seconds. */
  signal?: AbortSignal;
}

/** Messages from this sender that were meant for us are gone for good. */
export interface DataGap {
  /** Empty for the backend's `SendData` and for hidden senders. */
  participantIdentity: string;
  /** How many packets, where that is known. */
  count?: number;
}

export type ResolvedOptions = SessionConfig & Required<DataDeliveryOptions>;

export function resolveOptions(options?: DataDeliveryOptions): ResolvedOptions {
  const resolved = {
    waitForSender: true,
    maxQueuedBytes: 16 << 20,
    maxAge: 60_000,
    drainTimeout: 2000,
    repair: true,
  };
  if (typeof (options ?? {}) !== 'object') throw new TypeError('dataDelivery must be an object');
  for (const name of Object.keys(resolved) as Array<keyof DataDeliveryOptions>) {
    const value = options?.[name] ?? resolved[name];
    const type = typeof resolved[name];
    const least = name === 'maxAge' ? 1 : 0;
    if (typeof value !== type || (type === 'number' && !((value as number) >= least))) {
      const range = type === 'number' ? ` of at least ${least}` : '';
      throw new TypeError(`dataDelivery.${name} must be a ${type}${range}, got ${String(value)}`);
    }
    Object.assign(resolved, { [name]: value });
  }
  return { ...resolved, isMaxAgeStrict: options?.maxAge != null };
}

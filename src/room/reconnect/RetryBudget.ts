import { DROPPED_AFTER } from './lifetime';

/** Upstream's back-off has this many tries, and its waits add up to about this long. */
export const TRIES = 10;
const BACK_OFF = 50_000;
/** A wait that seems longer than this includes time in which the page was asleep. */
const MAX_WAIT = 11_000;

export interface RetryBudgetOptions {
  /** The room's `departure_timeout`, in milliseconds. */
  departureTimeout: number;
  /** How long upstream lets a socket hang. */
  dialTimeout: number;
}

/**
 * Decides when to stop reconnecting: when upstream would give up, or when the room's departure
 * timeout ends, whichever is later. A later join could evict the user's other device.
 *
 * We try more often than upstream, so the budget is its time and not its number of tries: the sum
 * of its back-off, plus as long as its tries would have hung.
 */
export class RetryBudget {
  private waited = 0;

  private tried = 0;

  private isTrying = false;

  private countedAt: number;

  constructor(
    private readonly startedAt: number,
    private readonly options: RetryBudgetOptions,
  ) {
    this.countedAt = startedAt;
  }

  attempted(now: number): void {
    this.count(now);
    this.isTrying = true;
  }

  failed(now: number): void {
    this.count(now);
    this.isTrying = false;
  }

  /** The delay before the next attempt, given the back-off's `wait`. Null to give up. */
  limit(now: number, failures: number, wait: number): number | null {
    if (failures < TRIES) return wait;
    this.count(now);
    const { departureTimeout, dialTimeout } = this.options;
    const upstreamLeft = BACK_OFF - this.waited - Math.max(0, this.tried - TRIES * dialTimeout);
    const roomLeft = this.startedAt + DROPPED_AFTER + departureTimeout - now;
    const left = Math.max(upstreamLeft, roomLeft);
    return left > 0 ? Math.min(wait, left) : null;
  }

  private count(now: number): void {
    const elapsed = now - this.countedAt;
    this.countedAt = now;
    if (this.isTrying) this.tried += Math.min(elapsed, this.options.dialTimeout);
    else this.waited += Math.min(elapsed, MAX_WAIT);
  }
}

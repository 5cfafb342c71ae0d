import type { Context } from '../Context';
import { BARRIER_RETRY } from '../limits';
import type { RoundTrips } from '../peers/RoundTrips';
import type { History } from '../send/History';

/** Gets the server's word for those who wait for it, with as few barriers as will do. */
export class Acceptance {
  private last = { n: 0, at: -Infinity };

  constructor(
    private readonly context: Context,
    private readonly history: Pick<History, 'accepted'>,
    private readonly roundTrips: Pick<RoundTrips, 'patience'>,
    private readonly barrier: () => void,
  ) {}

  /**
   * Whether the server has everything up to `n`. If not, asks it: at once, or if a peer's answer
   * has been expected since `expectedSince`, when that is overdue.
   */
  covers(n: number, expectedSince: number): boolean {
    const { context, last } = this;
    if (this.history.accepted >= n) return true;
    const isUrgent = expectedSince === -Infinity && n > last.n;
    const wait = this.roundTrips.patience(BARRIER_RETRY);
    if (isUrgent || context.due(Math.max(expectedSince, last.at) + wait)) {
      this.last = { n: Math.max(n, last.n), at: context.now() };
      context.alarm(context.now() + wait);
      this.barrier();
    }
    return false;
  }
}

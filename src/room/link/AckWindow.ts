import { KiB, MiB } from '../core/limits';

const MIN_WINDOW = 48 * KiB;
export const MAX_WINDOW = 2 * MiB;
/** What the window holds beyond two round trips, in milliseconds of the link's rate. */
const SLACK = 250;
const MAX_ROUND_TRIP = 2000;

/**
 * How many bytes of streams a link should have unacked. The server queues all that it is given, and
 * whatever is sent next waits behind that. So the window follows the rate at which acks come: large
 * enough to keep the path full, and small enough to drain in a moment.
 */
export class AckWindow {
  size = MIN_WINDOW;

  /** The shortest time from a write to its ack. */
  private roundTrip = MAX_ROUND_TRIP;

  /** The bytes that were acked since `since`. */
  private bytes = 0;

  private since = -Infinity;

  /**
   * Starts a new measurement when sending resumes after a pause, since idle time says nothing about
   * the rate.
   */
  restart(now: number): void {
    if (now > this.since + this.span) this.measureFrom(now);
  }

  acked(bytes: number, roundTrip: number, now: number): void {
    this.roundTrip = Math.min(this.roundTrip, roundTrip);
    this.bytes += bytes;
    const spans = (now - this.since) / this.span;
    const size = spans < 1 ? Math.max(this.size, this.bytes) : this.bytes / spans;
    this.size = Math.max(MIN_WINDOW, Math.min(MAX_WINDOW, size));
    if (spans >= 1) this.measureFrom(now);
  }

  private get span(): number {
    return 2 * this.roundTrip + SLACK;
  }

  private measureFrom(now: number): void {
    this.since = now;
    this.bytes = 0;
  }
}

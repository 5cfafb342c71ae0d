/** For about this long the server keeps our session, or at least a room that only an agent is in. */
const SAVABLE_FOR = 45_000;
/**
 * The pace during `SAVABLE_FOR`, and after it. `httpProbe`: the mean time between HTTP probes. `dial`:
 * how long a WebSocket may take to open, beyond its round trips. From about the 13th failed socket
 * on, Chromium delays each new one by up to 5 s.
 */
const FAST = { httpProbe: 1000, dial: 2500 };
const SLOW = { httpProbe: 3000, dial: 8000 };
const DIAL_ROUND_TRIPS = 3;
/**
 * Once a probe is answered, a socket that is still opening gets this long, beyond its round trips.
 */
const DIAL_GRACE = 200;

export type RetryAction = 'httpProbe' | 'abandon' | 'attempt';

export interface RetrySchedulerOptions {
  /**
   * False under an app's own `reconnectPolicy`, whose delays only the `online` event cuts short.
   */
  usesDefaultPolicy: boolean;
  /** Whether the server has just answered an HTTP probe. */
  isServerReachable: boolean;
  roundTrip: number;
  /** From 0 to 1. */
  random(): number;
}

/**
 * Decides, during one outage, when to reconnect sooner than the back-off would. Call `poll` after
 * each event and at `dueAt`.
 *
 * While connections are refused, HTTP probes detect the server's return, because browsers
 * throttle WebSockets after failures. While connections hang, we abandon each socket and open
 * another, because a new HTTP request would only queue behind the first one's connection. If the
 * server is reachable ("found") and attempts still fail, the normal back-off applies.
 */
export class RetryScheduler {
  private isServerReachable: boolean;

  private foundAt: number;

  private isWaiting = true;

  /** Whether to skip the back-off delay that is running, or the one after the current attempt. */
  private isUrgent = false;

  private probeAt = Infinity;

  /** When to give up on the socket that is opening. Unset if none is. */
  private dialEndsAt?: number;

  /**
   * Sockets opened since the server was found. The timeout doubles with each, as it may just be
   * slow.
   */
  private dialsSinceFound = 0;

  constructor(
    private readonly startedAt: number,
    private readonly options: RetrySchedulerOptions,
  ) {
    this.isServerReachable = options.isServerReachable;
    this.foundAt = startedAt;
  }

  get dueAt(): number {
    return Math.min(this.probeAt, this.dialEndsAt ?? Infinity);
  }

  attempted(): void {
    this.isWaiting = this.isUrgent = false;
  }

  dialled(now: number): void {
    const { usesDefaultPolicy, roundTrip } = this.options;
    this.dialsSinceFound = this.isServerReachable ? this.dialsSinceFound + 1 : 0;
    const timeout =
      (this.pace(now).dial + DIAL_ROUND_TRIPS * roundTrip) * 2 ** this.dialsSinceFound;
    this.dialEndsAt = usesDefaultPolicy ? now + timeout : Infinity;
    if (!this.isServerReachable) this.scheduleProbe(now);
  }

  dialEnded(now: number, isOpen: boolean): void {
    this.dialEndsAt = undefined;
    if (!isOpen) return;
    this.markFound(now);
    this.dialsSinceFound = 0;
    this.isUrgent = false;
  }

  /** The attempt has failed, and the back-off has begun. */
  failed(now: number): void {
    this.isWaiting = true;
    // One probe tells a server that refuses us from a network that has gone down again.
    if (this.isServerReachable && this.options.usesDefaultPolicy) this.probeAt = now;
    else this.scheduleProbe(now);
  }

  /** Takes the result of an HTTP probe. Any response counts as an answer, an error status too. */
  httpProbeEnded(now: number, startedAt: number, isAnswered: boolean): void {
    if (isAnswered && !this.isServerReachable) {
      this.markFound(now);
      this.retryNow(now + DIAL_GRACE + DIAL_ROUND_TRIPS * this.options.roundTrip);
    } else if (!isAnswered && startedAt >= this.foundAt) {
      this.isServerReachable = false;
      this.scheduleProbe(now);
    }
  }

  /** Asks for an attempt at once. A socket that is opening gets until `dialEndsAt`. */
  retryNow(dialEndsAt: number): void {
    this.isUrgent = true;
    if (this.dialEndsAt !== undefined) this.dialEndsAt = Math.min(this.dialEndsAt, dialEndsAt);
  }

  poll(now: number): RetryAction | undefined {
    if (this.isWaiting && this.isUrgent) {
      this.isUrgent = false;
      return 'attempt';
    }
    if (now >= (this.dialEndsAt ?? Infinity)) {
      this.dialEndsAt = undefined;
      this.isUrgent ||= !this.isServerReachable;
      return 'abandon';
    }
    if (now < this.probeAt) return undefined;
    this.probeAt = Infinity;
    if (!this.isServerReachable) this.scheduleProbe(now);
    return 'httpProbe';
  }

  private markFound(now: number): void {
    this.isServerReachable = true;
    this.foundAt = now;
    this.probeAt = Infinity;
  }

  private scheduleProbe(now: number): void {
    if (!this.options.usesDefaultPolicy || this.probeAt < Infinity) return;
    this.probeAt = now + this.pace(now).httpProbe * (0.75 + this.options.random() / 2);
  }

  private pace(now: number): typeof FAST {
    return now < this.startedAt + SAVABLE_FOR ? FAST : SLOW;
  }
}

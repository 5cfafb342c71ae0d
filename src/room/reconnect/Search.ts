/** For about this long the server keeps our session, or at least a room that only an agent is in. */
const SAVABLE_FOR = 45_000;
/**
 * `look`: the mean time between two looks. `dial`: how long a socket may take to open, beyond its
 * round trips. From about the 13th failed socket on, Chromium holds each new one back, up to 5 s.
 */
const BRISK = { look: 1000, dial: 2500 };
const SLOW = { look: 3000, dial: 8000 };
const DIAL_ROUND_TRIPS = 3;
/** What a socket gets, beyond its round trips, to open by itself once the server has been found. */
const DIAL_GRACE = 200;

export type Move = 'look' | 'abandon' | 'attempt';

export interface SearchOptions {
  /** False under an app's own policy, whose waits only `online` cuts short. */
  isEager: boolean;
  /** Whether the server has just answered a look. */
  isFound: boolean;
  roundTrip: number;
  /** From 0 to 1. */
  random(): number;
}

/**
 * Decides, during one outage, when to try sooner than the back-off would. Call `poll` after each
 * event and at `dueAt`.
 *
 * Where connections are refused, HTTP requests (looks) find the server, since browsers punish
 * failed sockets. Where they hang, one socket after another does, since a new request would only
 * queue behind the first one's connection. A server that is found and still fails us is left to
 * the back-off.
 */
export class Search {
  private isFound: boolean;

  private foundAt: number;

  private isWaiting = true;

  /** The wait after this attempt, or the one under way, is to be skipped. */
  private isUrgent = false;

  private lookAt = Infinity;

  /** When to give up on the socket that is opening. Unset if none is. */
  private dialEndsAt?: number;

  /** Sockets dialled since the server was found. Each gets twice as long, as it may be only slow. */
  private dialsSinceFound = 0;

  constructor(
    private readonly startedAt: number,
    private readonly options: SearchOptions,
  ) {
    this.isFound = options.isFound;
    this.foundAt = startedAt;
  }

  get dueAt(): number {
    return Math.min(this.lookAt, this.dialEndsAt ?? Infinity);
  }

  attempted(): void {
    this.isWaiting = this.isUrgent = false;
  }

  dialled(now: number): void {
    const { isEager, roundTrip } = this.options;
    this.dialsSinceFound = this.isFound ? this.dialsSinceFound + 1 : 0;
    const patience =
      (this.pace(now).dial + DIAL_ROUND_TRIPS * roundTrip) * 2 ** this.dialsSinceFound;
    this.dialEndsAt = isEager ? now + patience : Infinity;
    if (!this.isFound) this.planLook(now);
  }

  dialEnded(now: number, isOpen: boolean): void {
    this.dialEndsAt = undefined;
    if (!isOpen) return;
    this.find(now);
    this.dialsSinceFound = 0;
    this.isUrgent = false;
  }

  /** The attempt has failed, and the back-off has begun. */
  failed(now: number): void {
    this.isWaiting = true;
    // One look tells a server that says no from a network that has gone again.
    if (this.isFound && this.options.isEager) this.lookAt = now;
    else this.planLook(now);
  }

  /** Any answer counts, an error too. */
  looked(now: number, startedAt: number, isAnswered: boolean): void {
    if (isAnswered && !this.isFound) {
      this.find(now);
      this.hurry(now + DIAL_GRACE + DIAL_ROUND_TRIPS * this.options.roundTrip);
    } else if (!isAnswered && startedAt >= this.foundAt) {
      this.isFound = false;
      this.planLook(now);
    }
  }

  /** Asks for an attempt at once. A socket that is opening gets until `dialEndsAt`. */
  hurry(dialEndsAt: number): void {
    this.isUrgent = true;
    if (this.dialEndsAt !== undefined) this.dialEndsAt = Math.min(this.dialEndsAt, dialEndsAt);
  }

  poll(now: number): Move | undefined {
    if (this.isWaiting && this.isUrgent) {
      this.isUrgent = false;
      return 'attempt';
    }
    if (now >= (this.dialEndsAt ?? Infinity)) {
      this.dialEndsAt = undefined;
      this.isUrgent ||= !this.isFound;
      return 'abandon';
    }
    if (now < this.lookAt) return undefined;
    this.lookAt = Infinity;
    if (!this.isFound) this.planLook(now);
    return 'look';
  }

  private find(now: number): void {
    this.isFound = true;
    this.foundAt = now;
    this.lookAt = Infinity;
  }

  private planLook(now: number): void {
    if (!this.options.isEager || this.lookAt < Infinity) return;
    this.lookAt = now + this.pace(now).look * (0.75 + this.options.random() / 2);
  }

  private pace(now: number): typeof BRISK {
    return now < this.startedAt + SAVABLE_FOR ? BRISK : SLOW;
  }
}

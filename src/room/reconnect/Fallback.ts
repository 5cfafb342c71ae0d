/** The server moves a client to TCP when its own ICE fails on a connection younger than this. */
const YOUNG = 90_000;
/** That failure comes this long after we have noticed, at most. */
const SERVER_NOTICES = 10_000;
/** For the difference between its clock and ours. */
const MARGIN = 5000;

/** `restart`: ICE at once. `blame`: the same, and tell the server that the transport has failed. */
export type Remedy = 'restart' | 'blame' | 'wait';

/**
 * Decides what to do when the peer connection alone has died. An ICE restart mends one change of
 * path. But behind a router that forgets each UDP flow it only keeps the server from falling back
 * to TCP, so the second death is left to the server, once.
 */
export class Fallback {
  private hasDied = false;

  private waitsUntil?: number;

  constructor(private connectedAt: number) {}

  isWaiting(now: number): boolean {
    return now < (this.waitsUntil ?? 0);
  }

  died(now: number): Remedy {
    const age = now - this.connectedAt;
    if (this.hasDied && age + SERVER_NOTICES < YOUNG)
      this.waitsUntil ??= now + SERVER_NOTICES + MARGIN;
    if (this.isWaiting(now)) return 'wait';
    this.hasDied = true;
    if (age < YOUNG + MARGIN) return 'restart';
    // The server takes a blamed old connection for a young one from then on, and leaves it on UDP.
    this.connectedAt = now;
    return 'blame';
  }
}

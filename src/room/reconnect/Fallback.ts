/** The server moves a client to TCP when its own ICE fails on a connection younger than this. */
const TCP_FALLBACK_AGE = 90_000;
/** The server's ICE fails at most this long after we have noticed the loss. */
const SERVER_DETECTION_DELAY = 10_000;
/** Allows for the server measuring these times differently from us. */
const MARGIN = 5000;

/**
 * `restart`: restart ICE at once. `reportFailure`: restart it, and tell the server that the transport has
 * failed. `wait`: do nothing, so that the server notices the failure and falls back to TCP.
 */
export type RecoveryAction = 'restart' | 'reportFailure' | 'wait';

/**
 * Decides what to do when the peer connection has died but signalling works. An ICE restart mends a
 * change of path. But behind a router that drops each UDP flow after a while, restarts only keep
 * the server from falling back to TCP. So from the second failure on we wait for the server. One
 * wait may not do: the server changes nothing while one of two peer connections is on TCP already.
 */
export class Fallback {
  private hasDied = false;

  private waitsUntil?: number;

  constructor(private connectedAt: number) {}

  isWaiting(now: number): boolean {
    return now < (this.waitsUntil ?? 0);
  }

  /** Ends a wait, so that the next failure gets one of its own. */
  resumed(): void {
    this.waitsUntil = undefined;
  }

  died(now: number): RecoveryAction {
    const { hasDied } = this;
    const age = now - this.connectedAt;
    this.hasDied = true;
    if (!hasDied && age < TCP_FALLBACK_AGE + MARGIN) return 'restart';
    if (age + SERVER_DETECTION_DELAY < TCP_FALLBACK_AGE)
      this.waitsUntil ??= now + SERVER_DETECTION_DELAY + MARGIN;
    if (this.isWaiting(now)) return 'wait';
    // Told of the failure, the server leaves the connection on UDP and counts its age from now.
    this.connectedAt = now;
    return 'reportFailure';
  }
}

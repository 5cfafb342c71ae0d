/** We ping after this much silence, and so at most once in this time. */
const QUIET = 1000;
/**
 * A pong is late after `LATE_BASE` plus `LATE_ROUND_TRIPS` round trips. That lets TCP retransmit
 * twice, at a round trip and 200 ms each.
 */
const LATE_BASE = 800;
const LATE_ROUND_TRIPS = 5;
/** A pong that is this much later than usual is taken to have been retransmitted. */
const MIN_RETRANSMIT = 200;
/**
 * Two retransmitted pongs among about this many mark the path as lossy, which doubles the timeout.
 */
const LOSS_MEMORY = 100;
/**
 * The least timeout for a pong while no HTTP probe is answered, since the network may only be
 * stalled.
 */
const STALL = 2500;
/** The timeout for a pong stretches up to this factor while the peer connection still receives. */
const SIGNAL_ALONE_FACTOR = 3;
/**
 * HTTP probes per ping. Several, since one may reuse a pooled connection that is dead
 * too.
 */
const MAX_HTTP_PROBES = 3;
/** Safari reports a peer connection as disconnected for a moment while it negotiates. */
const DISCONNECTED_GRACE = 1000;
/** A hidden tab's timers are up to a second late. Later than that, the page did not run. */
const MAX_LATENESS = 1200;
const MAX_ROUND_TRIP = 3000;

/** What the peer connections have received so far. */
export interface InboundStats {
  bytes: number;
  /** Answers to ICE checks, which `bytes` and `idle` may leave out. */
  answers: number;
  /** How long ago the last packet came, where the platform says. */
  idle?: number;
  roundTrip?: number;
}

export type Finding = 'ping' | 'httpProbe' | 'signalDead' | 'transportDead';

/**
 * Detects a connection that has died without a close or an error. After a silence it asks for a
 * ping, and if the pong is late, for an HTTP probe of the server. An answered probe
 * shows that the network works and our socket does not. Call `check` at `dueAt`.
 */
export class Liveness {
  dueAt = 0;

  /** The oldest unanswered ping. `isServerReachable`: an HTTP probe that began after it was answered. */
  private ping?: { at: number; httpProbes: number; isServerReachable: boolean };

  private signalAt = 0;

  private transportAt = -Infinity;

  private disconnectedAt?: number;

  private last?: InboundStats & { at: number };

  private signalRoundTrip?: number;

  private recentLosses = 0;

  get roundTrip(): number {
    return Math.min(MAX_ROUND_TRIP, Math.max(this.signalRoundTrip ?? 0, this.last?.roundTrip ?? 0));
  }

  /** Whether the server answers on a new connection, although not on ours. */
  get isServerReachable(): boolean {
    return !!this.ping?.isServerReachable;
  }

  /** Signalling has connected. */
  start(now: number): void {
    this.heardSignal(now);
    this.disconnectedAt = undefined;
    this.dueAt = now + QUIET;
  }

  heardSignal(now: number): void {
    this.signalAt = now;
    this.ping = undefined;
  }

  heardData(now: number): void {
    this.transportAt = now;
  }

  /** Any ping counts, upstream's regular ones too. */
  pinged(now: number): void {
    this.ping ??= { at: now, httpProbes: 0, isServerReachable: false };
  }

  measured(roundTrip: number): void {
    const sample = Math.max(0, Math.min(MAX_ROUND_TRIP, roundTrip));
    const usual = this.signalRoundTrip ?? sample;
    this.recentLosses *= 1 - 1 / LOSS_MEMORY;
    if (sample >= usual + MIN_RETRANSMIT) this.recentLosses += 1;
    this.signalRoundTrip = (sample + usual) / 2;
  }

  httpProbeAnswered(startedAt: number): void {
    if (this.ping && startedAt >= this.ping.at) this.ping.isServerReachable = true;
  }

  /**
   * Whether to call `getStats()`. Only that shows incoming media, but it is costly, so it waits
   * until signalling and data are silent.
   */
  needsInboundStats(now: number): boolean {
    return now >= Math.max(this.signalAt, this.transportAt) + QUIET;
  }

  received(now: number, inbound: InboundStats): void {
    const { last = { bytes: 0, answers: 0, at: -Infinity } } = this;
    this.last = { ...inbound, at: now };
    const hasBytes = inbound.bytes > last.bytes;
    if (!hasBytes && inbound.answers <= last.answers) return;
    const latest = hasBytes ? now - Math.max(0, inbound.idle ?? 0) : -Infinity;
    this.transportAt = Math.max(this.transportAt, last.at, latest);
  }

  /** `isDisconnected`: whether ICE has given up on the path of a peer connection. */
  check(now: number, isDisconnected: boolean): Finding | undefined {
    // The page was frozen, so the pong may be queued behind this timer. Restart the ping's timeout.
    if (this.ping && now > this.dueAt + MAX_LATENESS) this.ping.at = now;
    this.disconnectedAt = isDisconnected ? (this.disconnectedAt ?? now) : undefined;
    this.dueAt = now + QUIET;
    const isDead = now >= (this.disconnectedAt ?? Infinity) + DISCONNECTED_GRACE;
    // An unanswered ping comes first: it tells whether signalling has died too.
    return isDead && !this.ping ? 'transportDead' : this.checkSignal(now);
  }

  private checkSignal(now: number): Finding | undefined {
    const { ping } = this;
    const late = (LATE_BASE + LATE_ROUND_TRIPS * this.roundTrip) * (this.recentLosses > 1 ? 2 : 1);
    if (!ping) {
      if (!this.hasReached(Math.max(this.signalAt, this.transportAt) + QUIET, now))
        return undefined;
      this.pinged(now);
      this.dueBy(now + late / 2);
      return 'ping';
    }
    const after = (wait: number): number =>
      Math.min(
        Math.max(ping.at, this.transportAt + QUIET) + wait,
        ping.at + SIGNAL_ALONE_FACTOR * wait,
      );
    if (this.hasReached(after(ping.isServerReachable ? late : Math.max(late, STALL)), now))
      return 'signalDead';
    if (ping.isServerReachable || ping.httpProbes === MAX_HTTP_PROBES) return undefined;
    if (!this.hasReached(after(((ping.httpProbes + 1) * late) / 2), now)) return undefined;
    ping.httpProbes += 1;
    this.dueBy(now + late / 2);
    return 'httpProbe';
  }

  /** Whether `time` has been reached. If not, schedules the next check no later than that. */
  private hasReached(time: number, now: number): boolean {
    if (now < time) this.dueBy(time);
    return now >= time;
  }

  private dueBy(time: number): void {
    this.dueAt = Math.min(this.dueAt, time);
  }
}

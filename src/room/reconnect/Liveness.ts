/** After this much silence we ping, so at most once in this time. */
const QUIET = 1000;
/** A ping may take this long: room for TCP to lose it twice, at a round trip and 200 ms a time. */
const LATE_BASE = 800;
const LATE_ROUND_TRIPS = 5;
/** A pong that is this much later than usual was lost once. */
const MIN_RETRANSMIT = 200;
/** A link that has lost two of about its last so many pongs is lossy, and its pings get twice as long. */
const LOSS_MEMORY = 100;
/** Unless a newer request gets through, the network may have only stalled, and gets this long. */
const STALL = 2500;
/** Signalling gets this many times as long while the peer connection is heard. */
const SIGNAL_ALONE_FACTOR = 3;
/** More than one, since a look may be given a pooled connection that died with the path. */
const MAX_LOOKS = 3;
/** Safari reports a peer connection as disconnected for a moment while it negotiates. */
const CUT_GRACE = 1000;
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

export type Finding = 'ping' | 'look' | 'signalDead' | 'transportDead';

/** Decides when a connection has died without a word. Call `check` at `dueAt`. */
export class Liveness {
  dueAt = 0;

  /** The oldest ping since signalling was last heard. It is overtaken if a later look is answered. */
  private ping?: { at: number; looks: number; isOvertaken: boolean };

  private signalAt = 0;

  private transportAt = -Infinity;

  private cutAt?: number;

  private last?: InboundStats & { at: number };

  private signalRoundTrip?: number;

  private recentLosses = 0;

  get roundTrip(): number {
    return Math.min(MAX_ROUND_TRIP, Math.max(this.signalRoundTrip ?? 0, this.last?.roundTrip ?? 0));
  }

  /** Whether the server answers on a new connection, although not on ours. */
  get isOvertaken(): boolean {
    return !!this.ping?.isOvertaken;
  }

  /** Signalling has connected. */
  start(now: number): void {
    this.heardSignal(now);
    this.cutAt = undefined;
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
    this.ping ??= { at: now, looks: 0, isOvertaken: false };
  }

  measured(roundTrip: number): void {
    const sample = Math.max(0, Math.min(MAX_ROUND_TRIP, roundTrip));
    const usual = this.signalRoundTrip ?? sample;
    this.recentLosses *= 1 - 1 / LOSS_MEMORY;
    if (sample >= usual + MIN_RETRANSMIT) this.recentLosses += 1;
    this.signalRoundTrip = (sample + usual) / 2;
  }

  lookAnswered(startedAt: number): void {
    if (this.ping && startedAt >= this.ping.at) this.ping.isOvertaken = true;
  }

  /** Media shows only in the statistics, which cost too much to read while messages come. */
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

  /** `isCut`: whether ICE has given up on the path of a peer connection. */
  check(now: number, isCut: boolean): Finding | undefined {
    // The answer may be waiting behind this very check.
    if (this.ping && now > this.dueAt + MAX_LATENESS) this.ping.at = now;
    this.cutAt = isCut ? (this.cutAt ?? now) : undefined;
    this.dueAt = now + QUIET;
    const finding = this.checkSignal(now);
    if (finding === 'signalDead') return finding;
    return this.cutAt !== undefined && now >= this.cutAt + CUT_GRACE ? 'transportDead' : finding;
  }

  private checkSignal(now: number): Finding | undefined {
    const { ping } = this;
    const late = (LATE_BASE + LATE_ROUND_TRIPS * this.roundTrip) * (this.recentLosses > 1 ? 2 : 1);
    if (!ping) {
      if (!this.hasCome(Math.max(this.signalAt, this.transportAt) + QUIET, now)) return undefined;
      this.pinged(now);
      this.dueBy(now + late / 2);
      return 'ping';
    }
    const after = (wait: number): number =>
      Math.min(
        Math.max(ping.at, this.transportAt + QUIET) + wait,
        ping.at + SIGNAL_ALONE_FACTOR * wait,
      );
    if (this.hasCome(after(ping.isOvertaken ? late : Math.max(late, STALL)), now))
      return 'signalDead';
    if (ping.isOvertaken || ping.looks === MAX_LOOKS) return undefined;
    if (!this.hasCome(after(((ping.looks + 1) * late) / 2), now)) return undefined;
    ping.looks += 1;
    this.dueBy(now + late / 2);
    return 'look';
  }

  /** If not, the next check is due by then. */
  private hasCome(time: number, now: number): boolean {
    if (now < time) this.dueBy(time);
    return now >= time;
  }

  private dueBy(time: number): void {
    this.dueAt = Math.min(this.dueAt, time);
  }
}

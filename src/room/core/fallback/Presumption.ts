/** The shortest stretch of healthy transport that stands in for a receipt. */
const PRESUME_AFTER = 3000;
/** ICE notices a dead path within this time, which is all there is to go by without counters. */
const ICE_NOTICE_TIME = 7000;
const MAX_SCTP_BACKOFF = 60_000;
const MAX_CHECKPOINTS = 64;

interface Observation {
  now: number;
  /** ICE consent checks that the server has answered. Unset where the browser does not say. */
  answers: number | undefined;
  /** The number of the last packet written, and all bytes written up to it. */
  n: number;
  offset: number;
  /** How many of the bytes written have left the channel's buffer. */
  drainedOffset: number;
}

interface Checkpoint {
  readonly n: number;
  readonly offset: number;
  drainedAt?: number;
  /** The path must be seen alive at this time or later. */
  provenAt?: number;
}

/**
 * Presumes from the transport's health that packets have reached the server, which sends no
 * receipts. After a packet leaves the buffer, the path may be down until it is next seen alive, and
 * SCTP's backoff can delay the retransmission by as long again. If the path is still alive after
 * that, the packet is presumed to have arrived.
 */
export class Presumption {
  private checkpoints: Checkpoint[] = [];

  private previous?: Observation;

  /** When the trouble on this transport began, while it lasts. */
  private troubleSince?: number;

  /** SCTP may sit out a backoff until then, however healthy the path looks. */
  private backoffUntil = 0;

  interrupt(since: number): void {
    this.troubleSince ??= since;
  }

  /** A new transport has no backoff to sit out. */
  replaceTransport(): void {
    this.troubleSince = undefined;
    this.backoffUntil = 0;
  }

  recover(now: number): void {
    const backoff = Math.min(MAX_SCTP_BACKOFF, now - (this.troubleSince ?? now));
    this.backoffUntil = Math.max(this.backoffUntil, now + backoff);
    this.troubleSince = undefined;
    this.reset();
  }

  reset(): void {
    this.checkpoints = [];
    this.previous = undefined;
  }

  /** Takes a sample of a connected transport. Returns the number presumed accepted, or 0. */
  observe(sample: Observation): number {
    const { checkpoints, previous } = this;
    const { now, answers, n, offset } = sample;
    this.previous = sample;
    let aliveAt = -Infinity;
    if (answers === undefined) aliveAt = now - ICE_NOTICE_TIME;
    else if (previous && answers > (previous.answers ?? Infinity)) aliveAt = previous.now;

    if (n > (checkpoints[checkpoints.length - 1]?.n ?? 0) && checkpoints.length < MAX_CHECKPOINTS) {
      checkpoints.push({ n, offset });
    }
    for (const checkpoint of checkpoints) {
      if (checkpoint.offset <= sample.drainedOffset) checkpoint.drainedAt ??= now;
      const { drainedAt } = checkpoint;
      if (drainedAt !== undefined && aliveAt >= drainedAt) {
        checkpoint.provenAt ??= Math.max(
          Math.max(drainedAt, this.backoffUntil) + PRESUME_AFTER,
          // A counter shows only that the path came back at some time since the last sample.
          2 * (answers === undefined ? aliveAt : now) - drainedAt,
        );
      }
    }
    let accepted = 0;
    while (aliveAt >= (checkpoints[0]?.provenAt ?? Infinity)) accepted = checkpoints.shift()!.n;
    return accepted;
  }
}

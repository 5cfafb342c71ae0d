/** The transport is sampled about this often while something is unaccepted. */
export const SAMPLE_INTERVAL = 1000;
/** A transport that sends under this many bytes a millisecond has no backlog, or is stalled. */
const QUIET_RATE = 16;
/** At least this share of a transport's bytes is new data. A congested path retransmits about half. */
const USEFUL_SHARE = 0.25;

interface Reading {
  /** What the transport has sent, less media. */
  readonly bytes: number;
  /** ICE consent checks that the server has answered. Unset where the platform does not say. */
  readonly answers?: number;
  readonly at: number;
}

const NO_READING: Reading = { bytes: 0, at: -Infinity };

/** Estimates how much has left the channel on React Native, whose `bufferedAmount` does not say. */
export class ByteCounter {
  /**
   * Bounds for the bytes transmitted: `atLeast` if most traffic was retransmission, `atMost` if
   * none was.
   */
  atLeast = 0;

  private atMost = 0;

  private busyAt = 0;

  /** When the path was first seen alive after it fell quiet. */
  private aliveAt = Infinity;

  private last = NO_READING;

  /** `offset`: all bytes that the channel has taken. */
  count(reading: Reading, offset: number): void {
    const { bytes, answers, at } = reading;
    const sent = Math.max(0, bytes - this.last.bytes);
    const interval = at - this.last.at;
    const isAlive = answers === undefined || answers > (this.last.answers ?? Infinity);
    this.last = reading;
    this.atMost = Math.min(offset, this.atMost + sent);
    // Over a long interval, the bytes may have gone before our packets were written.
    const isStale = interval > 3 * SAMPLE_INTERVAL;
    if (isStale || sent >= QUIET_RATE * interval) {
      this.busyAt = at;
      this.aliveAt = Infinity;
    } else if (isAlive) {
      this.aliveAt = Math.min(this.aliveAt, at);
    }
    if (isStale) return;
    // The quiet may be a stall, after which SCTP's backoff lasts up to as long again.
    const isQuiet = at >= 2 * (this.aliveAt + SAMPLE_INTERVAL) - this.busyAt;
    this.atLeast = isQuiet
      ? this.atMost
      : Math.min(this.atMost, this.atLeast + sent * USEFUL_SHARE);
  }

  /**
   * Starts over for a new, empty channel. `isNewTransport`: the transport's byte counter starts
   * over too.
   */
  restart(offset: number, isNewTransport: boolean): void {
    this.atMost = this.atLeast = offset;
    if (isNewTransport) this.last = NO_READING;
  }
}

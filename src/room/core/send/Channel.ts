import { QUIET_RATE, SAMPLE_INTERVAL, USEFUL_SHARE } from '../limits';
import type { Bytes } from '../wire/protobuf';

export interface ChannelPort {
  /** Hands a packet to the reliable channel. Throws if the channel refuses it. */
  send(packet: Bytes): void;
  bufferedAmount(): number;
}

export interface Refusal {
  readonly cause: unknown;
}

interface Reading {
  readonly bytes: number;
  /** ICE consent checks that the server has answered. Unset where the platform does not say. */
  readonly answers?: number;
  readonly at: number;
}

const NO_READING: Reading = { bytes: 0, at: -Infinity };

/**
 * The reliable channel, and how much of what it took has been transmitted. `bufferedAmount` tells
 * that only where a send is seen to raise it. On React Native it does not, and the transport's
 * byte counter has to do.
 */
export class Channel {
  /** All bytes that the channel has taken. */
  offset = 0;

  private isBacklogCounted = false;

  /** How far the byte counter could have got, and how far it has even with most of it wasted. */
  private atMost = 0;

  private atLeast = 0;

  private busyAt = 0;

  /** When the path was first seen alive after it fell quiet. */
  private aliveAt = Infinity;

  private counter: Reading = NO_READING;

  constructor(private readonly port: ChannelPort) {}

  /** Good for pacing, but not for a verdict. */
  get buffered(): number {
    return this.port.bufferedAmount();
  }

  /** The offset up to which all has been transmitted. */
  get drained(): number {
    return this.isBacklogCounted ? this.offset - this.buffered : this.atLeast;
  }

  write(packet: Bytes): Refusal | undefined {
    // Read first: a channel may detach the buffer.
    const { length } = packet;
    const before = this.isBacklogCounted ? 0 : this.buffered;
    try {
      this.port.send(packet);
    } catch (cause) {
      return { cause };
    }
    this.offset += length;
    this.isBacklogCounted ||= this.buffered - before >= length;
    return undefined;
  }

  /** Takes a reading of the bytes that the transport has sent, less media. */
  count(bytes: number, answers: number | undefined, at: number): void {
    const sent = Math.max(0, bytes - this.counter.bytes);
    const interval = at - this.counter.at;
    const isAlive = answers === undefined || answers > (this.counter.answers ?? Infinity);
    this.counter = { bytes, answers, at };
    this.atMost = Math.min(this.offset, this.atMost + sent);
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

  /** The channel is another one, which holds nothing. With `isNewTransport`, so is the counter. */
  replaced(isNewTransport: boolean): void {
    this.atMost = this.atLeast = this.offset;
    if (isNewTransport) this.counter = NO_READING;
  }
}

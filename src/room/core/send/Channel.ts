import type { Host } from '../Context';
import { ByteCounter } from '../fallback/ByteCounter';
import { MiB } from '../limits';
import type { Bytes } from '../wire/protobuf';

/** Upstream's high-water mark for the reliable channel. */
export const MAX_BUFFERED_BYTES = MiB;

export interface Refusal {
  readonly cause: unknown;
}

/** The reliable channel, and how much of what it took has been transmitted. */
export class Channel {
  /** All bytes that the channel has taken. */
  offset = 0;

  readonly counter = new ByteCounter();

  /**
   * Whether a send has been seen to raise `bufferedAmount`. Only then is it the real backlog; on
   * React Native it is not.
   */
  private isBacklogCounted = false;

  private lastDrained = 0;

  constructor(private readonly host: Host) {}

  /**
   * The channel's `bufferedAmount`: good enough for pacing, but no proof of what was transmitted.
   */
  get buffered(): number {
    return this.host.bufferedAmount();
  }

  /** The offset up to which all has been transmitted. */
  get drained(): number {
    return this.isBacklogCounted ? this.offset - this.buffered : this.counter.atLeast;
  }

  /** Whether more has been transmitted since this was last asked. */
  hasAdvanced(): boolean {
    const before = this.lastDrained;
    return (this.lastDrained = this.drained) > before;
  }

  write(packet: Bytes): Refusal | undefined {
    // Read first: a channel may detach the buffer.
    const { length } = packet;
    const before = this.isBacklogCounted ? 0 : this.buffered;
    try {
      this.host.send(packet);
    } catch (cause) {
      return { cause };
    }
    this.offset += length;
    this.isBacklogCounted ||= this.buffered - before >= length;
    return undefined;
  }
}

import { DataPacketBuffer } from '../../DataPacketBuffer';
import type { Context } from '../Context';
import type { Message } from '../Message';
import type { Peer } from '../peers/Peer';
import type { Frame } from '../wire/frame';

/**
 * Packets may be dropped this long after they expire, so that steady traffic does not cost a timer
 * per packet.
 */
const EXPIRY_SLACK = 500;
const NO_BYTES = /* @__PURE__ */ new Uint8Array();

/** Keeps written messages until the server has them and, for repair, until they expire. */
export class History {
  /** Nothing up to here may be repaired. */
  expired = 0;

  private readonly messages = new DataPacketBuffer<Message>();

  private lastExpiredBroadcast?: Frame;

  constructor(private readonly context: Context) {}

  /** The number of the oldest message that is kept, or of the next one. */
  get first(): number {
    return this.messages.first;
  }

  get size(): { retained: number; retainedBytes: number } {
    return { retained: this.messages.length, retainedBytes: this.messages.bytes };
  }

  get(n: number): Message | undefined {
    return this.messages.get(n);
  }

  /** The retained messages of the app above `n`. */
  after(n: number): Message[] {
    const list: Message[] = [];
    let message: Message | undefined;
    for (let next = Math.max(n + 1, this.first); (message = this.get(next)); next++) {
      if (message.content) list.push(message);
    }
    return list;
  }

  add(message: Message): void {
    this.messages.push(message);
    this.context.alarm(this.expiryOf(message) + EXPIRY_SLACK);
  }

  /** When it may no longer be written again. */
  expiryOf({ createdAt, writtenAt }: Message): number {
    const { maxAge, isMaxAgeStrict } = this.context.config;
    return (isMaxAgeStrict ? createdAt : writtenAt) + maxAge;
  }

  /** The last message for `peer` that can no longer be repaired. */
  lastExpiredFor({ lastExpired }: Peer): Frame | undefined {
    const broadcast = this.lastExpiredBroadcast;
    return (lastExpired?.n ?? 0) > (broadcast?.n ?? 0) ? lastExpired : broadcast;
  }

  /** Evicts the oldest messages until `size` more bytes fit, but none above `settled`. */
  makeRoom(size: number, settled: number): boolean {
    const { messages } = this;
    while (!messages.hasRoomFor(size)) {
      if (this.first > settled) return false;
      const oldest = this.get(this.first)!;
      if (this.first > this.expired) this.expire(oldest);
      messages.shift();
      // The message's watch still references it, so the payload is released here to keep memory
      // within the bound.
      if (oldest.isWatched && !oldest.isWrittenOff) oldest.bytes = oldest.content!.bytes = NO_BYTES;
    }
    return true;
  }

  /** Ends the repair of what is too old, or of everything once the session has ended. */
  expireDue(): void {
    const { context } = this;
    for (let message; (message = this.get(this.expired + 1)); this.expire(message)) {
      const expiresAt = this.expiryOf(message);
      if (message.isFramed && !context.isEnded && context.now < expiresAt)
        return context.alarm(expiresAt + EXPIRY_SLACK);
    }
  }

  /** Drops expired messages up to `settled`, stopping at the first that a watch still needs. */
  prune(settled: number): void {
    this.expireDue();
    while (this.first <= Math.min(this.expired, settled) && !this.get(this.first)!.isWatched)
      this.messages.shift();
  }

  private expire({ frame, isFramed, audience }: Message): void {
    this.expired = frame.n;
    if (!isFramed) return;
    if (!audience.length) this.lastExpiredBroadcast = frame;
    for (const peer of audience) peer.lastExpired = frame;
  }
}

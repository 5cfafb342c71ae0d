import { Fifo } from '../core/Fifo';
import { KiB } from '../core/limits';
import { Writer } from '../core/wire/protobuf';
import { PacketField, wrap } from '../core/wire/stamp';
import {
  type Link,
  type LinkMessage,
  MAX_LINK_BACKLOG,
  NOTHING,
  OVERHEAD,
  type Outcome,
} from './Link';
import { LinkForm } from './frame';

/**
 * `Progress` is sent after this long a pause in writing or, with no pause, after this interval or
 * this many bytes.
 */
const PAUSE = 1000;
const PROGRESS_INTERVAL = 5000;
const PROGRESS_BYTES = 256 * KiB;

/** What is kept of one stream. All positions count the app's bytes, before compression. */
export interface Body<L> {
  readonly stream: number;
  /** The retained chunks, which cover the positions from `start` to `size`. */
  readonly chunks: Fifo<Uint8Array>;
  start: number;
  size: number;
  /** The size in the last `Progress`, and the times of the first and the last write since then. */
  told: number;
  firstWriteAt: number;
  lastWriteAt: number;
  /** The position of the next byte to send over the link. Unset until the reader sends an `Ask`. */
  next?: number;
  isClosed: boolean;
  /**
   * Extra fields for this stream's `Progress` and `Trailer` messages, by which the link's owner
   * recognises them when they are acked.
   */
  label?: L;
}

/**
 * The writer's side of the streams whose body is sent plainly, to everyone. It tells one reader how
 * far each has got, keeps the bytes until that reader has them, and sends them over the link if asked.
 */
export class Bodies<L extends object> {
  private readonly bodies = new Map<number, Body<L>>();

  /** The streams with progress to report or bytes to resend, the most recently written last. */
  private readonly active = new Set<Body<L>>();

  private lastStream = 0;

  private cost = 0;

  constructor(private readonly link: Link<LinkMessage>) {}

  get wakeAt(): number {
    let at = Infinity;
    for (const body of this.active) at = Math.min(at, this.progressAt(body));
    return at;
  }

  /** The streams that the reader may not have in full. */
  unconfirmed(): Body<L>[] {
    return [...this.bodies.values()].filter(({ chunks, isClosed }) => chunks.length || isClosed);
  }

  /** `size`: what was written before the link began. */
  open(size = 0): Body<L> {
    const stream = ++this.lastStream;
    const times = { firstWriteAt: 0, lastWriteAt: 0 };
    const chunks = new Fifo<Uint8Array>();
    const body = { stream, chunks, start: size, size, told: size, isClosed: false, ...times };
    this.bodies.set(stream, body);
    return body;
  }

  /**
   * Retains a chunk. Past the memory bound this stream's oldest chunks are dropped, and their loss
   * can no longer be repaired.
   */
  write(body: Body<L>, chunk: Uint8Array, now: number): void {
    if (!this.bodies.has(body.stream) || !chunk.length) return;
    if (body.told === body.size) body.firstWriteAt = now;
    body.lastWriteAt = now;
    body.size += chunk.length;
    body.chunks.push(chunk);
    this.cost += chunk.length + OVERHEAD;
    while (this.cost > MAX_LINK_BACKLOG && body.chunks.length) this.shift(body);
    this.active.delete(body);
    this.active.add(body);
  }

  close(body: Body<L>, trailer: Uint8Array, now: number): void {
    body.isClosed = true;
    this.send(body, { form: LinkForm.Trailer, packet: trailer, size: body.size }, now);
  }

  abort(body: Body<L>, reason: string, now: number): void {
    this.forget(body);
    // The reader knows the stream by its number, so the trailer needs no id.
    this.close(body, wrap(PacketField.Trailer, new Writer().string(2, reason)), now);
  }

  forget(body: Body<L>): void {
    while (body.chunks.length) this.shift(body);
    this.bodies.delete(body.stream);
    this.active.delete(body);
  }

  /** Takes the reader's `Ask`. */
  asked({ stream = 0, size = 0 }: LinkMessage): void {
    const body = this.bodies.get(stream);
    if (!body || body.next !== undefined) return;
    body.next = size;
    this.active.add(body);
  }

  /**
   * Handles the outcome of one of our link messages, and drops the bytes that the reader no longer
   * needs. A refused stream still reports its progress, so that each later chunk is refused too.
   */
  acked({ form, stream = 0, size = 0 }: LinkMessage, outcome: Outcome): void {
    const body = this.bodies.get(stream);
    if (!body || outcome === 'waiting') return;
    if (form === LinkForm.Trailer) this.forget(body);
    else if (form === LinkForm.Progress) this.dropUpTo(body, size);
  }

  /**
   * Sends the progress and repairs that are due. With `isUrgent`, all unreported progress is sent
   * now.
   */
  tick(now: number, isUrgent = false): void {
    for (const body of this.active) {
      const progressAt = this.progressAt(body);
      if (now >= progressAt || (isUrgent && progressAt < Infinity)) {
        body.told = body.size;
        this.send(body, { form: LinkForm.Progress, packet: NOTHING, size: body.size }, now);
      }
      if (body.next !== undefined) this.sendRest(body, now);
      const hasRest = body.next !== undefined && body.chunks.length > 0;
      if (!hasRest && this.progressAt(body) === Infinity) this.active.delete(body);
    }
  }

  private progressAt({ size, told, firstWriteAt, lastWriteAt, isClosed }: Body<L>): number {
    if (isClosed || size === told) return Infinity;
    if (size - told >= PROGRESS_BYTES) return lastWriteAt;
    return Math.min(lastWriteAt + PAUSE, firstWriteAt + PROGRESS_INTERVAL);
  }

  private sendRest(body: Body<L>, now: number): void {
    const { link } = this;
    if (body.next! < body.start) return this.abort(body, 'the lost part is no longer kept', now);
    this.dropUpTo(body, body.next!);
    while (body.chunks.length && link.hasRoom) {
      const skipped = body.next! - body.start;
      const packet = this.shift(body).subarray(skipped);
      body.next = body.start;
      link.send({ form: LinkForm.Rest, stream: body.stream, packet }, now);
    }
  }

  private send(body: Body<L>, message: LinkMessage, now: number): void {
    this.link.send({ ...body.label, ...message, stream: body.stream }, now);
  }

  private dropUpTo(body: Body<L>, size: number): void {
    while (body.start + (body.chunks.at(0)?.length ?? Infinity) <= size) this.shift(body);
  }

  private shift(body: Body<L>): Uint8Array {
    const chunk = body.chunks.shift()!;
    body.start += chunk.length;
    this.cost -= chunk.length + OVERHEAD;
    return chunk;
  }
}

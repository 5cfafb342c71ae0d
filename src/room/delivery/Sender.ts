import { BURST_OVERHEAD, Burst, type Slabs } from './Burst';
import { FloodMeter } from './FloodMeter';
import type { History, Written } from './History';
import type { Audience, Numbering } from './Numbering';
import type { Roster } from './Roster';
import type { SendQueue } from './SendQueue';
import { ShallowWindow } from './ShallowWindow';
import { MAX_SHARE, Slab } from './Slab';
import { CARRIER, type Frame, Kind, frameSize, stamp } from './frame';
import {
  BURST_TIME,
  MAX_BROADCAST_ENVELOPE,
  MAX_BUFFERED_BYTES,
  MAX_WIRE_SEQUENCE,
  REFUSALS_BEFORE_REJOIN,
  REFUSAL_RETRY,
} from './limits';
import type { Bytes } from './protobuf';
import { type Context, DataDeliveryErrorReason, type Message, MessageState } from './types';
import { type Label, writeUserPacket } from './userPacket';

const NONE: readonly never[] = [];

/** Writes to the channel: first writes in queue order, and the replay that none may overtake. */
export class Sender<M extends Message> {
  /** All bytes that the channel has taken. */
  offset = 0;

  /** Led by the message last taken from the queue, for as long as nothing else has happened. */
  burst?: Burst<M> = undefined;

  /** A packet's wire sequence is its number less this. */
  private base = 0;

  /** The number of the next packet to replay, or 0. */
  private replayFrom = 0;

  private refusals = 0;

  private retryAt = 0;

  /** The message that we already changed sessions for. */
  private rejoinedFor?: M;

  private readonly window = new ShallowWindow();

  private readonly flood = new FloodMeter();

  private readonly slabs: Slabs = { wire: new Slab(), kept: new Slab() };

  constructor(
    private readonly context: Context<M>,
    private readonly queue: SendQueue<M>,
    private readonly history: History<M>,
    private readonly numbering: Numbering,
    private readonly roster: Roster,
    private readonly onWritten: (packet: Written<M>) => void,
  ) {}

  get lastSequence(): number {
    return this.numbering.last - this.base;
  }

  get isReplaying(): boolean {
    return this.replayFrom > 0;
  }

  get drainedOffset(): number {
    return this.offset - this.context.host.bufferedAmount();
  }

  /** Makes the next wire sequence `lastSequence + 1`, with nothing to replay. */
  restart(lastSequence: number): void {
    this.base = this.numbering.last - lastSequence;
    this.replayFrom = this.refusals = this.retryAt = 0;
  }

  /** `lastSequence` is the server's word and overrides a presumption. 0 adds nothing. */
  replayAfter(lastSequence: number): void {
    const { history, numbering } = this;
    if (lastSequence > 0) {
      const n = Math.min(this.base + lastSequence, numbering.last);
      history.accepted = Math.max(n, history.packets.first - 1);
    }
    this.replayFrom = history.accepted + 1;
    this.retryAt = 0;
  }

  drained(): void {
    this.retryAt = 0;
    this.window.drained(this.context.now());
  }

  /** Writes a packet that is neither numbered nor kept. Its receiver asks again if need be. */
  writeOnce(body: Uint8Array, destinations: readonly string[], frame?: Frame): boolean {
    return !this.write(stamp(body, destinations, 0, frame));
  }

  /** Returns whether the replay is done and other packets may follow. */
  replay(): boolean {
    const { context, history } = this;
    if (this.retryAt && !context.due(this.retryAt)) return false;
    while (this.replayFrom) {
      const n = Math.max(this.replayFrom, history.accepted + 1);
      const packet = history.packets.get(n);
      if (packet?.sequenced && this.shouldReplay(packet)) {
        if (context.host.bufferedAmount() > MAX_BUFFERED_BYTES) return false;
        const refusal = this.writeNumbered(packet);
        if (refusal) {
          this.retryLater(packet.message, refusal.cause);
          return false;
        }
        if (packet.message) context.stats.replayed += 1;
      }
      this.replayFrom = packet ? n + 1 : 0;
    }
    return true;
  }

  writeQueue(): void {
    const { context, queue, window } = this;
    for (let message; (message = queue.peek())?.body;) {
      const buffered = context.host.bufferedAmount();
      if (buffered > (message.shallow ? window.size : MAX_BUFFERED_BYTES)) {
        if (message.shallow) window.filled(context.now());
        return;
      }
      if (this.lastSequence >= MAX_WIRE_SEQUENCE) {
        context.host.rejoin();
        return;
      }
      if (!this.history.makeRoom(message.body.length, this.offset - buffered)) {
        context.host.barrier();
        return;
      }
      const refusal = this.writeFirst(message, message.body);
      if (!refusal) continue;
      // A caller that is still waiting can decide for itself. A released one counts on us.
      if (message.released) {
        this.retryLater(message, refusal.cause);
        return;
      }
      context.fail(message, { reason: DataDeliveryErrorReason.SendRefused, ...refusal });
    }
  }

  /**
   * Writes a user packet at once if it can join the current burst. Returns false if it must go
   * through the queue, or its message if the channel refused it.
   */
  follow(payload: Uint8Array, label: Label): M | boolean {
    const { context, burst, history, numbering, queue } = this;
    if (burst?.destinations !== label.destinations || burst.lastId !== queue.lastId) return false;
    const { host } = context;
    const { audience, createdAt, sequenced } = burst.leader;
    const maxSize = payload.length + label.bytes.length + BURST_OVERHEAD;
    const now = host.now();
    if (maxSize > MAX_SHARE || now >= createdAt + BURST_TIME) return false;

    const n = numbering.last + 1;
    const buffered = host.bufferedAmount();
    if (buffered > MAX_BUFFERED_BYTES || n - this.base > MAX_WIRE_SEQUENCE) return false;
    if (!history.makeRoom(maxSize, this.offset - buffered) || !burst.reserve(maxSize)) return false;
    const isFlood = this.flood.isFlood(now);
    if (this.needsSequence(isFlood, audience) !== sequenced) return false;

    const packet = burst.encode(payload, label, n, n - this.base);
    const refusal = this.write(isFlood ? packet : packet.slice());
    if (refusal) {
      const message = host.messageOf(writeUserPacket(payload, label), label.destinations);
      this.burst = undefined;
      context.fail(message, { reason: DataDeliveryErrorReason.SendRefused, ...refusal });
      return message;
    }
    burst.offset = this.offset;
    burst.lastId = ++queue.lastId;
    numbering.extend(audience);
    history.packets.push(burst, burst.lastSize);
    context.stats.sent += 1;
    host.written();
    return true;
  }

  /** Writes the message, or the Mark that must precede it. */
  private writeFirst(message: M, body: Uint8Array): Refusal | undefined {
    const { context, numbering } = this;
    const { destinations, createdAt } = message;
    const audience: Audience = destinations.length
      ? [...new Set(destinations)].map((identity) => this.roster.get(identity))
      : NONE;
    const frame = numbering.next(audience);
    const framed = context.speaks;
    const isMark = framed && !!frame.tags && frameSize(frame) > MAX_BROADCAST_ENVELOPE;
    if (isMark) frame.kind = Kind.Mark;
    const isFlood = this.flood.isFlood(createdAt);
    const packet = {
      message: isMark ? undefined : message,
      body: isMark ? CARRIER : body,
      frame,
      framed,
      sequenced: this.needsSequence(isFlood, audience),
      audience,
      createdAt,
      offset: 0,
    };
    const refusal = this.writeNumbered(packet, isFlood ? this.slabs.wire : undefined);
    if (refusal) return refusal;

    packet.offset = this.offset;
    numbering.commit(frame, audience);
    this.history.add(packet);
    if (!isMark) {
      this.queue.remove(message);
      message.state = MessageState.Written;
      context.stats.sent += 1;
      this.queue.letGo(message);
      context.host.written(message);
    }
    this.burst =
      !isMark && message.selfAddressed ? new Burst(context.host, this.slabs, packet) : undefined;
    this.onWritten(packet);
    return undefined;
  }

  /** The server pays for each sequence, and between forks repair does all that replay would. */
  private needsSequence(isFlood: boolean, audience: Audience): boolean {
    return !(isFlood && this.context.speaks && this.roster.areForks(audience));
  }

  private shouldReplay({ message, createdAt }: Written<M>): boolean {
    const { context } = this;
    if (!message) return true;
    if (context.now() >= createdAt + context.config.maxAge) {
      context.fail(message, { reason: DataDeliveryErrorReason.Unconfirmed });
      return false;
    }
    return !message.withdrawn;
  }

  private retryLater(message: M | undefined, cause: unknown): void {
    const { context } = this;
    this.refusals += 1;
    this.retryAt = context.now() + REFUSAL_RETRY;
    context.alarm(this.retryAt);
    if (this.refusals === 1) {
      context.host.failed(undefined, { reason: DataDeliveryErrorReason.ReplayRefused, cause });
    } else if (this.refusals >= REFUSALS_BEFORE_REJOIN) {
      if (message?.state === MessageState.Queued && message === this.rejoinedFor) {
        context.fail(message, { reason: DataDeliveryErrorReason.SendRefused, cause });
        this.refusals = 0;
      } else {
        this.rejoinedFor = message;
        context.host.rejoin();
      }
    }
  }

  private writeNumbered(
    { message, body, frame, framed, sequenced, audience }: Written<M>,
    slab?: Slab,
  ): Refusal | undefined {
    const destinations =
      message?.selfAddressed || !audience.length ? NONE : audience.map((peer) => peer.identity);
    const refusal = this.write(
      stamp(
        body,
        destinations,
        sequenced ? frame.n - this.base : 0,
        framed ? frame : undefined,
        slab,
      ),
    );
    if (!refusal) this.refusals = this.retryAt = 0;
    return refusal;
  }

  private write(packet: Bytes): Refusal | undefined {
    // Read first: a channel may detach the buffer.
    const { length } = packet;
    try {
      this.context.host.send(packet);
    } catch (cause) {
      return { cause };
    }
    this.offset += length;
    return undefined;
  }
}

interface Refusal {
  cause: unknown;
}

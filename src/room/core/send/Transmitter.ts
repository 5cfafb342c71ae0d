import type { Context } from '../Context';
import { DataDeliveryErrorReason, type Failure } from '../Failure';
import { type Body, type Message, MessageState } from '../Message';
import {
  MAX_BROADCAST_ENVELOPE,
  MAX_BUFFERED_BYTES,
  MAX_WIRE_SEQUENCE,
  REFUSALS_BEFORE_REJOIN,
  REFUSAL_RETRY,
} from '../limits';
import type { Audience } from '../peers/Peer';
import { Kind } from '../wire/frame';
import { CARRIER, frameSize, stamp } from '../wire/stamp';
import type { Channel, Refusal } from './Channel';
import type { History, Written } from './History';
import type { Numbering } from './Numbering';
import type { SendQueue } from './SendQueue';
import { ShallowWindow } from './ShallowWindow';

const NONE: readonly never[] = [];

export interface TransmitterPort {
  audienceOf(destinations: readonly string[]): Audience;
  written(packet: Written): void;
  /** A failure that concerns the backlog as a whole. */
  backlogFailed(failure: Failure): void;
  barrier(): void;
  rejoin(): void;
}

/** Writes numbered packets: first writes in queue order, and the replay that none may overtake. */
export class Transmitter {
  /** A packet's wire sequence is its number less this. */
  private base = 0;

  /** The number of the next packet to replay, or 0. */
  private replayFrom = 0;

  private refusals = 0;

  private retryAt = 0;

  /** The message that we already rejoined for. */
  private rejoinedFor?: Message;

  private readonly window = new ShallowWindow();

  constructor(
    private readonly context: Context,
    private readonly channel: Channel,
    private readonly queue: SendQueue,
    private readonly history: History,
    private readonly numbering: Numbering,
    private readonly port: TransmitterPort,
  ) {}

  get lastSequence(): number {
    return this.numbering.last - this.base;
  }

  get isReplaying(): boolean {
    return this.replayFrom > 0;
  }

  /** Makes the next wire sequence `lastSequence + 1`, with nothing to replay. */
  restart(lastSequence: number): void {
    this.base = this.numbering.last - lastSequence;
    this.replayFrom = this.refusals = this.retryAt = 0;
  }

  /** `lastSequence` is the server's word on what it has. 0 adds nothing to what we know. */
  replayAfter(lastSequence: number): void {
    const { history, numbering } = this;
    if (lastSequence > 0) history.acceptExactly(Math.min(this.base + lastSequence, numbering.last));
    this.replayFrom = history.accepted + 1;
    this.retryAt = 0;
  }

  bufferRanLow(): void {
    this.retryAt = 0;
    this.window.drained(this.context.now());
  }

  /** Returns whether the replay is done and other packets may follow. */
  replay(): boolean {
    const { context, history } = this;
    if (this.retryAt && !context.due(this.retryAt)) return false;
    while (this.replayFrom) {
      const n = Math.max(this.replayFrom, history.accepted + 1);
      const packet = history.get(n);
      if (packet && this.shouldReplay(packet)) {
        if (this.channel.buffered > MAX_BUFFERED_BYTES) return false;
        const refusal = this.write(packet);
        if (refusal) {
          this.retryLater(packet.message, refusal.cause);
          return false;
        }
        if (packet.message) context.counters.replayed += 1;
      }
      this.replayFrom = packet ? n + 1 : 0;
    }
    return true;
  }

  writeQueue(): void {
    const { context, queue, window, port } = this;
    for (let message; (message = queue.peek())?.body;) {
      if (this.channel.buffered > (message.shallow ? window.size : MAX_BUFFERED_BYTES)) {
        if (message.shallow) window.filled(context.now());
        return;
      }
      if (this.lastSequence >= MAX_WIRE_SEQUENCE) return port.rejoin();
      if (!this.history.makeRoom(message.size)) return port.barrier();
      const refusal = this.writeFirst(message, message.body);
      if (!refusal) continue;
      // A caller that is still waiting can decide for itself. A released one counts on us.
      if (message.released) return this.retryLater(message, refusal.cause);
      queue.fail(message, { reason: DataDeliveryErrorReason.SendRefused, ...refusal });
    }
  }

  /** Writes the message, or the Mark that must precede it. */
  private writeFirst(message: Message, body: Body): Refusal | undefined {
    const { context, numbering, queue } = this;
    const audience = body.destinations.length ? this.port.audienceOf(body.destinations) : NONE;
    const frame = numbering.next(audience);
    const framed = context.speaks;
    const isMark = framed && !!frame.tags && frameSize(frame) > MAX_BROADCAST_ENVELOPE;
    if (isMark) frame.kind = Kind.Mark;
    else if (message.idStamp) Object.assign(frame, message.idStamp);
    const { maxAge, isMaxAgeStrict } = context.config;
    const writtenAt = context.now();
    const packet: Written = {
      message: isMark ? undefined : message,
      bytes: isMark ? CARRIER : body.bytes,
      frame,
      framed,
      selfAddressed: !isMark && body.selfAddressed,
      isEncrypted: !!body.isEncrypted,
      audience,
      writtenAt,
      expiresAt: (isMaxAgeStrict ? message.createdAt : writtenAt) + maxAge,
      offset: this.channel.offset,
    };
    const refusal = this.write(packet);
    if (refusal) return refusal;

    numbering.commit(frame, audience, framed);
    this.history.add(packet);
    queue.advanced();
    if (!isMark) queue.written(message);
    this.port.written(packet);
    return undefined;
  }

  private shouldReplay({ message, expiresAt }: Written): boolean {
    if (!message) return true;
    if (this.context.now() < expiresAt) return !message.withdrawn;
    this.queue.fail(message, { reason: DataDeliveryErrorReason.Unconfirmed });
    return false;
  }

  private retryLater(message: Message | undefined, cause: unknown): void {
    const { context, port } = this;
    this.refusals += 1;
    this.retryAt = context.now() + REFUSAL_RETRY;
    context.alarm(this.retryAt);
    if (this.refusals === 1) {
      port.backlogFailed({ reason: DataDeliveryErrorReason.ReplayRefused, cause });
    } else if (this.refusals >= REFUSALS_BEFORE_REJOIN) {
      if (message?.state === MessageState.Queued && message === this.rejoinedFor) {
        this.queue.fail(message, { reason: DataDeliveryErrorReason.SendRefused, cause });
        this.refusals = 0;
      } else {
        this.rejoinedFor = message;
        port.rejoin();
      }
    }
  }

  private write({ bytes, frame, framed, selfAddressed, audience }: Written): Refusal | undefined {
    const destinations =
      selfAddressed || !audience.length ? NONE : audience.map((peer) => peer.identity);
    const packet = stamp(bytes, destinations, frame.n - this.base, framed ? frame : undefined);
    const refusal = this.channel.write(packet);
    if (!refusal) this.refusals = this.retryAt = 0;
    return refusal;
  }
}

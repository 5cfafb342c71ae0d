import type { Context } from '../Context';
import { DataDeliveryErrorReason } from '../Failure';
import { Message, MessageState } from '../Message';
import type { Prover } from '../confirm/Prover';
import { KiB } from '../limits';
import type { Roster } from '../peers/Roster';
import { Kind } from '../wire/frame';
import { CARRIER, MAX_ENVELOPE, frameSize, stamp } from '../wire/stamp';
import { type Channel, MAX_BUFFERED_BYTES, type Refusal } from './Channel';
import { REFUSAL_RETRY } from './Controls';
import type { History } from './History';
import type { Hold } from './Hold';
import type { Numbering } from './Numbering';
import type { SendQueue } from './SendQueue';
import { ShallowWindow } from './ShallowWindow';
import { stampDeadline } from './deadline';

const { ReplayRefused, SendRefused, Unconfirmed } = DataDeliveryErrorReason;

const MAX_WIRE_SEQUENCE = 0xffffffff;
const REFUSALS_BEFORE_REJOIN = 8;
/**
 * The buffer limit while a migration is possible. It is low because all that is written then will
 * be replayed.
 */
const MAX_TENTATIVE_BYTES = 16 * KiB;
const TENTATIVE_POLL = 50;
const NONE: readonly never[] = [];

/** Writes numbered packets: new ones in queue order and, always ahead of those, the replay. */
export class Transmitter {
  /** A packet's wire sequence is its number less this. */
  base = 0;

  /** The number of the next packet to replay, or 0. */
  private replayFrom = 0;

  /**
   * The range of numbers not yet counted in the `replayed` statistic, so that a second replay does
   * not count them twice.
   */
  private uncounted = { after: 0, last: 0 };

  private refusals = 0;

  private retryAt = 0;

  /**
   * The message whose refusals caused the last rejoin. If it is still queued and is refused again,
   * it fails instead.
   */
  private rejoinedFor?: Message;

  private readonly window = new ShallowWindow();

  constructor(
    private readonly context: Context,
    private readonly roster: Roster,
    private readonly channel: Channel,
    private readonly queue: SendQueue,
    private readonly hold: Hold,
    private readonly history: History,
    private readonly numbering: Numbering,
    private readonly prover: Prover,
    private readonly onWritten: (message: Message) => void,
  ) {}

  get isReplaying(): boolean {
    return this.replayFrom > 0;
  }

  /** Makes the next wire sequence `lastSequence + 1`, with nothing to replay. */
  restart(lastSequence: number): void {
    this.base = this.numbering.last - lastSequence;
    this.replayFrom = this.refusals = this.retryAt = 0;
  }

  /**
   * Starts to replay every packet of this SID that the server has not accepted. `isSecond`: this is
   * the repeat after an ICE restart.
   */
  startReplay(isSecond = false): void {
    if (!isSecond) this.uncounted = { after: 0, last: this.numbering.last };
    this.replayFrom = Math.max(1, this.base + 1);
    this.retryAt = 0;
  }

  bufferRanLow(): void {
    this.retryAt = 0;
    this.window.drained(this.context.now);
  }

  /** Returns whether the replay is done and other packets may follow. */
  replay(): boolean {
    const { context } = this;
    if (this.retryAt && !context.due(this.retryAt)) return false;
    while (this.replayFrom) {
      const n = Math.max(this.replayFrom, this.prover.settled + 1);
      const message = this.history.get(n);
      if (message && this.shouldReplay(message)) {
        if (this.isFull(MAX_BUFFERED_BYTES)) return false;
        const refusal = this.write(message);
        if (refusal) {
          this.retryLater(message, refusal.cause);
          return false;
        }
        this.prover.allowReadTime(message);
        if (message.content && n > this.uncounted.after && n <= this.uncounted.last) {
          context.counters.replayed += 1;
          this.uncounted.after = n;
        }
      }
      this.replayFrom = message ? n + 1 : 0;
    }
    return true;
  }

  writeQueue(): void {
    const { context, window, prover } = this;
    for (let message; (message = this.hold.next())?.bytes;) {
      if (this.isFull(message.isShallow ? window.size : MAX_BUFFERED_BYTES)) {
        if (message.isShallow) window.filled(context.now);
        return;
      }
      if (this.numbering.last - this.base >= MAX_WIRE_SEQUENCE)
        return context.emit({ type: 'rejoin' });
      if (!this.history.makeRoom(message.size, prover.settled)) return prover.unblock();
      const refusal = this.writeFirst(message);
      if (!refusal) continue;
      // A caller that is still waiting gets the error. One whose promise has resolved relies on us
      // to retry.
      if (message.isReleased) return this.retryLater(message, refusal.cause);
      this.queue.fail(message, { reason: SendRefused, ...refusal });
    }
  }

  private isFull(limit: number): boolean {
    const { buffered } = this.channel;
    if (!this.prover.isMigrationPossible) return buffered > limit;
    // `bufferedamountlow` does not fire at a level this low, so we poll.
    if (buffered > MAX_TENTATIVE_BYTES) this.context.alarm(this.context.now + TENTATIVE_POLL);
    return buffered > MAX_TENTATIVE_BYTES;
  }

  /**
   * Writes the message. If its tags are too large for its frame, writes a Mark that carries them
   * instead, and leaves the message queued.
   */
  private writeFirst(next: Message): Refusal | undefined {
    const { context, numbering, queue } = this;
    const { destinations } = next.content!;
    const audience = destinations.length
      ? [...new Set(destinations)].map((identity) => this.roster.get(identity))
      : NONE;
    const frame = numbering.next(audience);
    const isMark = context.canSendFrames && !!frame.tags && frameSize(frame) > MAX_ENVELOPE;
    const message = isMark ? new Message(next.origin, next.purpose) : next;
    if (isMark) {
      frame.kind = Kind.Mark;
      message.bytes = CARRIER;
      message.createdAt = next.createdAt;
    } else if (message.idStamp) {
      Object.assign(frame, message.idStamp);
    }
    message.frame = frame;
    message.isFramed = context.canSendFrames;
    message.isLinkOnly =
      !isMark &&
      !!audience.length &&
      audience.every((peer) => this.roster.linked.get(peer)?.replaces(next));
    message.audience = audience;
    message.writtenAt = context.now;
    const refusal = this.write(message);
    if (refusal) return refusal;

    numbering.commit(message);
    this.history.add(message);
    queue.advancedAt = context.now;
    if (!isMark) queue.written(message);
    this.onWritten(message);
    return undefined;
  }

  private shouldReplay(message: Message): boolean {
    if (!message.content) return true;
    if (this.context.now < this.history.expiryOf(message)) return !message.origin.isWithdrawn;
    this.queue.fail(message, { reason: Unconfirmed });
    return false;
  }

  private retryLater(message: Message, cause: unknown): void {
    const { context } = this;
    this.refusals += 1;
    context.alarm((this.retryAt = context.now + REFUSAL_RETRY));
    if (this.refusals === 1) {
      context.emit({ type: 'backlogFailed', failure: { reason: ReplayRefused, cause } });
    } else if (this.refusals >= REFUSALS_BEFORE_REJOIN) {
      if (message.state === MessageState.Queued && message === this.rejoinedFor) {
        this.queue.fail(message, { reason: SendRefused, cause });
        this.refusals = 0;
      } else {
        this.rejoinedFor = message;
        context.emit({ type: 'rejoin' });
      }
    }
  }

  private write(message: Message): Refusal | undefined {
    if (message.isLinkOnly) return undefined;
    const { bytes, frame, isFramed, selfAddressed, audience } = message;
    const destinations =
      selfAddressed || !audience.length ? NONE : audience.map((peer) => peer.identity);
    const stamped = isFramed ? stampDeadline(frame, message, this.context.now) : undefined;
    const refusal = this.channel.write(stamp(bytes!, destinations, frame.n - this.base, stamped));
    if (!refusal) this.refusals = this.retryAt = 0;
    return refusal;
  }
}

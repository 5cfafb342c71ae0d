import type { Context } from '../Context';
import type { Message } from '../Message';
import type { TransportSample } from '../events';
import { SAMPLE_INTERVAL } from '../fallback/ByteCounter';
import type { Pinger } from '../fallback/Pinger';
import { Presumption } from '../fallback/Presumption';
import type { Roster } from '../peers/Roster';
import type { Channel } from '../send/Channel';
import type { History } from '../send/History';
import type { Numbering } from '../send/Numbering';

/** How long a ping waits for more messages to cover. */
const PING_DELAY = 50;
/**
 * The least time that we wait for an Ack before we ping, and then for the ping's answer before we
 * use weaker evidence.
 */
const ANSWER_WAIT = 500;
const BARRIER_RETRY = 1000;
/**
 * The server may read our packets only as fast as its slowest receiver takes them. This is the rate
 * that we allow for, in bytes per millisecond.
 */
const SLOW_READ_RATE = 8;
const MAX_READ_WAIT = 30_000;
const FIRST_SAMPLE_AFTER = 100;
const TRANSMISSION_POLL = 10;

/**
 * Finds out what the server has read, which it never says unasked. A peer's answer proves it: an
 * Ack, or the answer to a ping. Failing that, a barrier or a healthy transport shows that it has
 * arrived, and it is presumed to have been read.
 */
export class Prover {
  /** The server has read everything up to here that is not written off. */
  accepted = 0;

  /**
   * Packets up to this number that were not accepted never will be: our SID or our permission went
   * first.
   */
  writtenOff = 0;

  /**
   * Set from a resume until its ICE restart is done. In a migration the old server node reads our
   * packets and discards them, so nothing is accepted meanwhile.
   */
  isMigrationPossible = false;

  /**
   * Set from the end of that ICE restart until the second replay is written. A late answer through
   * the old node must not mark packets as accepted, or the replay would skip them.
   */
  awaitsReplay = false;

  readonly presumption = new Presumption();

  /**
   * The part of `accepted` that an answer has proved, and since when we have waited for the next
   * proof.
   */
  private proven = 0;

  private unprovenSince = 0;

  /**
   * When even a slow server will have read all that we wrote, and the last packet from before that
   * backlog.
   */
  private readAt = 0;

  private readBefore = 0;

  /** The last packet that no Ack will cover, and when to ping for it. */
  private unacked = 0;

  private pingAt = 0;

  /**
   * The last packet whose acceptance something waits for, and the last for which that is urgent (a
   * flush, or a full history).
   */
  private awaited = 0;

  private urgent = 0;

  /** Whether the queue waits for room in the history. */
  private isBlocking = false;

  private barrier?: { n: number; offset: number; sentAt?: number };

  private sampleAt = 0;

  constructor(
    private readonly context: Context,
    private readonly roster: Roster,
    private readonly channel: Channel,
    private readonly history: History,
    private readonly numbering: Numbering,
    private readonly pinger: Pinger,
  ) {}

  /** Every packet up to this number is either accepted or written off. */
  get settled(): number {
    return Math.max(this.accepted, this.writtenOff);
  }

  /** As `settled`, less what is only presumed and may yet be unread. */
  get certain(): number {
    if (this.accepted <= this.proven || this.context.due(this.readAt)) return this.settled;
    const read = Math.min(this.accepted, this.readBefore);
    return Math.max(this.proven, read, this.writtenOff, this.history.first - 1);
  }

  /** Allows a slow server the time to read this packet. A replay needs that time again. */
  allowReadTime({ frame, size }: Message): void {
    const { now } = this.context;
    if (now >= this.readAt) this.readBefore = frame.n - 1;
    this.readAt = Math.min(now + MAX_READ_WAIT, Math.max(now, this.readAt) + size / SLOW_READ_RATE);
  }

  written(message: Message): void {
    const { context } = this;
    const { now } = context;
    const { frame, audience, isFramed } = message;
    const previous = frame.n - 1;
    this.allowReadTime(message);
    if (Math.max(this.proven, this.writtenOff) >= previous) this.unprovenSince = now;
    if (this.settled >= previous) {
      this.presumption.reset();
      this.sampleAt = Math.max(this.sampleAt, now + FIRST_SAMPLE_AFTER);
      context.alarm(this.sampleAt);
    }
    if (!isFramed || (this.roster.canAllConfirm && audience.every((peer) => peer.canConfirm)))
      return;
    if (this.unacked <= this.settled) context.alarm((this.pingAt = now + PING_DELAY));
    this.unacked = frame.n;
  }

  await(n: number, isUrgent = false): void {
    if (n <= this.settled) return;
    if (this.awaited <= this.settled) this.context.alarm();
    this.awaited = Math.max(this.awaited, n);
    if (isUrgent) this.urgent = Math.max(this.urgent, n);
  }

  /**
   * The history is full of unaccepted packets and blocks the queue, so proof is needed urgently.
   */
  unblock(): void {
    this.isBlocking = true;
    this.await(this.numbering.last, true);
  }

  /** An answer has shown that the server read everything up to `n`. */
  prove(n: number): void {
    if (n <= this.proven || this.isMigrationPossible || this.awaitsReplay) return;
    this.proven = n;
    this.unprovenSince = this.context.now;
    this.accept(n);
  }

  accept(n: number): void {
    if (n <= this.accepted || this.isMigrationPossible || this.awaitsReplay) return;
    this.accepted = n;
    this.isBlocking = false;
    this.context.alarm();
  }

  /**
   * A resume says that the server has read up to `n`. That overrides other evidence, as far back as
   * packets are still retained.
   */
  resumed(n: number): void {
    this.accepted = this.proven = Math.max(n, this.history.first - 1);
  }

  /**
   * The ICE restart after a resume is done, and the second replay begins. What the transport has
   * shown so far is about earlier copies of the packets, which the old node may have discarded.
   */
  pathChanged(): void {
    if (!this.isMigrationPossible) return;
    this.isMigrationPossible = false;
    this.awaitsReplay = true;
    this.barrier = undefined;
    this.presumption.reset();
  }

  /**
   * Gives up on the acceptance of all that was written so far. Returns the messages that were not
   * accepted.
   */
  writeOff(): Message[] {
    this.retract();
    const messages = this.history.after(this.settled);
    this.writtenOff = this.numbering.last;
    for (const message of messages) message.isWrittenOff = true;
    return messages;
  }

  opened(): void {
    this.barrier = undefined;
    this.unprovenSince = this.context.now;
    this.presumption.recover(this.context.now);
    // The first sample is taken in any case: it brings the round trip that timers start from.
    this.sample();
  }

  closed(): void {
    this.retract();
    // The path may have died before we noticed.
    this.presumption.interrupt(this.history.get(this.settled + 1)?.writtenAt ?? this.context.now);
  }

  observe({ answers }: TransportSample, isCaughtUp: boolean): void {
    const { context, channel, presumption } = this;
    const { last: n } = this.numbering;
    if (!isCaughtUp || this.settled >= n) return presumption.reset();
    const { offset, drained: drainedOffset } = channel;
    const presumed = presumption.observe({ now: context.now, answers, n, offset, drainedOffset });
    if (presumed && this.mayPresume()) this.accept(presumed);
  }

  /** `isCaughtUp`: all that was written is in the open channel or past it, so that an answer covers it. */
  tick(isCaughtUp: boolean): void {
    const { context, settled } = this;
    if (settled < this.numbering.last && context.due(this.sampleAt)) this.sample();
    if (!isCaughtUp || this.isMigrationPossible) return;
    const isAwaited = this.awaited > settled;
    const isUrgent = isAwaited && this.urgent > settled;
    const needsPing =
      (this.unacked > settled && (isUrgent || context.due(this.pingAt))) ||
      (isAwaited && context.due(this.ackDueAt));
    this.pinger.tick(needsPing, isUrgent && needsPing);
    if (this.barrier && this.barrier.n <= settled) this.barrier = undefined;
    if (isAwaited && (this.isBlocking || this.mayPresume())) this.sendBarrier();
  }

  /**
   * Takes back presumed acceptance of packets that a slow server may not have read, since it
   * discards them when our SID ends.
   */
  private retract(): void {
    this.accepted = Math.min(this.accepted, this.certain);
  }

  /**
   * When an Ack is overdue. The wait is doubled, since the peer may be as far from the server as we
   * are.
   */
  private get ackDueAt(): number {
    return this.unprovenSince + 2 * this.context.answerTimeout(ANSWER_WAIT / 2);
  }

  /** Whether a peer's answer would have come by now, even through a slow server. */
  private mayPresume(): boolean {
    const { context, unprovenSince } = this;
    if (!this.pinger.canAsk) return true;
    const readAt = Math.min(this.readAt, unprovenSince + MAX_READ_WAIT);
    return context.due(Math.max(readAt, this.ackDueAt + context.answerTimeout(ANSWER_WAIT)));
  }

  private sendBarrier(): void {
    const { context, channel } = this;
    const barrier = (this.barrier ??= { n: this.numbering.last, offset: channel.offset });
    const wait = context.answerTimeout(BARRIER_RETRY);
    if (barrier.sentAt !== undefined && !context.due(barrier.sentAt + wait)) return;
    // A barrier covers only what has been transmitted.
    if (channel.drained < barrier.offset) return context.alarm(context.now + TRANSMISSION_POLL);
    barrier.sentAt = context.now;
    context.alarm(context.now + wait);
    context.emit({ type: 'barrier', n: barrier.n });
  }

  private sample(): void {
    this.context.emit({ type: 'sample' });
    this.context.alarm((this.sampleAt = this.context.now + SAMPLE_INTERVAL));
  }
}

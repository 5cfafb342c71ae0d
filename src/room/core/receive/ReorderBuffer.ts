import type { Context } from '../Context';
import { Fifo } from '../Fifo';
import type { Arrival } from '../events';
import { MAX_HELD_BYTES, MAX_HELD_BYTES_PER_SENDER, PACKET_OVERHEAD } from '../limits';
import type { Peer } from '../peers/Peer';
import type { Controls } from '../send/Controls';
import { type Frame, Kind, predecessor } from '../wire/frame';
import type { AckTracker } from './AckTracker';

/**
 * The least time without progress before an Ask is repeated. It doubles with each retry, up to 16
 * times as long.
 */
const ASK_RETRY = 250;
const MAX_ASK_BACKOFF = 16;
/** At least this long without progress before a hole is a gap. */
const MIN_REPAIR_WAIT = 3000;
/** An RPC request that was delayed this long may have been cancelled by its caller since. */
const STALE_AFTER = 1000;

/** Why a range of numbers is skipped. */
const enum Skip {
  /** The packets were addressed to others. */
  Foreign,
  /**
   * The packets are a gap once we are anchored. Before that they may be from before we joined, so
   * the app gets no gap. Our Acks list them as holes in both cases.
   */
  GapIfAnchored,
  Gap,
}

interface Ask {
  /**
   * Our `have` when the Ask was sent, and where the batch that answers it ends (0 until the
   * Answer).
   */
  readonly have: number;
  batchEnd: number;
  readonly backoff: number;
  /** When it was sent or the repair last advanced. */
  quietSince: number;
}

/** Puts one fork's packets in order, asks for what is missing, and reports what stays missing. */
export class ReorderBuffer {
  /** Everything up to here was passed on, not meant for us, or given up on. */
  private have = 0;

  /** The last number known to be missing. */
  private missing = 0;

  /**
   * Whether we have passed on a packet, or were told the first number that we are entitled to. Until
   * then, a hole may be from before we joined.
   */
  private isAnchored = false;

  /** Whether the sender has shown where its numbers end, since its last message and our last reconnect. */
  private isEndKnown = true;

  private key = 0;

  /** Packets past a hole, in ascending order. */
  private readonly held = new Fifo<Arrival>();

  private heldBytes = 0;

  private ask?: Ask;

  /**
   * The last repair batch that a Tip has followed, so that whatever is missing from it was dropped.
   */
  private round = 0;

  private advancedAt = 0;

  /** When we last heard the sender, and when we last heard it after a silence. */
  private heardAt = -Infinity;

  private silenceEndedAt = 0;

  constructor(
    private readonly context: Context,
    private readonly controls: Controls,
    private readonly peer: Peer,
    readonly epoch: number,
    readonly ackTracker: AckTracker,
    /** The memory that all the reorder buffers hold. */
    private readonly shared: { bytes: number },
  ) {}

  get isBusy(): boolean {
    return !!this.ask || this.ackTracker.ackAt < Infinity;
  }

  receive(packet: Arrival, frame: Frame): void {
    const { have } = this;
    const { now } = this.context;
    if (!this.ask && now > this.heardAt + STALE_AFTER) this.silenceEndedAt = now;
    this.heardAt = now;
    if (frame.kind <= Kind.Mark) this.receiveNumbered(packet, frame);
    else this.receiveTip(frame);
    this.proceed(this.have > have);
  }

  /** Asks again at once, because the sender has just reconnected. */
  retry(): void {
    if (this.ask) this.sendAsk(1);
  }

  /** As `retry()`, and the time that we spent offline is not held against the sender. */
  reconnected(): void {
    if (this.peer.epoch === this.epoch && this.have > 0) this.isEndKnown = false;
    this.ask = undefined;
    this.proceed(false);
  }

  /** Stops waiting: reports the holes and delivers what lies between them. */
  giveUp(): void {
    // If a tip is all that we have had, the missing numbers may be from before we joined, so they
    // are no gap.
    const isGap = this.isAnchored || this.held.length > 0;
    // If we can send Asks, keep our position, so that the sender can still repair them if it comes
    // back.
    if (!isGap && this.context.canSendFrames) this.missing = this.have;
    // Loops because a stale RPC request among the held packets makes a new hole.
    while (this.have < this.missing) this.skip(this.missing, isGap ? Skip.Gap : Skip.GapIfAnchored);
    this.isAnchored ||= this.have > 0;
    this.ask = undefined;
  }

  /** The sender is gone. Unless it said where its numbers end, its last messages may have gone with it. */
  end(): void {
    const { identity, hasLostPermission } = this.peer;
    const endsInHole = this.missing > Math.max(this.have, this.lastHeld);
    this.giveUp();
    if (!this.isEndKnown && !hasLostPermission && !endsInHole)
      this.context.emit({ type: 'gap', identity });
    this.isEndKnown = true;
  }

  tick(): void {
    const { ask, context, ackTracker } = this;
    if (context.due(ackTracker.ackAt)) ackTracker.send();
    if (!ask) return;
    const patience = 2 * context.answerTimeout(0, this.peer);
    if (context.due(this.advancedAt + Math.max(MIN_REPAIR_WAIT, patience, context.config.maxAge))) {
      this.giveUp();
      this.proceed(false);
    } else if (context.due(this.retryAt(ask))) {
      this.sendAsk(Math.min(MAX_ASK_BACKOFF, 2 * ask.backoff));
    }
  }

  private get lastHeld(): number {
    return this.held.at(this.held.length - 1)?.frame!.n ?? 0;
  }

  private receiveNumbered(packet: Arrival, frame: Frame): void {
    if (frame.n <= this.have) {
      if (frame.kind === Kind.Data) this.context.counters.duplicatesDropped += 1;
      return;
    }
    // A repair says nothing new about where the numbers end.
    this.isEndKnown &&= !!frame.to;
    const previous = this.previous(frame);
    if (!this.context.canSendFrames)
      this.skip(previous, Skip.GapIfAnchored, frame.n - (frame.run ?? 0));
    const { lastHeld } = this;
    const size = packet.size + PACKET_OVERHEAD;
    if (previous <= this.have) {
      this.deliver(packet, frame);
      this.deliverHeld();
    } else if (
      frame.n > lastHeld &&
      this.heldBytes + size <= MAX_HELD_BYTES_PER_SENDER &&
      this.shared.bytes + size <= MAX_HELD_BYTES
    ) {
      if (!lastHeld) this.context.host.log('hold', { from: this.peer.identity, behind: previous });
      this.held.push(packet);
      this.countHeld(size);
      if (previous > lastHeld) this.missing = Math.max(this.missing, previous);
    } else {
      // The packet is out of order or does not fit. Drop it and ask for it later: the sender
      // retains it.
      this.missing = Math.max(this.missing, frame.n);
    }
  }

  private receiveTip(frame: Frame): void {
    const { kind, n, to, key, from, round, lost = 0, run = 0, until = 0 } = frame;
    if (key) {
      this.key = key;
      this.deliverHeld();
      const next = this.held.at(0)?.frame;
      if (next) this.missing = Math.max(this.missing, this.previous(next));
    }
    if (from) {
      this.skip(from - 1, Skip.GapIfAnchored);
      this.isAnchored = true;
    }
    if (kind === Kind.Answer) {
      this.skip(lost, Skip.Gap, lost - run);
      this.skip(n, Skip.Foreign);
      if (this.ask) Object.assign(this.ask, { batchEnd: until, quietSince: this.context.now });
    } else if (round) {
      this.round = round;
      if (this.have < until) this.retry();
    } else {
      this.isEndKnown = true;
      if (n > this.lastHeld) this.missing = Math.max(this.missing, n);
      if (kind === Kind.Probe) this.ackTracker.probe(n, !!to);
    }
  }

  /**
   * Sends the Ask and schedules the Ack that are due, after `have` or `missing` may have changed.
   */
  private proceed(hasAdvanced: boolean): void {
    const { context } = this;
    if (this.have < this.missing && !context.canSendFrames) this.giveUp();
    const { ask, have } = this;
    if (have >= this.missing) {
      this.ask = undefined;
    } else if (!ask || (ask.batchEnd > ask.have && have >= ask.batchEnd)) {
      this.advancedAt = context.now;
      this.sendAsk(1);
    } else if (hasAdvanced) {
      this.advancedAt = ask.quietSince = context.now;
    }
    this.ackTracker.advance(have);
  }

  private sendAsk(backoff: number): void {
    const { context, peer, have, missing, round, key } = this;
    this.ask = { have, batchEnd: 0, backoff, quietSince: context.now };
    context.alarm(this.retryAt(this.ask));
    if (peer.epoch !== this.epoch) return;
    context.host.log('ask', { from: peer.identity, after: have, until: missing });
    peer.startRoundTrip(context.now);
    this.controls.add(peer, { kind: Kind.Ask, n: have, until: missing, round, key });
  }

  private retryAt({ quietSince, backoff }: Ask): number {
    const wait = this.context.answerTimeout(ASK_RETRY, this.peer);
    return quietSince + Math.min(wait * backoff, Math.max(2 * wait, ASK_RETRY * MAX_ASK_BACKOFF));
  }

  private previous(frame: Frame): number {
    // Without our key we cannot read the tags, so assume that `n - 1` was for us. If we lack it, we
    // ask, and the Answer brings the key.
    return frame.tags && !this.key && this.context.canSendFrames
      ? frame.n - 1
      : predecessor(frame, this.key);
  }

  /**
   * Advances `have` to `n`, delivering held packets on the way. Every number from `runStart` on was
   * a message for us, which lets a gap be counted.
   */
  private skip(n: number, meaning: Skip, runStart = n): void {
    while (this.have < n) {
      const next = this.held.at(0)?.frame;
      const endsAtHeld = next && next.n <= n;
      const end = endsAtHeld ? this.previous(next) : n;
      if (meaning !== Skip.Foreign) this.ackTracker.lose(this.have, end);
      const isGap = meaning === Skip.Gap || (meaning === Skip.GapIfAnchored && this.isAnchored);
      if (isGap && end > this.have) {
        const start = endsAtHeld ? next.n - (next.run ?? 0) : runStart;
        const isGuessed = next?.tags && !this.key;
        const isCounted = this.isAnchored && !isGuessed && Math.min(start, end) <= this.have + 1;
        const count = isCounted ? end - this.have : undefined;
        this.context.emit({ type: 'gap', identity: this.peer.identity, count });
      }
      this.have = Math.max(this.have, end);
      this.deliverHeld();
    }
  }

  private deliverHeld(): void {
    for (let next; (next = this.held.at(0)) && this.previous(next.frame!) <= this.have;) {
      this.held.shift();
      this.countHeld(-next.size - PACKET_OVERHEAD);
      if (next.frame!.n > this.have) this.deliver(next, next.frame!, true);
    }
  }

  private deliver(packet: Arrival, frame: Frame, wasHeld = false): void {
    const { kind, n } = frame;
    this.isAnchored = true;
    // Treat a stale RPC request as missing. The repair brings it again if its caller still waits,
    // and a Mark if not.
    if (frame.at && this.context.canSendFrames && this.isStale(frame.at, wasHeld, frame.deadline)) {
      if (wasHeld && n > this.missing) this.askForHeldRequests();
      this.missing = Math.max(this.missing, n);
      return;
    }
    this.have = n;
    if (kind !== Kind.Data) return;
    this.ackTracker.delivered(n, packet);
    this.context.emit({ type: 'deliver', packet, isNumbered: true });
  }

  /**
   * Requests held behind a stale one are probably stale too, so one Ask covers them all, to save a
   * round trip for each.
   */
  private askForHeldRequests(): void {
    this.ask = undefined;
    for (let i = 0, next; (next = this.held.at(i)?.frame); i++) if (next.at) this.missing = next.n;
  }

  /**
   * Whether an RPC request was delayed or is past its deadline, or its times do not fit our clock.
   */
  private isStale(at: number, wasHeld: boolean, deadline = 0): boolean {
    const { context } = this;
    if (wasHeld && at + STALE_AFTER < context.now) return true;
    const slack = context.answerTimeout(STALE_AFTER, this.peer);
    return deadline <= context.now || at + slack < this.silenceEndedAt || at > context.now + slack;
  }

  private countHeld(size: number): void {
    this.heldBytes += size;
    this.shared.bytes += size;
  }
}

import type { Context } from '../Context';
import { Fifo } from '../Fifo';
import type { Arrival } from '../events';
import { MAX_HELD_BYTES, MAX_HELD_BYTES_PER_SENDER, PACKET_OVERHEAD } from '../limits';
import type { Peer } from '../peers/Peer';
import type { Controls } from '../send/Controls';
import { type Frame, Kind, predecessor } from '../wire/frame';
import type { Receipts } from './Receipts';

/** At least this long without progress before an Ask is repeated. It doubles, up to 16 times. */
const ASK_RETRY = 250;
const MAX_ASK_BACKOFF = 16;
/** At least this long without progress before a hole is a gap. */
const MIN_REPAIR_WAIT = 3000;
/** A request that was held up for at least this long may have been given up since. */
const STALE_AFTER = 1000;

/** What it means that some numbers are passed over. */
const enum Skip {
  /** They were for others. */
  Foreign,
  /** They may be from before our time, so nobody is told. Nor do we vouch for them. */
  History,
  Gap,
}

interface Ask {
  /** Where we stood when it was sent, and where the batch that answers it ends. */
  readonly have: number;
  batchEnd: number;
  readonly backoff: number;
  /** When it was sent or the repair last advanced. */
  quietSince: number;
}

/** Puts one fork's packets in order, asks for what is missing, and reports what stays missing. */
export class Inbox {
  /** Everything up to here was passed on, not meant for us, or given up on. */
  private have = 0;

  /** The last number known to be missing. */
  private missing = 0;

  /** Whether we know where our part of the numbers starts. Until then, a hole may be history. */
  private isAnchored = false;

  /** Whether the sender has shown where its numbers end, since its last message and our last reconnect. */
  private isTipped = true;

  private key = 0;

  /** Packets past a hole, in ascending order. */
  private readonly held = new Fifo<Arrival>();

  private heldBytes = 0;

  private ask?: Ask;

  /** The last batch that is known to be past, whatever of it arrived. */
  private round = 0;

  private advancedAt = 0;

  /** When we last heard the sender, and when a silence of its last ended. */
  private heardAt = -Infinity;

  private wokeAt = 0;

  constructor(
    private readonly context: Context,
    private readonly controls: Controls,
    private readonly peer: Peer,
    readonly epoch: number,
    readonly receipts: Receipts,
    /** The memory that all the inboxes hold. */
    private readonly shared: { bytes: number },
  ) {}

  get isBusy(): boolean {
    return !!this.ask || this.receipts.ackAt < Infinity;
  }

  receive(packet: Arrival, frame: Frame): void {
    const { have } = this;
    const { now } = this.context;
    if (!this.ask && now > this.heardAt + STALE_AFTER) this.wokeAt = now;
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
    if (this.peer.epoch === this.epoch && this.have > 0) this.isTipped = false;
    this.ask = undefined;
    this.proceed(false);
  }

  /** Stops waiting: reports the holes and delivers what lies between them. */
  giveUp(): void {
    // With nothing but a tip to go by, a newcomer has no reason to think it missed anything.
    const isGap = this.isAnchored || this.held.length > 0;
    // If it can ask, it stays where it is, in case the sender comes back.
    if (!isGap && this.context.canSendFrames) this.missing = this.have;
    // A stale request among the held packets makes a new hole.
    while (this.have < this.missing) this.skip(this.missing, isGap ? Skip.Gap : Skip.History);
    this.isAnchored ||= this.have > 0;
    this.ask = undefined;
  }

  /** The sender is gone. Unless it said where its numbers end, its last messages may have gone with it. */
  end(): void {
    const { identity, cannotPublish } = this.peer;
    const endsInHole = this.missing > Math.max(this.have, this.lastHeld);
    this.giveUp();
    if (!this.isTipped && !cannotPublish && !endsInHole)
      this.context.emit({ type: 'gap', identity });
    this.isTipped = true;
  }

  tick(): void {
    const { ask, context, receipts } = this;
    if (context.due(receipts.ackAt)) receipts.send();
    if (!ask) return;
    const patience = 2 * context.patience(0, this.peer);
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

  private get unlessHistory(): Skip {
    return this.isAnchored ? Skip.Gap : Skip.History;
  }

  private receiveNumbered(packet: Arrival, frame: Frame): void {
    if (frame.n <= this.have) {
      if (frame.kind === Kind.Data) this.context.counters.duplicatesDropped += 1;
      return;
    }
    // A repair says nothing new about where the numbers end.
    this.isTipped &&= !!frame.to;
    const previous = this.previous(frame);
    if (!this.context.canSendFrames)
      this.skip(previous, this.unlessHistory, frame.n - (frame.run ?? 0));
    const { lastHeld } = this;
    const size = packet.size + PACKET_OVERHEAD;
    if (previous <= this.have) {
      this.isAnchored = true;
      this.pass(packet, frame);
      this.passHeld();
    } else if (
      frame.n > lastHeld &&
      this.heldBytes + size <= MAX_HELD_BYTES_PER_SENDER &&
      this.shared.bytes + size <= MAX_HELD_BYTES
    ) {
      if (!lastHeld) this.context.host.log('hold', { from: this.peer.identity, behind: previous });
      this.held.push(packet);
      this.count(size);
      if (previous > lastHeld) this.missing = Math.max(this.missing, previous);
    } else {
      // The sender still has it.
      this.missing = Math.max(this.missing, frame.n);
    }
  }

  private receiveTip(frame: Frame): void {
    const { kind, n, to, key, from, round, lost = 0, run = 0, until = 0 } = frame;
    if (key) {
      this.key = key;
      this.passHeld();
      const next = this.held.at(0)?.frame;
      if (next) this.missing = Math.max(this.missing, this.previous(next));
    }
    if (from) {
      this.skip(from - 1, this.unlessHistory);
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
      this.isTipped = true;
      if (n > this.lastHeld) this.missing = Math.max(this.missing, n);
      if (kind === Kind.Probe) this.receipts.probe(n, !!to);
    }
  }

  /** Says what is due, now that we have all up to `have` and lack something up to `missing`. */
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
    this.receipts.advance(have);
  }

  private sendAsk(backoff: number): void {
    const { context, peer, have, missing, round, key } = this;
    this.ask = { have, batchEnd: 0, backoff, quietSince: context.now };
    context.alarm(this.retryAt(this.ask));
    if (peer.epoch !== this.epoch) return;
    context.host.log('ask', { from: peer.identity, after: have, until: missing });
    peer.asked(context.now);
    this.controls.add(peer, { kind: Kind.Ask, n: have, until: missing, round, key });
  }

  private retryAt({ quietSince, backoff }: Ask): number {
    const wait = this.context.patience(ASK_RETRY, this.peer);
    return quietSince + Math.min(wait * backoff, Math.max(2 * wait, ASK_RETRY * MAX_ASK_BACKOFF));
  }

  private previous(frame: Frame): number {
    // Without our key any tag may be ours, and the Answer to an Ask brings the key.
    return frame.tags && !this.key && this.context.canSendFrames
      ? frame.n - 1
      : predecessor(frame, this.key);
  }

  /** Moves on to `n`. Every number from `runStart` on was a message for us. */
  private skip(n: number, meaning: Skip, runStart = n): void {
    while (this.have < n) {
      const next = this.held.at(0)?.frame;
      const endsAtHeld = next && next.n <= n;
      const end = endsAtHeld ? this.previous(next) : n;
      if (meaning !== Skip.Foreign) this.receipts.lose(this.have, end);
      if (meaning === Skip.Gap && end > this.have) {
        const start = endsAtHeld ? next.n - (next.run ?? 0) : runStart;
        const isGuessed = next?.tags && !this.key;
        const isCounted = this.isAnchored && !isGuessed && Math.min(start, end) <= this.have + 1;
        const count = isCounted ? end - this.have : undefined;
        this.context.emit({ type: 'gap', identity: this.peer.identity, count });
      }
      this.have = Math.max(this.have, end);
      this.passHeld();
    }
  }

  private passHeld(): void {
    for (let next; (next = this.held.at(0)) && this.previous(next.frame!) <= this.have;) {
      this.held.shift();
      this.count(-next.size - PACKET_OVERHEAD);
      if (next.frame!.n > this.have) this.pass(next, next.frame!, true);
    }
  }

  private pass(packet: Arrival, frame: Frame, wasHeld = false): void {
    const { kind, n } = frame;
    // The repair brings it again if its caller still waits, and a Mark if not.
    if (frame.at && this.context.canSendFrames && this.isStale(frame.at, wasHeld, frame.deadline)) {
      if (wasHeld && n > this.missing) this.askForHeldRequests();
      this.missing = Math.max(this.missing, n);
      return;
    }
    this.have = n;
    if (kind !== Kind.Data) return;
    this.receipts.delivered(n, packet);
    this.context.emit({ type: 'deliver', packet, isNumbered: true });
  }

  /** Those behind a stale one are likely stale too, and must not cost a round trip each. */
  private askForHeldRequests(): void {
    this.ask = undefined;
    for (let i = 0, next; (next = this.held.at(i)?.frame); i++) if (next.at) this.missing = next.n;
  }

  /** Whether a request was stuck on its way, or its times do not fit our clock. */
  private isStale(at: number, wasHeld: boolean, deadline = 0): boolean {
    const { context } = this;
    if (wasHeld && at + STALE_AFTER < context.now) return true;
    const slack = context.patience(STALE_AFTER, this.peer);
    return deadline <= context.now || at + slack < this.wokeAt || at > context.now + slack;
  }

  private count(size: number): void {
    this.heldBytes += size;
    this.shared.bytes += size;
  }
}

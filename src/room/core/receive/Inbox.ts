import type { Context } from '../Context';
import { Fifo } from '../Fifo';
import { MAX_HELD_BYTES, MAX_HELD_BYTES_PER_SENDER, PACKET_OVERHEAD } from '../limits';
import type { Peer } from '../peers/Peer';
import type { Replies } from '../repair/Replies';
import { type Frame, Kind, predecessor } from '../wire/frame';
import type { Arrival, Recipient } from './Arrival';

/** Memory that all the inboxes of a room share. */
export interface HeldBytes {
  total: number;
}

/** What it means that some numbers are passed over. */
const enum Skip {
  /** They were for others. */
  Foreign,
  /** They may be from before our time, so nobody is told. Nor do we vouch for them. */
  History,
  Gap,
}

/** Puts one fork's packets in order, has what is missing asked for, and reports what stays missing. */
export class Inbox<P extends Arrival> {
  /** Everything up to here was delivered, not meant for us, or given up on. */
  private have = 0;

  /** The last number known to be missing. */
  private missing = 0;

  /** Whether we know where our part of the numbers starts. Until then, a hole may be history. */
  private anchored = false;

  /** Whether we were offline and the sender has not shown since where its numbers end. */
  private unsure = false;

  private key = 0;

  /** Packets past a hole, in ascending order. */
  private readonly held = new Fifo<P>();

  private heldBytes = 0;

  constructor(
    private readonly context: Context,
    private readonly peer: Peer,
    readonly epoch: number,
    private readonly replies: Replies,
    private readonly recipient: Recipient<P>,
    private readonly shared: HeldBytes,
  ) {}

  get isWaiting(): boolean {
    return this.replies.isAsking;
  }

  receive(packet: P, frame: Frame): void {
    this.unsure = false;
    if (frame.kind <= Kind.Mark) this.receiveNumbered(packet, frame);
    else this.receiveTip(frame);
    this.proceed();
  }

  /** Asks again at once, because the sender has just reconnected. */
  retry(): void {
    this.replies.askAgain();
  }

  /** As `retry()`, and the time that we spent offline is not held against the sender. */
  reconnected(): void {
    this.unsure = this.peer.epoch === this.epoch && this.have > 0;
    this.replies.stopAsking();
    this.proceed();
  }

  /** Stops waiting: reports the holes and delivers what lies between them. */
  giveUp(): void {
    // With nothing but a tip to go by, a newcomer has no reason to think it missed anything.
    const isGap = this.anchored || this.held.length > 0;
    // If it can ask, it stays where it is, in case the sender comes back.
    if (!isGap && this.context.speaks) this.missing = this.have;
    this.skip(this.missing, isGap ? Skip.Gap : Skip.History);
    this.anchored ||= this.have > 0;
    this.replies.stopAsking();
  }

  /** The sender is gone. If it went while we were away, its last messages went with it. */
  end(): void {
    if (this.unsure && this.have >= this.missing) this.recipient.gap(this.peer.identity, undefined);
    this.unsure = false;
    this.giveUp();
  }

  /** Returns a way to take back our word for the last packet so far, and so for any stream that spans it. */
  disowner(): () => void {
    const { have } = this;
    return () => this.replies.lose(Math.max(0, have - 1), have);
  }

  tick(): void {
    if (this.replies.isInVain()) {
      this.giveUp();
      this.proceed();
    }
  }

  private get lastHeld(): number {
    return this.held.at(this.held.length - 1)?.frame!.n ?? 0;
  }

  private get unlessHistory(): Skip {
    return this.anchored ? Skip.Gap : Skip.History;
  }

  private receiveNumbered(packet: P, frame: Frame): void {
    if (frame.n <= this.have) {
      if (frame.kind === Kind.Data) this.context.counters.duplicatesDropped += 1;
      return;
    }
    const previous = this.previous(frame);
    if (!this.context.speaks) this.skip(previous, this.unlessHistory, frame.n - (frame.run ?? 0));
    if (previous <= this.have) {
      this.anchored = true;
      this.deliver(packet, frame);
      this.deliverHeld();
      return;
    }
    const { lastHeld } = this;
    const size = packet.size + PACKET_OVERHEAD;
    if (
      frame.n > lastHeld &&
      this.heldBytes + size <= MAX_HELD_BYTES_PER_SENDER &&
      this.shared.total + size <= MAX_HELD_BYTES
    ) {
      if (!lastHeld) this.context.log('hold', { from: this.peer.identity, behind: previous });
      this.held.push(packet);
      this.count(size);
      if (previous > lastHeld) this.missing = Math.max(this.missing, previous);
    } else {
      // The sender still has it.
      this.missing = Math.max(this.missing, frame.n);
    }
  }

  private receiveTip(frame: Frame): void {
    const { kind, n, key, from, lost = 0, run = 0 } = frame;
    if (key) {
      this.key = key;
      this.deliverHeld();
      const next = this.held.at(0)?.frame;
      if (next) this.missing = Math.max(this.missing, this.previous(next));
    }
    if (from) {
      this.skip(from - 1, this.unlessHistory);
      this.anchored = true;
    }
    if (kind === Kind.Answer) {
      this.skip(lost, Skip.Gap, lost - run);
      this.skip(n, Skip.Foreign);
    } else if (n > this.lastHeld) {
      this.missing = Math.max(this.missing, n);
    }
    this.replies.hear(frame);
  }

  private proceed(): void {
    if (this.have < this.missing && !this.context.speaks) this.giveUp();
    this.replies.update(this.have, this.missing);
  }

  private previous(frame: Frame): number {
    // Without our key any tag may be ours, and the Answer to an Ask brings the key.
    return frame.tags && !this.key && this.context.speaks
      ? frame.n - 1
      : predecessor(frame, this.key);
  }

  /** Moves on to `n`. Every number from `runStart` on was a message for us. */
  private skip(n: number, meaning: Skip, runStart = n): void {
    while (this.have < n) {
      const next = this.held.at(0)?.frame;
      const endsAtHeld = next && next.n <= n;
      const end = endsAtHeld ? this.previous(next) : n;
      if (meaning !== Skip.Foreign) this.replies.lose(this.have, end);
      if (meaning === Skip.Gap && end > this.have) {
        const start = endsAtHeld ? next.n - (next.run ?? 0) : runStart;
        const isCounted = this.anchored && Math.min(start, end) <= this.have + 1;
        this.recipient.gap(this.peer.identity, isCounted ? end - this.have : undefined);
      }
      this.have = Math.max(this.have, end);
      this.deliverHeld();
    }
  }

  private deliverHeld(): void {
    for (let next; (next = this.held.at(0)) && this.previous(next.frame!) <= this.have;) {
      this.held.shift();
      this.count(-next.size - PACKET_OVERHEAD);
      if (next.frame!.n > this.have) this.deliver(next, next.frame!);
    }
  }

  private deliver(packet: P, { kind, n }: Frame): void {
    this.have = n;
    if (kind !== Kind.Data) return;
    this.recipient.deliver(packet, packet.isEncrypted ? this.replies.decrypting(n) : undefined);
  }

  private count(size: number): void {
    this.heldBytes += size;
    this.shared.total += size;
  }
}

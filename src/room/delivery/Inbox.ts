import { Fifo } from './Fifo';
import type { Peer } from './Peer';
import { type Frame, Kind, predecessor } from './frame';
import {
  ASK_RETRY,
  MAX_ASK_RETRY,
  MAX_HELD_BYTES,
  MAX_HELD_BYTES_PER_SENDER,
  MIN_REPAIR_WAIT,
  PACKET_OVERHEAD,
} from './limits';
import type { Context, Message } from './types';

interface Held<P> {
  frame: Frame;
  packet: P;
  size: number;
}

/** Memory that all the inboxes of a room share. */
export interface HeldBytes {
  total: number;
}

/** Puts one fork's stream in order, asks for what is missing, and reports what stays missing. */
export class Inbox<P> {
  /** Everything up to here was delivered, not meant for us, or given up on. */
  private have = 0;

  /** The last number known to be missing. */
  private missing = 0;

  /** The last number given up on. */
  private lost = 0;

  /** Whether we know where our part of the stream starts. Until then, a hole may be history. */
  private anchored = false;

  /** Whether we were offline and the sender has not shown since where its stream ends. */
  private unsure = false;

  private key = 0;

  /** The number to confirm once we have it, or 0. */
  private toConfirm = 0;

  /** Packets past a hole, in ascending order. */
  private readonly held = new Fifo<Held<P>>();

  private heldBytes = 0;

  /** Set while an Ask is out. */
  private ask?: { have: number; batchEnd: number; retryAt: number; wait: number; giveUpAt: number };

  constructor(
    private readonly context: Context<Message, P>,
    private readonly peer: Peer,
    readonly stream: number,
    private readonly shared: HeldBytes,
  ) {}

  get isWaiting(): boolean {
    return !!this.ask;
  }

  receive(frame: Frame, packet: P, size: number): void {
    const had = this.have;
    this.unsure = false;
    if (frame.kind <= Kind.Mark) this.receiveNumbered(frame, packet, size + PACKET_OVERHEAD);
    else this.receiveTip(frame);
    this.proceed(this.have > had);
  }

  /** Asks again at once, because one side has just reconnected. */
  retry(): void {
    if (this.ask) this.sendAsk(ASK_RETRY, this.ask.giveUpAt);
  }

  /** As `retry()`, and the time that we spent offline is not held against the sender. */
  reconnected(isSenderKnown: boolean): void {
    this.unsure = isSenderKnown && this.have > 0;
    this.ask = undefined;
    this.proceed(false);
  }

  /** Stops waiting: reports the holes and delivers what lies between them. */
  giveUp(): void {
    // With nothing but a tip to go by, a newcomer has no reason to think it missed anything.
    const isGap = this.anchored || this.held.length > 0;
    // If it can ask, it stays where it is, in case the sender comes back.
    if (!isGap && this.context.speaks) this.missing = this.have;
    this.skip(this.missing, isGap);
    this.anchored ||= this.have > 0;
    this.ask = undefined;
  }

  /** The sender is gone. If it went while we were away, its last messages went with it. */
  end(): void {
    if (this.unsure && this.have >= this.missing)
      this.context.host.gap(this.peer.identity, undefined);
    this.unsure = false;
    this.giveUp();
  }

  tick(): void {
    const { ask, context } = this;
    if (!ask) return;
    if (context.due(ask.giveUpAt)) {
      this.giveUp();
      this.proceed(false);
    } else if (context.due(ask.retryAt)) {
      this.sendAsk(Math.min(MAX_ASK_RETRY, ask.wait * 2), ask.giveUpAt);
    }
  }

  private receiveNumbered(frame: Frame, packet: P, size: number): void {
    const { held } = this;
    if (frame.n <= this.have) {
      if (frame.kind === Kind.Data) this.context.stats.duplicatesDropped += 1;
      return;
    }
    const previous = this.previous(frame);
    if (!this.context.speaks) this.skip(previous, this.anchored, frame.n - (frame.run ?? 0));
    if (previous <= this.have) {
      this.anchored = true;
      this.deliver(frame, packet);
      this.deliverHeld();
      return;
    }
    const lastHeld = held.at(held.length - 1)?.frame.n ?? 0;
    if (
      frame.n > lastHeld &&
      this.heldBytes + size <= MAX_HELD_BYTES_PER_SENDER &&
      this.shared.total + size <= MAX_HELD_BYTES
    ) {
      held.push({ frame, packet, size });
      this.count(size);
      if (previous > lastHeld) this.missing = Math.max(this.missing, previous);
    } else {
      // The sender still has it.
      this.missing = Math.max(this.missing, frame.n);
    }
  }

  private receiveTip({ kind, n, key, from, lost = 0, run = 0, until = 0 }: Frame): void {
    if (key) {
      this.key = key;
      this.deliverHeld();
    }
    if (from) {
      this.skip(from - 1, this.anchored);
      this.anchored = true;
    }
    if (kind === Kind.Answer) {
      this.skip(lost, true, lost - run);
      this.skip(n, false);
      if (this.ask) this.ask.batchEnd = until;
    } else {
      this.missing = Math.max(this.missing, n);
      if (kind === Kind.Probe) this.toConfirm = n;
    }
  }

  private proceed(progressed: boolean): void {
    const { ask, context } = this;
    if (this.have >= this.missing) {
      this.ask = undefined;
    } else if (!context.speaks) {
      this.giveUp();
    } else if (!ask || (ask.batchEnd > ask.have && this.have >= ask.batchEnd)) {
      this.sendAsk(ASK_RETRY, this.deadline());
    } else if (progressed) {
      ask.retryAt = context.now() + ask.wait;
      ask.giveUpAt = this.deadline();
    }
    if (this.toConfirm && this.have >= this.toConfirm) {
      this.toConfirm = 0;
      this.report(Kind.Ack);
    }
  }

  private sendAsk(wait: number, giveUpAt: number): void {
    const retryAt = this.context.now() + wait;
    this.ask = { have: this.have, batchEnd: 0, retryAt, wait, giveUpAt };
    this.context.alarm(Math.min(retryAt, giveUpAt));
    this.report(Kind.Ask, this.missing);
  }

  private report(kind: Kind, until?: number): void {
    const { context, have, lost } = this;
    context.control(this.peer, { kind, n: have, until, lost });
  }

  private deadline(): number {
    return this.context.now() + Math.max(MIN_REPAIR_WAIT, this.context.config.maxAge);
  }

  private previous(frame: Frame): number {
    // Without our key any tag may be ours, and the Answer to an Ask brings the key.
    return frame.tags && !this.key && this.context.speaks
      ? frame.n - 1
      : predecessor(frame, this.key);
  }

  /** Moves on to `n`. Every number from `runStart` on was a message for us. */
  private skip(n: number, isGap: boolean, runStart = n): void {
    while (this.have < n) {
      const next = this.held.at(0)?.frame;
      const endsAtHeld = next && next.n <= n;
      const end = endsAtHeld ? this.previous(next) : n;
      if (isGap && end > this.have) {
        const start = endsAtHeld ? next.n - (next.run ?? 0) : runStart;
        const isCounted = this.anchored && Math.min(start, end) <= this.have + 1;
        this.lost = end;
        this.context.host.gap(this.peer.identity, isCounted ? end - this.have : undefined);
      }
      this.have = Math.max(this.have, end);
      this.deliverHeld();
    }
  }

  private deliverHeld(): void {
    for (let next; (next = this.held.at(0)) && this.previous(next.frame) <= this.have;) {
      this.held.shift();
      this.count(-next.size);
      if (next.frame.n > this.have) this.deliver(next.frame, next.packet);
    }
  }

  private deliver({ kind, n }: Frame, packet: P): void {
    this.have = n;
    if (kind === Kind.Data) this.context.host.deliver(this.peer.identity, packet);
  }

  private count(size: number): void {
    this.heldBytes += size;
    this.shared.total += size;
  }
}

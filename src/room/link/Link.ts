import { Fifo } from '../core/Fifo';
import { MAX_RANGES, Ranges, touches } from '../core/wire/Ranges';
import { AckWindow, MAX_WINDOW } from './AckWindow';
import { LinkFlag, type LinkForm, type LinkFrame, LinkKind } from './frame';

const MiB = 1024 * 1024;

export const MAX_LINK_MESSAGE = 8 * MiB;
/** The most unacked bytes that a link keeps. Past this, the link ends. */
export const MAX_LINK_BACKLOG = 64 * MiB;
/** The most bytes of a message in one frame. It is large enough for a stream's chunk. */
export const MAX_PIECE = 16_000;
/** What a kept piece costs beyond its bytes. */
export const OVERHEAD = 256;
/** Acks pace the peer's streams, so every second chunk gets one. */
const ACK_AFTER_BYTES = 16 * 1024;
/** A message with a deadline is late if it took this much longer to come than the fastest frame. */
const LATE = 1000;
const PROBE_INTERVAL = 1000;
const RESYNC_INTERVAL = 250;
const KEEP_ALIVE_INTERVAL = 10_000;
/** Two clocks are taken to drift apart by less than this share. */
const MAX_DRIFT = 0.001;
export const NOTHING = /* @__PURE__ */ new Uint8Array();

export interface LinkMessage {
  /** An encoded `DataPacket`, unless `form` says otherwise. */
  readonly packet: Uint8Array;
  readonly form?: LinkForm;
  /**
   * For the forms that describe a plain stream: the number that its writer gave the stream, and a
   * byte count.
   */
  readonly stream?: number;
  readonly size?: number;
  /**
   * Set on a header if the SDK does not tell the writer the stream's id. The reader then finds the
   * plain copy by its timestamp, which is no later than this.
   */
  readonly until?: number;
  /** Its `messageId`, as in a frame between forks. */
  readonly id?: number;
  readonly part?: number;
  /** When the message may no longer be delivered, by the local clock. */
  readonly deadline?: number;
}

/** A message from the peer. */
export interface Delivered extends LinkMessage {
  readonly n: number;
}

export type LinkEnd = 'overflow' | 'closed by the peer' | 'closed';

/** What the peer's app did with a message that has arrived there. */
export type Outcome = 'waiting' | 'taken' | 'refused';

interface Entry<M> {
  readonly piece: Uint8Array;
  /** Set on a message's last piece. */
  readonly message?: M;
  /** The cost of all pieces up to and including this one. */
  readonly end: number;
  writtenAt?: number;
}

/**
 * One end of an ordered, exactly-once channel between a page and an agent, over one that may lose
 * or repeat frames. Frames and the time go in, and `poll` gives what to write. A reader keeps nothing
 * that is out of order: it names the round in which it saw a jump, and the writer goes back.
 */
export class Link<M extends LinkMessage = LinkMessage> {
  end?: LinkEnd;

  /** While it is not known who holds the peer's identity, nothing is written: a stock app would see it. */
  isSuspended = false;

  /** Whether the peer has yet to answer a resync. */
  isResyncing = false;

  /**
   * Whether the SDK is sending plain packets that have not been passed to `send` yet. It sets
   * `Busy`.
   */
  isExpecting = false;

  /** Our `LinkFlag`s, which go on every frame but `Data`, and those of the peer's last such frame. */
  flags = 0;

  peerFlags = 0;

  /** When the peer was last heard, or when we began to wait for it if that is later. */
  quietSince: number;

  /** When the peer last acked more, or when the backlog began if that is later. */
  movedAt: number;

  /**
   * Our piece numbers: the last one written in this round, and the last that the peer has acked.
   */
  private written = 0;

  private acked = 0;

  /** The unacked pieces. The first has the number `acked + 1`. */
  private readonly entries = new Fifo<Entry<M>>();

  /** Our messages that have arrived at the peer but not yet reached its app, by number. */
  readonly waiting = new Map<number, M>();

  private round = 1;

  private cost = 0;

  private ackedCost = 0;

  private readonly window = new AckWindow();

  /** The peer's numbers: the last that we have, and the last that we know of. */
  private have = 0;

  private known = 0;

  private isPeerBusy = false;

  private lostRound = 0;

  private pieces: Uint8Array[] = [];

  private piecesSize = 0;

  /** The numbers of received messages that our app has not got yet, in ascending order. */
  private readonly held = new Set<number>();

  private readonly holes = new Ranges();

  private unackedBytes = 0;

  private newHoles = 0;

  private ackAt = Infinity;

  private probeAt = Infinity;

  /** The peer's clock minus ours. Transit makes it too low, so a deadline passes early, never late. */
  private offset = -Infinity;

  private offsetAt = 0;

  /**
   * The delay of the last message that we rejected as late. If the path has simply become that
   * slow, its retransmission is accepted.
   */
  private usualDelay = 0;

  constructor(
    readonly id: number,
    private readonly ackDelay: number,
    now: number,
    /** Called when the peer has a message, and again if that had to wait for its app. */
    private readonly onAcked?: (message: M, outcome: Outcome) => void,
  ) {
    this.quietSince = this.movedAt = now;
  }

  get backlog(): number {
    return this.cost - this.ackedCost;
  }

  get isWaiting(): boolean {
    return this.isResyncing || this.isSuspended || this.entries.length + this.waiting.size > 0;
  }

  /** Whether the peer may have sent something that we lack. */
  get isBehind(): boolean {
    return this.isResyncing || this.hasGap;
  }

  /** Whether the peer is known to have sent something that we lack. */
  get hasGap(): boolean {
    return this.have < this.known;
  }

  /**
   * Whether, as of the peer's last frame, the link has named every plain packet that the peer has
   * sent.
   */
  get isCaughtUp(): boolean {
    return !this.hasGap && !this.isPeerBusy;
  }

  /** Whether a stream may send its next chunk. What is sent after that chunk waits behind it. */
  get hasRoom(): boolean {
    return this.backlog < this.window.size;
  }

  get owesAck(): boolean {
    return this.ackAt < Infinity && !this.isSuspended;
  }

  get wakeAt(): number {
    return this.end || this.isSuspended ? Infinity : Math.min(this.ackAt, this.probeAt);
  }

  /** The number that the last message so far has, or will have. */
  get lastNumber(): number {
    return this.acked + this.entries.length;
  }

  /**
   * Whether the peer has acked all up to `last`, and has the plain stream bytes that those messages
   * refer to.
   */
  hasDelivered(last: number): boolean {
    return this.acked >= last && ![...this.waiting].some(([n, { stream }]) => n <= last && stream);
  }

  /** Our messages that the peer has not acked. */
  unacked(): M[] {
    const { entries } = this;
    const messages = Array.from(
      { length: entries.length },
      (_, index) => entries.at(index)!.message,
    );
    return messages.filter((message): message is M => !!message);
  }

  send(message: M, now: number): void {
    if (this.end) return;
    if (!this.isWaiting) this.quietSince = now;
    if (!this.backlog) this.window.restart((this.movedAt = now));
    const { packet } = message;
    for (let at = 0, isLast = false; !isLast; at += MAX_PIECE) {
      isLast = at + MAX_PIECE >= packet.length;
      const piece = isLast && !at ? packet : packet.subarray(at, at + MAX_PIECE);
      this.cost += piece.length + OVERHEAD;
      this.entries.push({ piece, message: isLast ? message : undefined, end: this.cost });
    }
    if (this.backlog > MAX_LINK_BACKLOG) this.end = 'overflow';
  }

  suspend(now: number): void {
    if (!this.isWaiting) this.quietSince = now;
    this.isSuspended = true;
    // Forget the clock offset: if either machine sleeps meanwhile, its clock may stop.
    this.offset = -Infinity;
  }

  /** After a reconnect: asks until the peer answers, which shows both what was lost. */
  resync(now: number): void {
    if (!this.isWaiting) this.quietSince = now;
    this.isSuspended = false;
    this.isResyncing = true;
    this.probeAt = now;
  }

  /** Asks the peer for an ack. */
  probe(now: number): void {
    this.probeAt = now;
  }

  /**
   * Counts a plain packet from the peer as a sign of life, since its link frames may be queued
   * behind many more such packets.
   */
  hearPlain(now: number): void {
    this.quietSince = now;
    this.ackAt = Math.min(this.ackAt, now + KEEP_ALIVE_INTERVAL);
  }

  /** Returns the message that this frame completes. Throws if the frame cannot be right. */
  handle(frame: LinkFrame, now: number): Delivered | undefined {
    if (this.end) return undefined;
    const { kind = LinkKind.Data, n = 0, round = 0, flags = 0, clock, expires } = frame;
    if (kind !== LinkKind.Data) this.handleAck(frame, now);
    if (this.isSuspended) this.resync(now);
    this.quietSince = now;
    this.known = Math.max(this.known, n);
    this.isPeerBusy = !!(flags & LinkFlag.Busy);
    const delay = clock ? this.readClock(clock, now) : 0;
    const isNext = kind === LinkKind.Data && n === this.have + 1;
    // Treat a late message with a deadline as lost. Its sender may have withdrawn it meanwhile,
    // which the retransmission will show.
    if (isNext && expires && delay > this.usualDelay + LATE) this.usualDelay = delay;
    else if (isNext) return this.handlePiece(frame, now);
    if (kind === LinkKind.Close) this.end = 'closed by the peer';
    else if (kind === LinkKind.Probe) this.ackAt = now;
    if (n <= this.have || this.end) return undefined;
    if (round !== this.lostRound) this.ackAt = now;
    this.lostRound = round;
    return undefined;
  }

  /** Message `n` is not with the app yet. Call it on delivery, and `settle` later. */
  hold(n: number): void {
    this.held.add(n);
  }

  settle(n: number, isTaken: boolean, now: number): void {
    this.held.delete(n);
    this.ackAt = Math.min(this.ackAt, now + this.ackDelay);
    // Ack before the list of holes overflows, since merging its ranges would list messages that the
    // app did get.
    if (!isTaken && this.holes.add(n - 1, n) && ++this.newHoles >= MAX_RANGES / 2) this.ackAt = now;
  }

  /** The next frame to write, if any. */
  poll(now: number): LinkFrame | undefined {
    if (this.end || this.isSuspended) return undefined;
    if (now < this.wakeAt) return this.nextPiece(now);
    return this.control(now >= this.probeAt ? LinkKind.Probe : LinkKind.Ack, now);
  }

  /**
   * Builds a control frame, which acks what we have and tells how far we have written. `Close` also
   * ends the link.
   */
  control(kind: LinkKind, now: number): LinkFrame {
    const { id: link, round, have, lostRound: lost } = this;
    const waiting = new Ranges();
    for (const held of this.held) waiting.add(held - 1, held);
    this.ackAt = Infinity;
    this.unackedBytes = this.newHoles = 0;
    if (kind === LinkKind.Probe)
      this.probeAt = now + (this.isResyncing ? RESYNC_INTERVAL : PROBE_INTERVAL);
    if (kind === LinkKind.Close) this.end ??= 'closed';
    const n = kind === LinkKind.Close ? this.lastNumber : this.written;
    const ranges = { waiting: waiting.list, holes: this.holes.list };
    const flags = this.flags | this.busyFlag;
    return { link, kind, n, round, have, lost, clock: toClock(now), flags, ...ranges };
  }

  private get busyFlag(): number {
    return this.isExpecting || this.written < this.lastNumber ? LinkFlag.Busy : 0;
  }

  private nextPiece(now: number): LinkFrame | undefined {
    const entry = this.entries.at(this.written - this.acked);
    // After a loss, all that was written behind it is written again, so the unacked bytes in flight
    // are bounded.
    if (!entry || entry.end > this.ackedCost + MAX_WINDOW) return undefined;
    const { piece, message } = entry;
    const { form, stream, size, until, id, part, deadline } = message ?? {};
    const frame: LinkFrame = { link: this.id, n: this.written + 1, round: this.round };
    // A message that is past its deadline is withdrawn: it ends in a frame with no piece and no form.
    if (deadline === undefined || deadline > now) {
      // The deadline is sent in the peer's clock, so the message waits until an ack has told us
      // that clock.
      if (deadline !== undefined && this.offset === -Infinity) return this.awaitAck(now);
      if (deadline !== undefined) {
        frame.expires = toClock(deadline + this.offset);
        frame.clock = toClock(now);
      }
      Object.assign(frame, { piece, more: message ? 0 : 1, form, stream, size, until, id, part });
    }
    entry.writtenAt ??= now;
    this.written += 1;
    frame.flags = this.busyFlag;
    this.awaitAck(now);
    return frame;
  }

  /** Returns how much longer than the fastest frame this one took to come. */
  private readClock(clock: number, now: number): number {
    this.offset = Math.max(clock - now, this.offset - MAX_DRIFT * (now - this.offsetAt));
    this.offsetAt = now;
    const delay = this.offset - (clock - now);
    this.usualDelay = Math.min(this.usualDelay, delay);
    return delay;
  }

  private awaitAck(now: number): undefined {
    this.probeAt = Math.min(this.probeAt, now + PROBE_INTERVAL);
    return undefined;
  }

  private handleAck(
    { have = 0, lost, flags = 0, waiting = [], holes = [] }: LinkFrame,
    now: number,
  ): void {
    const { entries } = this;
    const outcomeOf = (n: number): Outcome => {
      if (touches(waiting, n - 1, n)) return 'waiting';
      return touches(holes, n - 1, n) ? 'refused' : 'taken';
    };
    if (have > this.acked + entries.length) throw new RangeError('an ack for what was never sent');
    if (have < this.acked) return;
    const isProgress = have > this.acked || this.isResyncing;
    this.isResyncing = false;
    this.peerFlags = flags;
    for (const [n, message] of this.waiting) {
      if (outcomeOf(n) === 'waiting') continue;
      this.waiting.delete(n);
      this.onAcked?.(message, outcomeOf(n));
    }
    while (this.acked < have) {
      const { message, end, writtenAt = -Infinity } = entries.shift()!;
      const n = ++this.acked;
      this.window.acked(end - this.ackedCost, now - writtenAt, now);
      this.ackedCost = end;
      this.movedAt = now;
      if (message && outcomeOf(n) === 'waiting') this.waiting.set(n, message);
      if (message) this.onAcked?.(message, outcomeOf(n));
    }
    if (lost === this.round) {
      this.round += 1;
      this.written = this.acked;
    }
    this.written = Math.max(this.written, this.acked);
    if (!entries.length && !this.waiting.size) this.probeAt = Infinity;
    else if (isProgress) this.probeAt = now + PROBE_INTERVAL;
  }

  private handlePiece(frame: LinkFrame, now: number): Delivered | undefined {
    const { piece = NOTHING, more, form, stream, size, until, id, part, expires } = frame;
    const n = ++this.have;
    this.unackedBytes += piece.length + OVERHEAD;
    const isUrgent = this.unackedBytes >= ACK_AFTER_BYTES;
    this.ackAt = Math.min(this.ackAt, isUrgent ? now : now + this.ackDelay);
    this.piecesSize += Math.max(piece.length, OVERHEAD);
    if (this.piecesSize <= MAX_LINK_MESSAGE + OVERHEAD) this.pieces.push(new Uint8Array(piece));
    if (more) return undefined;

    const { pieces, piecesSize } = this;
    this.pieces = [];
    this.piecesSize = 0;
    const isWithdrawn = !piece.length && !form;
    if (!isWithdrawn && piecesSize <= MAX_LINK_MESSAGE + OVERHEAD && (!expires || now < expires))
      return { n, packet: join(pieces), form, stream, size, until, id, part, deadline: expires };
    this.settle(n, false, now);
    return undefined;
  }
}

function toClock(time: number): number {
  return Math.max(1, Math.floor(time));
}

export function join(pieces: readonly Uint8Array[]): Uint8Array {
  if (pieces.length === 1) return pieces[0];
  const whole = new Uint8Array(pieces.reduce((size, { length }) => size + length, 0));
  pieces.reduce((at, piece) => (whole.set(piece, at), at + piece.length), 0);
  return whole;
}

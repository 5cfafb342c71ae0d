import type { Context } from '../Context';
import { type Arrival, Disposition } from '../events';
import { MAX_RETAINED_BYTES, PACKET_OVERHEAD } from '../limits';
import type { Peer } from '../peers/Peer';
import type { Roster } from '../peers/Roster';
import type { Controls } from '../send/Controls';
import { MAX_RANGES, Ranges } from '../wire/Ranges';
import { Kind } from '../wire/frame';

/** How long the answer to a probe waits for packets that have arrived and are not with the app yet. */
const PROBE_WAIT = 100;
/** A sender keeps what is not acked, so a flood is acked long before it could run out of room. */
const ACK_BYTES = MAX_RETAINED_BYTES / 8;

/** The time between two Acks that nobody asked for. Each receiver sends its own, so it grows with the room. */
export const ackInterval = (roomSize: number): number =>
  Math.min(8000, Math.max(1000, 250 * roomSize));

/** What our app got of one fork's packets, and the Acks that say so. */
export class AckTracker {
  ackAt = Infinity;

  /** Everything up to here has arrived, or has been given up on. */
  private receivedUpTo = 0;

  /** The numbers that are on their way to the app, in ascending order. */
  private readonly waiting = new Set<number>();

  private readonly holes = new Ranges();

  private readonly dropped = new Ranges();

  /** The lowest and the highest number of the probes that await our Ack, or 0. */
  private probed = 0;

  private lastProbed = 0;

  /** The last Ack, and what has come since. */
  private acked = { at: -Infinity, deliveredUpTo: 0, receivedUpTo: 0 };

  private newBytes = 0;

  private newHoles = 0;

  constructor(
    private readonly context: Context,
    private readonly roster: Roster,
    private readonly controls: Controls,
    private readonly peer: Peer,
    private readonly epoch: number,
  ) {}

  /** Notes a probe. A broadcast one is ignored if we have already acked its number. */
  probe(n: number, isDirected: boolean): void {
    if (!isDirected && n <= this.acked.deliveredUpTo) return;
    this.probed = Math.min(this.probed || n, n);
    this.lastProbed = Math.max(this.lastProbed, n);
  }

  delivered(n: number, { size }: Arrival): void {
    this.waiting.add(n);
    this.newBytes += size + PACKET_OVERHEAD;
  }

  /** Records as a hole the numbers above `after` and up to `n`, which the app will not get. */
  lose(after: number, n: number): void {
    if (this.holes.add(after, n)) this.newHoles += 1;
  }

  settle(n: number, disposition: Disposition): void {
    if (!this.waiting.delete(n)) return;
    if (disposition !== Disposition.Delivered) this.lose(n - 1, n);
    if (disposition === Disposition.Dropped) this.dropped.add(n - 1, n);
    this.review(true);
  }

  advance(receivedUpTo: number): void {
    const hasNews = receivedUpTo > this.receivedUpTo;
    this.receivedUpTo = receivedUpTo;
    this.review(hasNews);
  }

  send(): void {
    const { context, peer, receivedUpTo, deliveredUpTo, probed } = this;
    const waiting = new Ranges();
    for (const n of this.waiting) waiting.add(n - 1, n);
    const isAnswer = probed > 0 && receivedUpTo >= probed;
    if (isAnswer)
      this.probed = this.lastProbed = this.lastProbed > deliveredUpTo ? this.lastProbed : 0;
    this.acked = { at: context.now, deliveredUpTo, receivedUpTo };
    this.ackAt = Infinity;
    this.newBytes = this.newHoles = 0;
    // The sender may have reloaded while a packet waited for our app, and this Ack would mean
    // nothing to its new page.
    if (peer.epoch !== this.epoch) return;
    this.controls.add(peer, {
      kind: Kind.Ack,
      n: deliveredUpTo,
      until: receivedUpTo,
      holes: [...this.holes.list],
      dropped: [...this.dropped.list],
      waiting: waiting.list,
      round: isAnswer ? 1 : 0,
    });
  }

  private get deliveredUpTo(): number {
    const [first = Infinity] = this.waiting;
    return Math.min(this.receivedUpTo, first - 1);
  }

  private review(hasNews: boolean): void {
    const { context, probed, receivedUpTo, acked } = this;
    // Ack before the list of holes overflows, since merging its ranges would list packets that did
    // arrive.
    const isDue = this.newBytes > ACK_BYTES || this.newHoles >= MAX_RANGES / 2;
    if (isDue || (probed && this.deliveredUpTo >= probed)) return this.send();
    if (probed && receivedUpTo >= probed && acked.receivedUpTo < probed)
      this.schedule(context.now + PROBE_WAIT);
    if (!hasNews || this.ackAt < Infinity) return;
    const interval = ackInterval(this.roster.size);
    this.schedule(Math.max(context.now + interval / 4, acked.at + interval));
  }

  private schedule(at: number): void {
    this.context.alarm((this.ackAt = Math.min(this.ackAt, at)));
  }
}

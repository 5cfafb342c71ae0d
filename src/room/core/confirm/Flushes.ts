import type { Context } from '../Context';
import type { DataFlushResult, Flush } from '../events';
import type { Peer } from '../peers/Peer';
import type { Roster } from '../peers/Roster';
import type { Numbering } from '../send/Numbering';
import type { SendQueue } from '../send/SendQueue';
import type { Prover } from './Prover';
import type { Reports } from './Reports';
import { Verdict, type Watch, type Watches } from './Watches';

/** How long a flush waits for a fork that makes no progress before listing it as unconfirmed. */
const FORK_WAIT = 10_000;

interface FlushWatch extends Watch {
  /** The last packet that it covers. */
  readonly n: number;
  readonly result: DataFlushResult;
  /**
   * The range of numbers that the result covers for each peer, so that the next flush can start
   * after it.
   */
  readonly covered: Map<Peer, Peer['flushed']>;
}

/**
 * Runs flushes. Each waits until the server has all that was published before it, and asks every
 * addressee to confirm.
 */
export class Flushes {
  /**
   * The flushes that wait for the queue, oldest first, each with the `order` of the last message
   * that it covers.
   */
  private readonly queued = new Map<Flush, number>();

  private readonly watched = new Map<Flush, FlushWatch>();

  /** The flushes in `watched` whose packets the server has not accepted yet. */
  private readonly unaccepted = new Map<Flush, FlushWatch>();

  constructor(
    private readonly context: Context,
    private readonly roster: Roster,
    private readonly queue: SendQueue,
    private readonly numbering: Numbering,
    private readonly prover: Prover,
    private readonly watches: Watches,
    private readonly reports: Reports,
  ) {}

  get waitsForQueue(): boolean {
    return this.queued.size > 0;
  }

  add(flush: Flush): void {
    this.queued.set(flush, this.queue.lastOrder);
  }

  cancel(flush: Flush): void {
    this.watched.get(flush)?.pending.forEach((pendingAck) => this.watches.withdraw(pendingAck));
    for (const table of [this.queued, this.watched, this.unaccepted]) table.delete(flush);
  }

  tick(): void {
    for (const [flush, order] of this.queued) {
      if (this.queue.holds(order)) break;
      this.queued.delete(flush);
      this.begin(flush);
    }
    for (const [flush, watch] of this.unaccepted) {
      if (!this.isAccepted(watch)) break;
      this.unaccepted.delete(flush);
      this.review(flush, watch);
    }
  }

  private begin(flush: Flush): void {
    const { isDrain } = flush;
    const watch: FlushWatch = {
      n: this.numbering.last,
      result: { confirmed: [], unconfirmed: [] },
      covered: new Map(),
      pending: new Map(),
      stallTimeout: FORK_WAIT,
      probeAfter: 0,
      isUrgent: true,
      isDrain,
      skipsForkWait: isDrain,
      judged: ({ peer, after, last }, verdict) => {
        watch.result[verdict === Verdict.Delivered ? 'confirmed' : 'unconfirmed'].push(
          peer.identity,
        );
        // If a fork has not acked these numbers yet, the next flush asks about them again.
        if (!peer.canConfirm || peer.ack.deliveredUpTo >= last)
          watch.covered.set(peer, { after, last });
      },
      answered: () => this.review(flush, watch),
    };
    this.watched.set(flush, watch);
    if (!isDrain) this.awaitAcceptance(flush, watch);
    for (const peer of this.roster.all()) if (!(isDrain && peer.hasLeft)) this.ask(watch, peer);
    this.review(flush, watch);
  }

  private awaitAcceptance(flush: Flush, watch: FlushWatch): void {
    this.unaccepted.set(flush, watch);
    this.prover.await(watch.n, true);
  }

  /** Whether every packet that it covers is accepted, or is written off and has its verdicts. */
  private isAccepted({ n }: FlushWatch): boolean {
    const [oldest] = this.reports.unresolved;
    return n <= this.prover.settled && n < (oldest?.frame.n ?? Infinity);
  }

  private ask(watch: Watch, peer: Peer): void {
    const { numbering, watches } = this;
    const { flushed, since, directed, directedUnframed } = peer;
    const last = numbering.lastFor(peer);
    // A peer that has left is still listed, by one flush, if messages were directed to it.
    const hasNewDirected = Math.max(directed, directedUnframed) > flushed.last;
    // Messages for an earlier page under this identity count too, as long as their watches are
    // open.
    const start = Math.min(since, watches.firstOpen(peer));
    if (!(this.roster.isExpected(peer) ? last > start : hasNewDirected)) return;
    // With nothing new for the peer, the last verdict stands.
    const after = Math.min(
      last - 1,
      Math.max(start, last > flushed.last ? flushed.last : flushed.after),
    );
    const isUnframed = numbering.lastUnframed(peer) > after;
    this.roster.linked.get(peer)?.askAboutStreams();
    watches.ask({ watch, peer, after, last, isUnframed, since: this.context.now, isOwed: false });
  }

  /** Resolves the flush once the server has its packets and every addressee has a verdict. */
  private review(flush: Flush, watch: FlushWatch): void {
    const { pending, isDrain, covered, result } = watch;
    if (pending.size || this.unaccepted.has(flush) || !this.watched.has(flush)) return;
    // Acceptance that was only presumed may have been taken back while the verdicts were pending.
    if (!isDrain && !this.isAccepted(watch)) return this.awaitAcceptance(flush, watch);
    this.watched.delete(flush);
    covered.forEach((range, peer) => range.last > peer.flushed.last && (peer.flushed = range));
    flush.done(result);
  }
}

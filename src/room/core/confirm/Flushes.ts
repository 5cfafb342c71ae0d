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
  /** What it tells the app about each peer, so that the next flush can begin after that. */
  readonly told: Map<Peer, Peer['flushed']>;
  isAccepted: boolean;
}

/** Waits until the server has all that was published so far, and watches it at every addressee. */
export class Flushes {
  /** In the order of their calls: first with the last message that each waits to see written. */
  private readonly queued = new Map<Flush, number>();

  private readonly watched = new Map<Flush, FlushWatch>();

  /** Those of `watched` that wait for the server's word. */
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
    this.watched.get(flush)?.pending.forEach((witness) => this.watches.withdraw(witness));
    for (const table of [this.queued, this.watched, this.unaccepted]) table.delete(flush);
  }

  tick(): void {
    for (const [flush, order] of this.queued) {
      if (this.queue.holds(order)) break;
      this.queued.delete(flush);
      this.begin(flush);
    }
    for (const [flush, watch] of this.unaccepted) {
      const [doubt] = this.reports.doubts;
      if (doubt && doubt.frame.n <= watch.n) break;
      if (watch.n > this.prover.settled) break;
      this.unaccepted.delete(flush);
      watch.isAccepted = true;
      watch.answered();
    }
  }

  private begin(flush: Flush): void {
    const { isDrain } = flush;
    const watch: FlushWatch = {
      n: this.numbering.last,
      result: { confirmed: [], unconfirmed: [] },
      told: new Map(),
      isAccepted: isDrain,
      pending: new Map(),
      patience: FORK_WAIT,
      probeAfter: 0,
      isUrgent: true,
      isDrain,
      skipsForkWait: isDrain,
      judged: ({ peer, after, last }, verdict) => {
        watch.result[verdict === Verdict.Has ? 'confirmed' : 'unconfirmed'].push(peer.identity);
        // A fork that has not spoken yet is asked about these numbers again.
        if (!peer.canConfirm || peer.ack.taken >= last) watch.told.set(peer, { after, last });
      },
      answered: () => watch.isAccepted && !watch.pending.size && this.finish(flush, watch),
    };
    this.watched.set(flush, watch);
    if (!isDrain) {
      this.unaccepted.set(flush, watch);
      this.prover.await(watch.n, true);
    }
    for (const peer of this.roster.all()) if (!(isDrain && peer.hasLeft)) this.ask(watch, peer);
    watch.answered();
  }

  private ask(watch: Watch, peer: Peer): void {
    const { numbering, watches } = this;
    const { flushed, since, directed, directedBare } = peer;
    const last = numbering.lastFor(peer);
    // One that is gone is still named once for what was directed to it.
    const isNamed = Math.max(directed, directedBare) > flushed.last;
    // What was directed to the page before this one counts until it has been reported.
    const start = Math.min(since, watches.firstOpen(peer));
    if (!(this.roster.isExpected(peer) ? last > start : isNamed)) return;
    // With nothing new for the peer, the last verdict stands.
    const after = Math.min(
      last - 1,
      Math.max(start, last > flushed.last ? flushed.last : flushed.after),
    );
    const isBare = numbering.lastBare(peer) > after;
    this.roster.linked.get(peer)?.askAboutStreams();
    watches.ask({ watch, peer, after, last, isBare, since: this.context.now, isOwed: false });
  }

  private finish(flush: Flush, { result, told }: FlushWatch): void {
    if (!this.watched.delete(flush)) return;
    told.forEach((range, peer) => range.last > peer.flushed.last && (peer.flushed = range));
    flush.done(result);
  }
}

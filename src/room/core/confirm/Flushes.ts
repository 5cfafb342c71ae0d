import type { Context } from '../Context';
import { FLUSH_FORK_WAIT, MAX_CONFIRMATION_WAIT } from '../limits';
import { PerPeer, canConfirm } from '../peers/Peer';
import type { Roster } from '../peers/Roster';
import type { Announcer } from '../repair/Announcer';
import type { Numbering } from '../send/Numbering';
import type { SendQueue } from '../send/SendQueue';
import type { Acceptance } from './Acceptance';
import { type Acks, type Verdict, type Witness, witness } from './Acks';
import type { Doubts } from './Doubts';

export interface DataFlushResult {
  /** The addressees that confirmed having everything. Only forks can. */
  confirmed: string[];
  unconfirmed: string[];
}

export interface FlushRequest {
  /** Waits for the queue and for forks, but leaves it to the caller to get the server's word. */
  readonly isDrain: boolean;
  done(result: DataFlushResult): void;
}

interface Addressee extends Witness {
  /** The numbers in question: those above `after`, up to `last`. */
  readonly after: number;
  readonly last: number;
  /** Whether any of them went without a frame, so that no fork can vouch for it. */
  readonly isBare: boolean;
}

interface Written {
  readonly n: number;
  readonly at: number;
  readonly addressees: Addressee[];
  readonly willBeAcked: boolean;
}

/** Waits until the server has all that was published so far, and asks the addressees too. */
export class Flushes {
  /** With the last message that each waits for, and once that has left the queue, what follows. */
  private readonly pending = new Map<FlushRequest, { order: number; written?: Written }>();

  /** A flush has given its verdict on everything up to here. */
  private readonly flushed = new PerPeer(() => ({ n: 0 }));

  constructor(
    private readonly context: Context,
    private readonly queue: Pick<SendQueue, 'holds' | 'lastOrder'>,
    private readonly numbering: Pick<Numbering, 'last' | 'lastAddressed' | 'framed' | 'bare'>,
    private readonly roster: Pick<Roster, 'all' | 'isExpected'>,
    private readonly acks: Pick<Acks, 'hasRead' | 'advancedAt'>,
    private readonly acceptance: Pick<Acceptance, 'covers'>,
    private readonly announcer: Pick<Announcer, 'probe' | 'introducedAt'>,
    private readonly doubts: Pick<Doubts, 'messages'>,
  ) {}

  get isEmpty(): boolean {
    return !this.pending.size;
  }

  add(request: FlushRequest): void {
    this.pending.set(request, { order: this.queue.lastOrder });
  }

  cancel(request: FlushRequest): void {
    this.pending.delete(request);
  }

  review(): void {
    for (const [request, flush] of this.pending) {
      if (this.queue.holds(flush.order)) break;
      const { n, at, addressees, willBeAcked } = (flush.written ??= this.begin());
      const isAccepted = request.isDrain || this.acceptance.covers(n, willBeAcked ? at : -Infinity);
      const verdicts = addressees.map((addressee) => this.verdict(addressee, at, request));
      if (!isAccepted || verdicts.includes(undefined)) continue;
      if (this.doubts.messages().some(({ order }) => order <= flush.order)) continue;

      const result: DataFlushResult = { confirmed: [], unconfirmed: [] };
      addressees.forEach(({ peer, last }, i) => {
        this.flushed.of(peer).n = last;
        (verdicts[i] ? result.confirmed : result.unconfirmed).push(peer.identity);
      });
      this.pending.delete(request);
      request.done(result);
    }
  }

  private begin(): Written {
    const { numbering, roster } = this;
    const { framed, bare } = numbering;
    const addressees: Addressee[] = [];
    for (const peer of roster.all()) {
      const last = numbering.lastAddressed(peer);
      const flushed = this.flushed.of(peer).n;
      const after = Math.max(peer.since, flushed);
      // One that is gone is still named once for what was directed to it.
      const lastDirected = Math.max(framed.directedTo(peer), bare.directedTo(peer));
      if (roster.isExpected(peer) ? last > peer.since : lastDirected > flushed) {
        const isBare = bare.for(peer) > after || bare.for(peer) === last;
        addressees.push({ ...witness(peer), after, last, isBare });
      }
    }
    // A fork's Ack proves that the server had it too, and costs the server less than a barrier.
    const willBeAcked = addressees.some(
      ({ peer, last, isBare }) => canConfirm(peer) && !isBare && last === numbering.last,
    );
    return { n: numbering.last, at: this.context.now(), addressees, willBeAcked };
  }

  private verdict(addressee: Addressee, at: number, { isDrain }: FlushRequest): Verdict {
    const { context, announcer, acks } = this;
    const { peer, since, after, last, isBare } = addressee;
    if (!context.speaks || isBare || last <= since || (isDrain && peer.hasLeft)) return false;
    const verdict = acks.hasRead(
      addressee,
      after,
      last,
      isDrain ? -Infinity : announcer.introducedAt,
    );
    if (verdict !== undefined) return verdict;
    announcer.probe(peer, last, true);
    const renewed = Math.max(at, acks.advancedAt(peer)) + FLUSH_FORK_WAIT;
    return context.due(Math.min(renewed, at + MAX_CONFIRMATION_WAIT)) ? false : undefined;
  }
}

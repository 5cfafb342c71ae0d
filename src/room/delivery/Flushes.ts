import type { Announcer } from './Announcer';
import type { Doubts } from './Doubts';
import type { History } from './History';
import type { Numbering } from './Numbering';
import type { Roster } from './Roster';
import type { SendQueue } from './SendQueue';
import { Witness } from './Witness';
import { BARRIER_RETRY, FLUSH_FORK_WAIT, INTRODUCTION_TIME } from './limits';
import type { Context, Message } from './types';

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

interface Addressee {
  readonly witness: Witness;
  /** The numbers in question: those after `after`, up to `last`. */
  readonly after: number;
  readonly last: number;
}

interface Flush {
  /** The last message that it waits for. */
  readonly id: number;
  /** Set once that message has left the queue. */
  written?: { n: number; addressees: Addressee[]; barrierAt: number; forksUntil: number };
}

/** Waits until the server has all that was published so far, and asks the addressees too. */
export class Flushes<M extends Message> {
  readonly pending = new Map<FlushRequest, Flush>();

  constructor(
    private readonly context: Context<M>,
    private readonly queue: SendQueue<M>,
    private readonly history: History<M>,
    private readonly numbering: Numbering,
    private readonly roster: Roster,
    private readonly announcer: Announcer,
    private readonly doubts: Doubts<M>,
  ) {}

  add(request: FlushRequest): void {
    this.pending.set(request, { id: this.queue.lastId });
  }

  review(): void {
    const { context } = this;
    for (const [request, flush] of this.pending) {
      if ((this.queue.peek()?.id ?? Infinity) <= flush.id) break;
      const written = (flush.written ??= this.begin());
      const isAccepted = request.isDrain || this.history.accepted >= written.n;
      if (!isAccepted && context.due(written.barrierAt)) {
        written.barrierAt = context.now() + BARRIER_RETRY;
        context.alarm(written.barrierAt);
        context.host.barrier();
      }
      const verdicts = written.addressees.map((addressee) => this.verdict(addressee, request));
      if (
        isAccepted &&
        !this.doubts.covers(flush.id) &&
        (!verdicts.includes(undefined) || context.due(written.forksUntil))
      ) {
        const result: DataFlushResult = { confirmed: [], unconfirmed: [] };
        written.addressees.forEach(({ witness: { peer }, last }, i) => {
          peer.flushed = last;
          (verdicts[i] ? result.confirmed : result.unconfirmed).push(peer.identity);
        });
        this.pending.delete(request);
        request.done(result);
      }
    }
  }

  private begin(): NonNullable<Flush['written']> {
    const { numbering, roster } = this;
    const now = this.context.now();
    const addressees: Addressee[] = [];
    for (const peer of roster.peers.values()) {
      const last = numbering.lastFor(peer);
      const after = Math.max(peer.since, peer.flushed);
      // One that is gone is still named once for what was directed to it.
      if (roster.isExpected(peer) ? last > peer.since : peer.lastDirected > peer.flushed) {
        addressees.push({ witness: new Witness(peer), after, last });
      }
    }
    // A fork's Ack proves that the server had it too, and costs the server less than a barrier.
    const willBeAcked = addressees.some(
      ({ witness, last }) => witness.stream && last === numbering.last,
    );
    return {
      n: numbering.last,
      addressees,
      barrierAt: willBeAcked ? now + BARRIER_RETRY : now,
      forksUntil: now + FLUSH_FORK_WAIT,
    };
  }

  private verdict({ witness, after, last }: Addressee, request: FlushRequest): boolean | undefined {
    const { context, announcer } = this;
    const { peer } = witness;
    if (!context.speaks || last <= witness.since) return false;
    witness.stream ||= peer.stream;
    const mayBeFork = !witness.stream && peer.present && !peer.mute && !request.isDrain;
    if (mayBeFork && !context.due(announcer.introducedAt + INTRODUCTION_TIME)) return undefined;
    announcer.probe(peer, last);
    return witness.has(after, last);
  }
}

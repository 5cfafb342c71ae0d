import type { Context } from '../Context';
import { UplinkState } from '../events';
import { GRACE_AFTER_LEAVE, MAX_WITNESSES, SENDER_WAIT } from '../limits';
import type { Peer } from '../peers/Peer';
import { INTRODUCTION_TIME } from '../peers/Roster';
import type { Announcer } from '../repair/Announcer';
import { touches } from '../wire/Ranges';

/** A review visits all that a peer is asked, so reviews are spaced out by how much that is. */
const REVIEWED_PER_MS = 100;

export const enum Verdict {
  /** Its app got it. */
  Has,
  /** Its app did not get it, or not yet, and its own SDK answers for that. */
  Told,
  /** Its SDK dropped it without a word to its app. */
  Dropped,
  /** It cannot say, or has not said in time. */
  Silent,
}

/** The one way to ask "who has this?": a question to some addressees, and what to do with each verdict. */
export interface Watch {
  /** The addressees that have no verdict yet. */
  readonly pending: Map<Peer, Witness>;
  /** How long a fork may make no progress, and a time before which none is given up. */
  readonly patience: number;
  readonly notBefore?: number;
  /** How long an Ack may take to come unasked. */
  readonly probeAfter: number;
  /** Whether the app waits for it. */
  readonly isUrgent: boolean;
  /** Whether it is enough that the packets have arrived. */
  readonly isDrain?: boolean;
  /** Whether a newcomer is given no time to turn out to be a fork. */
  readonly skipsForkWait: boolean;
  readonly isDirected?: boolean;
  judged(witness: Witness, verdict: Verdict): void;
  /** No addressee is pending any more. Not called for verdicts that `ask` gives at once. */
  answered(): void;
}

/** One addressee of a watch, which is asked about the numbers above `after` and up to `last`. */
export interface Witness {
  readonly watch: Watch;
  readonly peer: Peer;
  readonly after: number;
  readonly last: number;
  /** For a part of a stream: the number before its header. */
  readonly start?: number;
  /** Whether any of them went without a frame, so that no fork can vouch for it. */
  readonly isBare: boolean;
  readonly since: number;
  /** Whether its silence is a failure: it was away at the write, or it is a fork that was named. */
  isOwed: boolean;
}

interface Questions {
  /** Oldest first. */
  readonly witnesses: Set<Witness>;
  reviewAt: number;
}

/** Keeps what each peer is being asked, and turns its Acks and its silence into verdicts. */
export class Watches {
  private readonly byPeer = new Map<Peer, Questions>();

  private count = 0;

  constructor(
    private readonly context: Context,
    private readonly announcer: Announcer,
  ) {}

  /** The number after which the oldest open question to this peer begins. */
  firstOpen(peer: Peer): number {
    const [oldest] = this.byPeer.get(peer)?.witnesses ?? [];
    return oldest?.after ?? Infinity;
  }

  ask(witness: Witness): void {
    const { watch, peer } = witness;
    const verdict = this.verdict(witness);
    if (verdict !== undefined) return watch.judged(witness, verdict);
    let questions = this.byPeer.get(peer);
    if (!questions)
      this.byPeer.set(peer, (questions = { witnesses: new Set(), reviewAt: Infinity }));
    if (this.count >= MAX_WITNESSES) {
      const [oldest] = questions.witnesses;
      if (oldest) this.judge(oldest, Verdict.Silent);
    }
    this.count += 1;
    questions.witnesses.add(witness);
    watch.pending.set(peer, witness);
    this.context.alarm((questions.reviewAt = Math.min(questions.reviewAt, this.pursue(witness))));
  }

  withdraw(witness: Witness): void {
    if (this.byPeer.get(witness.peer)?.witnesses.delete(witness)) this.count -= 1;
    witness.watch.pending.delete(witness.peer);
  }

  /** The peer has spoken or changed. With no peer, our own uplink has. */
  changed(peer?: Peer): void {
    for (const questions of peer ? [this.byPeer.get(peer)] : this.byPeer.values()) {
      if (questions) this.context.alarm((questions.reviewAt = this.context.now));
    }
  }

  tick(): void {
    const { context } = this;
    for (const [peer, questions] of this.byPeer) {
      if (!context.due(questions.reviewAt)) continue;
      const { witnesses } = questions;
      let next = Infinity;
      for (const witness of witnesses) {
        const verdict = this.verdict(witness);
        if (verdict === undefined) next = Math.min(next, this.pursue(witness));
        else this.judge(witness, verdict);
      }
      questions.reviewAt = Math.max(next, context.now + witnesses.size / REVIEWED_PER_MS);
      if (witnesses.size) context.alarm(questions.reviewAt);
      else this.byPeer.delete(peer);
    }
  }

  private judge(witness: Witness, verdict: Verdict): void {
    const { watch } = witness;
    this.withdraw(witness);
    watch.judged(witness, verdict);
    if (!watch.pending.size) watch.answered();
  }

  /** Nothing while it is not known. */
  private verdict(witness: Witness): Verdict | undefined {
    const { context } = this;
    const { watch, peer, after, last, start = after } = witness;
    const { reach, waiting, holes, dropped } = peer.ack;
    if (witness.isBare || peer.link?.misses(after, last)) return Verdict.Silent;
    if (reach >= last && (watch.isDrain || !touches(waiting, after, last))) {
      if (touches(dropped, last - 1, last)) return Verdict.Dropped;
      // Any gap breaks a stream. Once there are other holes, its own packets are listed for that.
      if (!touches(holes, dropped.length ? after : start, last)) return Verdict.Has;
      return last > (peer.floor ?? Infinity) ? Verdict.Told : Verdict.Silent;
    }
    if (peer.canConfirm && watch.isDirected) witness.isOwed = true;
    // One that has lost its voice finds its holes itself.
    if (peer.epoch && peer.cannotPublish) return Verdict.Told;
    if (!context.canSendFrames) return peer.epoch && reach >= last ? Verdict.Told : Verdict.Silent;
    // Time that we spend offline is not held against anyone.
    const now = context.uplink === UplinkState.Open ? context.now : context.uplinkChangedAt;
    const isOffline = context.uplink !== UplinkState.Open && peer.canConfirm;
    return isOffline || now < this.deadline(witness) ? undefined : Verdict.Silent;
  }

  private deadline({ watch, peer, since, isOwed }: Witness): number {
    const { context } = this;
    // A link goes on bringing a message for as long as it lasts, so no report may come sooner.
    if (peer.link && watch.notBefore !== undefined) return Infinity;
    if (peer.canConfirm) {
      const heardAt = Math.max(since, peer.advancedAt, context.uplinkChangedAt);
      return Math.max(heardAt + watch.patience, watch.notBefore ?? 0);
    }
    // After a reload the next page may have it, before we have heard of that page.
    if (isOwed && peer.wasFork) return since + GRACE_AFTER_LEAVE;
    // A fork that we gave up on may yet return, be repaired, and drop the stream.
    if (watch.probeAfter && peer.wasFork && !peer.hasSaidBye) return watch.notBefore!;
    if (!peer.present || peer.cannotPublish || peer.hasSaidBye || watch.skipsForkWait)
      return -Infinity;
    // Where nothing waits for the verdict, even a distant newcomer has time to say what it dropped.
    const wait = watch.probeAfter ? SENDER_WAIT : INTRODUCTION_TIME;
    return peer.introducedBy + wait + context.patience(0);
  }

  /** Probes a fork whose Ack is overdue. Returns when to look again. */
  private pursue(witness: Witness): number {
    const { context } = this;
    const { watch, peer, since, last } = witness;
    const wait = watch.probeAfter && watch.probeAfter + context.patience(0, peer);
    const probeAt = Math.max(since, peer.advancedAt) + wait;
    if (context.now >= probeAt) this.announcer.probe(peer, last, watch.isUrgent);
    if (context.uplink !== UplinkState.Open) return Infinity;
    return Math.min(this.deadline(witness), context.now < probeAt ? probeAt : Infinity);
  }
}

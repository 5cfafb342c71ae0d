import type { Context } from '../Context';
import { UplinkState } from '../events';
import { GRACE_AFTER_LEAVE, MAX_PENDING_ACKS, SENDER_WAIT } from '../limits';
import type { Peer } from '../peers/Peer';
import { HELLO_WAIT } from '../peers/Roster';
import type { Announcer } from '../repair/Announcer';
import { touches } from '../wire/Ranges';

/**
 * Reviewing a peer visits all its pending acks, so its reviews are spaced out by 1 ms for this many
 * of them.
 */
const REVIEWED_PER_MS = 100;

/** What the sender concludes about one message and one addressee. */
export const enum Verdict {
  /** The addressee's app got the message. */
  Delivered,
  /**
   * The addressee's app does not have the message, and its own SDK will deliver it or report the
   * gap.
   */
  ReceiverReports,
  /** The addressee's SDK dropped the message without telling its app. */
  Dropped,
  /** The addressee cannot confirm, or has not done so in time. */
  NoAnswer,
}

/**
 * Asks some addressees whether they have a range of packets, and says what to do with each verdict.
 */
export interface Watch {
  /** The addressees that have no verdict yet. */
  readonly pending: Map<Peer, PendingAck>;
  /**
   * How long a fork may make no progress before its verdict is `NoAnswer`, and the earliest time
   * for that.
   */
  readonly stallTimeout: number;
  readonly notBefore?: number;
  /** How long to wait for an unsolicited Ack before probing. 0 probes at once. */
  readonly probeAfter: number;
  /** Whether the app waits for it. */
  readonly isUrgent: boolean;
  /**
   * Whether it is enough that the packets have arrived, even if the addressee's app does not have
   * them yet.
   */
  readonly isDrain?: boolean;
  /** Whether to skip the wait for a new peer's Hello, and treat it as a stock peer at once. */
  readonly skipsForkWait: boolean;
  readonly isDirected?: boolean;
  judged(pendingAck: PendingAck, verdict: Verdict): void;
  /** No addressee is pending any more. Not called for verdicts that `ask` gives at once. */
  answered(): void;
}

/** The ack that a watch awaits from one addressee, for numbers above `after` and up to `last`. */
export interface PendingAck {
  readonly watch: Watch;
  readonly peer: Peer;
  readonly after: number;
  readonly last: number;
  /** For a part of a stream: the number before its header. */
  readonly start?: number;
  /** Whether any of them went without a frame, so that no fork can vouch for it. */
  readonly isUnframed: boolean;
  readonly since: number;
  /**
   * Whether a `NoAnswer` verdict is a failure, as it is if the peer was away at the write, or is a
   * fork that the message was directed to.
   */
  isOwed: boolean;
}

interface PeerAcks {
  /** Oldest first. */
  readonly pendingAcks: Set<PendingAck>;
  reviewAt: number;
}

/** Keeps each peer's pending acks, and turns its Acks or its silence into verdicts. */
export class Watches {
  private readonly byPeer = new Map<Peer, PeerAcks>();

  private count = 0;

  constructor(
    private readonly context: Context,
    private readonly announcer: Announcer,
  ) {}

  /** The `after` of this peer's oldest pending ack, or Infinity if it has none. */
  firstOpen(peer: Peer): number {
    const [oldest] = this.byPeer.get(peer)?.pendingAcks ?? [];
    return oldest?.after ?? Infinity;
  }

  ask(pendingAck: PendingAck): void {
    const { watch, peer } = pendingAck;
    const verdict = this.verdict(pendingAck);
    if (verdict !== undefined) return watch.judged(pendingAck, verdict);
    let entry = this.byPeer.get(peer);
    if (!entry) this.byPeer.set(peer, (entry = { pendingAcks: new Set(), reviewAt: Infinity }));
    if (this.count >= MAX_PENDING_ACKS) {
      const [oldest] = entry.pendingAcks;
      if (oldest) this.judge(oldest, Verdict.NoAnswer);
    }
    this.count += 1;
    entry.pendingAcks.add(pendingAck);
    watch.pending.set(peer, pendingAck);
    this.context.alarm(
      (entry.reviewAt = Math.min(entry.reviewAt, this.probeIfOverdue(pendingAck))),
    );
  }

  withdraw(pendingAck: PendingAck): void {
    if (this.byPeer.get(pendingAck.peer)?.pendingAcks.delete(pendingAck)) this.count -= 1;
    pendingAck.watch.pending.delete(pendingAck.peer);
  }

  /**
   * Schedules a review, because the peer has sent an Ack or changed state. Without `peer`, all are
   * reviewed.
   */
  changed(peer?: Peer): void {
    for (const entry of peer ? [this.byPeer.get(peer)] : this.byPeer.values()) {
      if (entry) this.context.alarm((entry.reviewAt = this.context.now));
    }
  }

  tick(): void {
    const { context } = this;
    for (const [peer, entry] of this.byPeer) {
      if (!context.due(entry.reviewAt)) continue;
      const { pendingAcks } = entry;
      let next = Infinity;
      for (const pendingAck of pendingAcks) {
        const verdict = this.verdict(pendingAck);
        if (verdict === undefined) next = Math.min(next, this.probeIfOverdue(pendingAck));
        else this.judge(pendingAck, verdict);
      }
      entry.reviewAt = Math.max(next, context.now + pendingAcks.size / REVIEWED_PER_MS);
      if (pendingAcks.size) context.alarm(entry.reviewAt);
      else this.byPeer.delete(peer);
    }
  }

  private judge(pendingAck: PendingAck, verdict: Verdict): void {
    const { watch } = pendingAck;
    this.withdraw(pendingAck);
    watch.judged(pendingAck, verdict);
    if (!watch.pending.size) watch.answered();
  }

  /** The verdict on a pending ack, or `undefined` while that is not known. */
  private verdict(pendingAck: PendingAck): Verdict | undefined {
    const { context } = this;
    const { watch, peer, after, last, start = after } = pendingAck;
    const { receivedUpTo, waiting, holes, dropped } = peer.ack;
    if (pendingAck.isUnframed || peer.link?.misses(after, last)) return Verdict.NoAnswer;
    if (receivedUpTo >= last && (watch.isDrain || !touches(waiting, after, last))) {
      if (touches(dropped, last - 1, last)) return Verdict.Dropped;
      // Any hole since its header breaks a stream. Once a peer has dropped streams, which make
      // holes too, only this range is checked: the packets of a broken stream are listed
      // themselves.
      if (!touches(holes, dropped.length ? after : start, last)) return Verdict.Delivered;
      return last > (peer.floor ?? Infinity) ? Verdict.ReceiverReports : Verdict.NoAnswer;
    }
    if (peer.canConfirm && watch.isDirected) pendingAck.isOwed = true;
    // A fork that may not publish cannot ack, but it still detects gaps and tells its own app.
    // Another page under its identity knows nothing of what was meant for the one before.
    if (peer.epoch && peer.cannotPublish) {
      const isSamePage = peer.hasLostPermission && last > (peer.floor ?? 0);
      return isSamePage ? Verdict.ReceiverReports : Verdict.NoAnswer;
    }
    if (!context.canSendFrames)
      return peer.epoch && receivedUpTo >= last ? Verdict.ReceiverReports : Verdict.NoAnswer;
    // Time that we spend offline is not held against anyone.
    const now = context.uplink === UplinkState.Open ? context.now : context.uplinkChangedAt;
    const isOffline = context.uplink !== UplinkState.Open && peer.canConfirm;
    return isOffline || now < this.deadline(pendingAck) ? undefined : Verdict.NoAnswer;
  }

  private deadline({ watch, peer, since, isOwed }: PendingAck): number {
    const { context } = this;
    // A link keeps retrying a message until the link ends, so the message's watch must not time out
    // before that.
    if (peer.link && watch.notBefore !== undefined) return Infinity;
    if (peer.canConfirm) {
      const heardAt = Math.max(since, peer.advancedAt, context.uplinkChangedAt);
      return Math.max(heardAt + watch.stallTimeout, watch.notBefore ?? 0);
    }
    // After a reload, the peer's new page may have the message before we have heard from that page.
    if (isOwed && peer.wasFork) return since + GRACE_AFTER_LEAVE;
    // A fork that we gave up on may yet return, be repaired, and drop the stream.
    if (watch.probeAfter && peer.wasFork && !peer.hasSaidBye) return watch.notBefore!;
    if (!peer.present || peer.cannotPublish || peer.hasSaidBye || watch.skipsForkWait)
      return -Infinity;
    // If nothing waits for the verdict, a new peer gets longer, so that even a distant fork can
    // report what it dropped.
    const wait = watch.probeAfter ? SENDER_WAIT : HELLO_WAIT;
    return peer.helloDueAt + wait + context.answerTimeout(0);
  }

  /** Probes a fork whose Ack is overdue. Returns when to look again. */
  private probeIfOverdue(pendingAck: PendingAck): number {
    const { context } = this;
    const { watch, peer, since, last } = pendingAck;
    const wait = watch.probeAfter && watch.probeAfter + context.answerTimeout(0, peer);
    const probeAt = Math.max(since, peer.advancedAt) + wait;
    if (context.now >= probeAt) this.announcer.probe(peer, last, watch.isUrgent);
    if (context.uplink !== UplinkState.Open) return Infinity;
    return Math.min(this.deadline(pendingAck), context.now < probeAt ? probeAt : Infinity);
  }
}

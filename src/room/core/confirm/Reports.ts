import type { Context } from '../Context';
import { DataDeliveryErrorReason } from '../Failure';
import { Fifo } from '../Fifo';
import { type Message, MessageState, Purpose, Role } from '../Message';
import { GRACE_AFTER_LOSS, SENDER_WAIT } from '../limits';
import { type Peer, isFor } from '../peers/Peer';
import type { Roster } from '../peers/Roster';
import { ackInterval } from '../receive/AckTracker';
import type { History } from '../send/History';
import type { SendQueue } from '../send/SendQueue';
import { touches } from '../wire/Ranges';
import type { Prover } from './Prover';
import { Verdict, type Watch, type Watches, type PendingAck } from './Watches';

/** The server drops a participant at most this long after it went silent. */
const DROP_TIME = 30_000;

interface MessageWatch extends Watch {
  readonly message: Message;
  /** The verdicts so far, and the identities that a report would name. */
  readonly verdicts: Map<Peer, Verdict>;
  readonly lacking: string[];
  /** The linked agents that dropped this broadcast for lack of a handler. */
  readonly declined: Peer[];
  /** Whether the message has been taken off the `unaccepted` queue. */
  wasSettled: boolean;
}

/**
 * Tracks who has each watched message, and passes the verdicts to its call. Reports a failure when
 * an addressee may lack the message and its own app will not be told. An ordinary broadcast needs
 * no watch unless our own reconnect or leaving puts it at risk.
 */
export class Reports {
  /**
   * Messages that the server may not have read before we lost our SID ("written off"), and that
   * still await their addressees' verdicts. Oldest first.
   */
  readonly unresolved = new Set<Message>();

  private readonly open = new Map<Message, MessageWatch>();

  /** Watched messages that the server has not accepted yet. */
  private readonly unaccepted = new Fifo<Message>();

  constructor(
    private readonly context: Context,
    private readonly roster: Roster,
    private readonly queue: SendQueue,
    private readonly history: History,
    private readonly prover: Prover,
    private readonly watches: Watches,
  ) {}

  /** `missed`: addressees that were not back from a restart when it was written. */
  written(message: Message, missed: readonly Peer[]): void {
    const { origin, audience, frame, isFramed } = message;
    const { role, streamId } = message.content!;
    // A header tells early whether a stream is wanted, and a trailer whether all of it was read.
    const needsVerdicts = role !== Role.Chunk && (origin.hasStatus || !!streamId);
    const { unresponsive } = this.roster;
    if (!needsVerdicts && !audience.length && !missed.length && !unresponsive.size) return;
    if (needsVerdicts && origin.hasStatus) {
      this.watch(message);
      this.prover.await(frame.n);
    }
    for (const peer of missed) this.ask(message, peer, true);
    for (const peer of unresponsive)
      if (this.isOwedTo(peer, message)) this.markLacking(message, peer);
    for (const peer of needsVerdicts || audience.length ? this.addressees(message) : []) {
      const isAway = !!audience.length && peer.isAway;
      const isNew = this.context.now < peer.helloDueAt + SENDER_WAIT;
      const mayAck = isFramed && (peer.canConfirm || isNew);
      if (isAway || mayAck || (needsVerdicts && origin.hasStatus)) this.ask(message, peer, isAway);
    }
    this.review(message);
  }

  /**
   * The peer's page is gone. Watches the unaccepted messages that were meant for it, so that a
   * later write-off still counts it as an addressee.
   */
  ended(peer: Peer): void {
    if (!this.roster.isExpected(peer) && !peer.announcedSid) return;
    for (const message of this.history.after(this.prover.settled)) {
      if (this.isMeantFor(message, peer)) this.ask(message, peer, false);
    }
    this.watches.changed(peer);
  }

  /**
   * A peer that we took for a stock one has turned out to be a fork, so it can tell us after all
   * whether it dropped any of our streams.
   */
  recognised(peer: Peer): void {
    // Below its floor, the streams may have gone to a stock page that it has replaced.
    for (const message of this.history.after(peer.floors.get(peer.heardSid) ?? peer.since)) {
      const { streamId, role } = message.content!;
      if (!streamId || role === Role.Chunk || message.isWrittenOff) continue;
      const watch = this.open.get(message);
      if (!this.isMeantFor(message, peer) || watch?.lacking.includes(peer.identity)) continue;
      watch?.verdicts.delete(peer);
      this.ask(message, peer, false);
      this.review(message);
    }
  }

  /** An agent's link has ended, so the `unconfirmed` messages can no longer be repaired. */
  linkEnded(agent: Peer, unconfirmed: Message[]): void {
    for (const message of unconfirmed) {
      if (!this.isOwedTo(agent, message)) continue;
      // If the message's first packet still waits at the agent, the agent has no handler for it.
      const { first } = message.origin;
      const isUnwanted = touches(agent.ack.waiting, first - 1, first);
      this.markLacking(message, agent, isUnwanted ? Verdict.Dropped : Verdict.NoAnswer);
      this.review(message);
    }
  }

  /** An agent without a link has timed out. It may have been dead since it last answered a ping. */
  agentLost(agent: Peer): void {
    const since = this.context.now - DROP_TIME;
    const messages = this.history
      .after(agent.accountedUpTo)
      .filter(({ writtenAt }) => writtenAt > since);
    // If we cannot ping, we do not know when the agent was last alive, and report nothing, as for
    // any stock peer.
    if (this.context.canSendFrames) this.linkEnded(agent, messages);
  }

  /** Our SID or our permission is gone, and only the addressees can still say what arrived. */
  writeOff(): void {
    for (const message of this.prover.writeOff()) {
      if (message.state === MessageState.Closed) continue;
      const earlier = this.open.get(message);
      const asked = [...(earlier?.pending.values() ?? [])];
      asked.forEach((pendingAck) => this.watches.withdraw(pendingAck));
      if (earlier) this.end(earlier);
      const watch = this.watch(message);
      this.unresolved.add(message);
      earlier?.verdicts.forEach((verdict, peer) => this.recordVerdict(watch, peer, verdict, false));
      for (const { peer } of asked) this.ask(message, peer, false);
      for (const peer of this.addressees(message)) this.ask(message, peer, false);
      this.review(message);
    }
  }

  /**
   * We are leaving, which ends repair. Marks what these forks have not confirmed, so that it is
   * reported.
   */
  abandon(forks: Peer[]): void {
    for (const message of forks.length ? this.history.after(this.history.expired) : []) {
      for (const peer of forks) {
        const isOpen = message.frame.n > Math.max(peer.ack.receivedUpTo, peer.floor ?? 0);
        if (!isOpen || !message.isFramed || !this.isMeantFor(message, peer)) continue;
        const pendingAck = this.open.get(message)?.pending.get(peer);
        if (pendingAck) pendingAck.isOwed = true;
        else this.ask(message, peer, true);
      }
    }
  }

  /** Updates the watches of messages that have been accepted or written off since the last tick. */
  tick(): void {
    const { unaccepted } = this;
    while ((unaccepted.at(0)?.frame.n ?? Infinity) <= this.prover.settled) {
      const message = unaccepted.shift()!;
      const watch = this.open.get(message);
      if (watch) watch.wasSettled = true;
      if (message.isWatched && !message.isWrittenOff) message.origin.watched(message, 'accepted');
      this.review(message);
    }
  }

  private addressees(message: Message): readonly Peer[] {
    if (message.audience.length) return message.audience;
    return this.roster.expected().filter((peer) => this.isMeantFor(message, peer));
  }

  /** A stream is for those who were there for its header. */
  private isMeantFor({ audience, origin }: Message, peer: Peer): boolean {
    return isFor(audience, peer) && peer.since < origin.first;
  }

  /**
   * Whether it is a failure if the agent lacks this message. An agent that leaves on purpose is not
   * owed broadcasts, except for chat, which the user typed for it.
   */
  private isOwedTo(agent: Peer, message: Message): boolean {
    const hasHungUp = agent.hasLeft || agent.hasSaidBye;
    const isForAgent = message.audience.length > 0 || message.purpose === Purpose.Chat;
    const isOpen = message.state !== MessageState.Closed;
    return isOpen && this.isMeantFor(message, agent) && (isForAgent || !hasHungUp);
  }

  /** Gives the verdict that this addressee may lack the message. */
  private markLacking(message: Message, peer: Peer, verdict = Verdict.NoAnswer): void {
    const watch = this.watch(message);
    const pendingAck = watch.pending.get(peer);
    if (pendingAck) this.watches.withdraw(pendingAck);
    if (!watch.lacking.includes(peer.identity)) this.recordVerdict(watch, peer, verdict, true);
  }

  private ask(message: Message, peer: Peer, isOwed: boolean): void {
    const watch = this.watch(message);
    if (watch.pending.has(peer) || watch.verdicts.has(peer)) return;
    const { frame, origin, isFramed } = message;
    const range = { start: origin.first - 1, after: frame.n - 1, last: frame.n };
    this.watches.ask({
      watch,
      peer,
      ...range,
      isUnframed: !isFramed,
      since: this.context.now,
      isOwed,
    });
  }

  private watch(message: Message): MessageWatch {
    const known = this.open.get(message);
    if (known) return known;
    const { isWrittenOff, origin, audience, content } = message;
    const isUrgent = origin.hasStatus && content!.role !== Role.Chunk;
    const watch: MessageWatch = {
      message,
      pending: new Map(),
      verdicts: new Map(),
      lacking: [],
      declined: [],
      wasSettled: false,
      stallTimeout: GRACE_AFTER_LOSS,
      // Repair can bring it for as long as it is retained.
      notBefore: isWrittenOff ? 0 : message.writtenAt + this.context.config.maxAge,
      probeAfter: isUrgent || isWrittenOff ? 0 : 2 * ackInterval(this.roster.size),
      isUrgent,
      // The verdict must come at once, so that a stock reader's stream is aborted before the
      // remaining chunks are written.
      skipsForkWait: isWrittenOff && content!.role !== Role.Whole,
      isDirected: audience.length > 0,
      judged: ({ peer, isOwed }: PendingAck, verdict) =>
        this.recordVerdict(watch, peer, verdict, isOwed),
      answered: () => this.review(message),
    };
    this.open.set(message, watch);
    this.unaccepted.push(message);
    message.isWatched = true;
    origin.watched(message, 'begun');
    return watch;
  }

  private recordVerdict(watch: MessageWatch, peer: Peer, verdict: Verdict, isOwed: boolean): void {
    const { message } = watch;
    const { identity } = peer;
    const isDeclined = verdict === Verdict.Dropped && !!peer.link && !message.audience.length;
    const isMissed = message.isWrittenOff
      ? verdict !== Verdict.Delivered
      : verdict === Verdict.Dropped || (verdict === Verdict.NoAnswer && isOwed);
    const isLacking = isMissed && !isDeclined;
    watch.verdicts.set(peer, verdict);
    if (isDeclined) watch.declined.push(peer);
    if (isLacking) watch.lacking.push(identity);
    message.origin.judged(message, identity, verdict === Verdict.Delivered, isLacking);
  }

  /**
   * Ends a watch, and reports the message if anyone may lack it. A message gets one report, which
   * lists all such addressees, so this waits for every verdict and for the server.
   */
  private review(message: Message): void {
    const watch = this.open.get(message);
    if (!watch || watch.pending.size) return;
    const { lacking, declined, verdicts } = watch;
    const { isWrittenOff, frame } = message;
    // A broadcast that agents do not take is a failure only if nobody else could have taken it.
    if (declined.length && this.addressees(message).every((peer) => declined.includes(peer)))
      lacking.push(...declined.map(({ identity }) => identity));
    declined.length = 0;
    if (frame.n > this.prover.settled) {
      // If presumed acceptance was taken back, the message has to wait for acceptance again.
      if (watch.wasSettled) this.unaccepted.push(message);
      watch.wasSettled = false;
      return lacking.length ? this.prover.await(frame.n) : undefined;
    }
    // A written-off message with no known addressee is reported with no identities, which stands
    // for everyone.
    if (lacking.length || (isWrittenOff && !verdicts.size)) {
      const reason = DataDeliveryErrorReason.Unconfirmed;
      this.queue.fail(message, { reason, identities: lacking, isAccepted: !isWrittenOff });
    }
    this.end(watch);
  }

  private end({ message }: MessageWatch): void {
    this.open.delete(message);
    this.unresolved.delete(message);
    message.isWatched = false;
    message.origin.watched(message, 'ended');
  }
}

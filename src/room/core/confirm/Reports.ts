import type { Context } from '../Context';
import { DataDeliveryErrorReason } from '../Failure';
import { Fifo } from '../Fifo';
import { type Message, MessageState, Purpose, Role } from '../Message';
import { GRACE_AFTER_LOSS, SENDER_WAIT } from '../limits';
import { type Peer, isFor } from '../peers/Peer';
import type { Roster } from '../peers/Roster';
import { ackInterval } from '../receive/Receipts';
import type { History } from '../send/History';
import type { SendQueue } from '../send/SendQueue';
import { touches } from '../wire/Ranges';
import type { Prover } from './Prover';
import { Verdict, type Watch, type Watches, type Witness } from './Watches';

/** The server drops a participant at most this long after it went silent. */
const DROP_TIME = 30_000;

interface MessageWatch extends Watch {
  readonly message: Message;
  /** The verdicts so far, and the identities that a report would name. */
  readonly verdicts: Map<Peer, Verdict>;
  readonly lacking: string[];
  /** The agents that had no use for this broadcast. */
  readonly declined: Peer[];
  /** Whether it has left `unaccepted`. */
  wasSettled: boolean;
}

/**
 * Watches single messages, tells their calls each verdict, and reports those that an addressee lacks
 * with nobody else to tell. A plain broadcast needs no watch unless our own uplink or leaving fails it.
 */
export class Reports {
  /** Written-off messages whose fate is open, oldest first. */
  readonly doubts = new Set<Message>();

  private readonly open = new Map<Message, MessageWatch>();

  /** Watched messages that wait for the server's word. */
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
    const isKey = role !== Role.Chunk && (origin.hasStatus || !!streamId);
    const { unresponsive } = this.roster;
    if (!isKey && !audience.length && !missed.length && !unresponsive.size) return;
    if (isKey && origin.hasStatus) {
      this.watch(message);
      this.prover.await(frame.n);
    }
    for (const peer of missed) this.ask(message, peer, true);
    for (const peer of unresponsive) if (this.isOwedTo(peer, message)) this.lack(message, peer);
    for (const peer of isKey || audience.length ? this.addressees(message) : []) {
      const isAway = !!audience.length && peer.isAway;
      const isNew = this.context.now < peer.introducedBy + SENDER_WAIT;
      const maySay = isFramed && (peer.canConfirm || isNew);
      if (isAway || maySay || (isKey && origin.hasStatus)) this.ask(message, peer, isAway);
    }
    this.review(message);
  }

  /** The page is going. What the server has not accepted was meant for it too. */
  ended(peer: Peer): void {
    if (!this.roster.isExpected(peer) && !peer.announcedSid) return;
    for (const message of this.history.after(this.prover.settled)) {
      if (this.isMeantFor(message, peer)) this.ask(message, peer, false);
    }
    this.watches.changed(peer);
  }

  /** An agent's link has ended, and nothing will bring it these any more. */
  linkEnded(agent: Peer, unconfirmed: Message[]): void {
    for (const message of unconfirmed) {
      if (!this.isOwedTo(agent, message)) continue;
      // If its first packet still waits there, the agent has no handler for it.
      const { first } = message.origin;
      const isUnwanted = touches(agent.ack.waiting, first - 1, first);
      this.lack(message, agent, isUnwanted ? Verdict.Dropped : Verdict.Silent);
      this.review(message);
    }
  }

  /** An agent without a link has timed out. It may have been dead since it last answered a ping. */
  agentLost(agent: Peer): void {
    const since = this.context.now - DROP_TIME;
    const messages = this.history
      .after(agent.outlived)
      .filter(({ writtenAt }) => writtenAt > since);
    // Without pings there is no telling, as with any stock peer.
    if (this.context.canSendFrames) this.linkEnded(agent, messages);
  }

  /** Our SID or our permission is gone, and only the addressees can still say what arrived. */
  writeOff(): void {
    for (const message of this.prover.writeOff()) {
      if (message.state === MessageState.Closed) continue;
      const earlier = this.open.get(message);
      const asked = [...(earlier?.pending.values() ?? [])];
      asked.forEach((witness) => this.watches.withdraw(witness));
      if (earlier) this.end(earlier);
      const watch = this.watch(message);
      this.doubts.add(message);
      earlier?.verdicts.forEach((verdict, peer) => this.note(watch, peer, verdict, false));
      for (const { peer } of asked) this.ask(message, peer, false);
      for (const peer of this.addressees(message)) this.ask(message, peer, false);
      this.review(message);
    }
  }

  /** We are leaving, and with us the repair of what these forks have not confirmed. */
  abandon(forks: Peer[]): void {
    for (const message of forks.length ? this.history.after(this.history.expired) : []) {
      for (const peer of forks) {
        const isOpen = message.frame.n > Math.max(peer.ack.reach, peer.floor ?? 0);
        if (!isOpen || !message.isFramed || !this.isMeantFor(message, peer)) continue;
        const witness = this.open.get(message)?.pending.get(peer);
        if (witness) witness.isOwed = true;
        else this.ask(message, peer, true);
      }
    }
  }

  /** Passes on the server's word. */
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

  /** An agent that hangs up during our broadcasts is no failure, but a typed line was meant for it. */
  private isOwedTo(agent: Peer, message: Message): boolean {
    const hasHungUp = agent.hasLeft || agent.hasSaidBye;
    const isForAgent = message.audience.length > 0 || message.purpose === Purpose.Chat;
    const isOpen = message.state !== MessageState.Closed;
    return isOpen && this.isMeantFor(message, agent) && (isForAgent || !hasHungUp);
  }

  /** Gives the verdict that this addressee may lack the message. */
  private lack(message: Message, peer: Peer, verdict = Verdict.Silent): void {
    const watch = this.watch(message);
    const witness = watch.pending.get(peer);
    if (witness) this.watches.withdraw(witness);
    if (!watch.lacking.includes(peer.identity)) this.note(watch, peer, verdict, true);
  }

  private ask(message: Message, peer: Peer, isOwed: boolean): void {
    const watch = this.watch(message);
    if (watch.pending.has(peer) || watch.verdicts.has(peer)) return;
    const { frame, origin, isFramed } = message;
    const range = { start: origin.first - 1, after: frame.n - 1, last: frame.n };
    this.watches.ask({ watch, peer, ...range, isBare: !isFramed, since: this.context.now, isOwed });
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
      patience: GRACE_AFTER_LOSS,
      // Repair can bring it for as long as it is retained.
      notBefore: isWrittenOff ? 0 : message.writtenAt + this.context.config.maxAge,
      probeAfter: isUrgent || isWrittenOff ? 0 : 2 * ackInterval(this.roster.size),
      isUrgent,
      // A stock reader must be cut off before the rest of its stream is written.
      skipsForkWait: isWrittenOff && content!.role !== Role.Whole,
      isDirected: audience.length > 0,
      judged: ({ peer, isOwed }: Witness, verdict) => this.note(watch, peer, verdict, isOwed),
      answered: () => this.review(message),
    };
    this.open.set(message, watch);
    this.unaccepted.push(message);
    message.isWatched = true;
    origin.watched(message, 'begun');
    return watch;
  }

  private note(watch: MessageWatch, peer: Peer, verdict: Verdict, isOwed: boolean): void {
    const { message } = watch;
    const { identity } = peer;
    const isDeclined = verdict === Verdict.Dropped && !!peer.link && !message.audience.length;
    const isMissed = message.isWrittenOff
      ? verdict !== Verdict.Has
      : verdict === Verdict.Dropped || (verdict === Verdict.Silent && isOwed);
    const isLacking = isMissed && !isDeclined;
    watch.verdicts.set(peer, verdict);
    if (isDeclined) watch.declined.push(peer);
    if (isLacking) watch.lacking.push(identity);
    message.origin.judged(message, identity, verdict === Verdict.Has, isLacking);
  }

  /** The one report names all who may lack the message, so it waits for each of them and for the server. */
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
      // The presumption was taken back, so it waits for the server's word again.
      if (watch.wasSettled) this.unaccepted.push(message);
      watch.wasSettled = false;
      return lacking.length ? this.prover.await(frame.n) : undefined;
    }
    // With nobody to vouch for it, the report names nobody, and so stands for all.
    if (lacking.length || (isWrittenOff && !verdicts.size)) {
      const reason = DataDeliveryErrorReason.Unconfirmed;
      this.queue.fail(message, { reason, identities: lacking, isAccepted: !isWrittenOff });
    }
    this.end(watch);
  }

  private end({ message }: MessageWatch): void {
    this.open.delete(message);
    this.doubts.delete(message);
    message.isWatched = false;
    message.origin.watched(message, 'ended');
  }
}

import type { Context } from '../Context';
import type { Prover } from '../confirm/Prover';
import type { Reports } from '../confirm/Reports';
import type { Watches } from '../confirm/Watches';
import type { Arrival, Disposition } from '../events';
import type { Pinger } from '../fallback/Pinger';
import type { StockGaps } from '../fallback/StockGaps';
import { GRACE_AFTER_LOSS } from '../limits';
import type { AgentLink } from '../peers/AgentLink';
import type { Ack, Peer } from '../peers/Peer';
import type { Roster } from '../peers/Roster';
import type { Announcer } from '../repair/Announcer';
import type { Repairer } from '../repair/Repairer';
import type { Controls } from '../send/Controls';
import type { Numbering } from '../send/Numbering';
import { touches } from '../wire/Ranges';
import { type Frame, Kind } from '../wire/frame';
import { writePingAnswer } from '../wire/ping';
import { ReorderBuffer } from './ReorderBuffer';
import { AckTracker } from './AckTracker';

/** Dispatches each packet from the reliable channel to the part of the core that handles it. */
export class Receiver {
  /** The memory that the reorder buffers hold behind holes. */
  readonly held = { bytes: 0 };

  /**
   * A reorder buffer is kept after its sender is given up, so that nothing is delivered twice if
   * the sender returns.
   */
  private readonly buffers = new Map<Peer, ReorderBuffer>();

  /**
   * The buffers with an Ask outstanding or an Ack due, so that a tick does not visit the whole
   * room.
   */
  private readonly busy = new Set<ReorderBuffer>();

  constructor(
    private readonly context: Context,
    private readonly roster: Roster,
    private readonly numbering: Numbering,
    private readonly controls: Controls,
    private readonly announcer: Announcer,
    private readonly repairer: Repairer,
    private readonly prover: Prover,
    private readonly watches: Watches,
    private readonly reports: Reports,
    private readonly pinger: Pinger,
    private readonly stockGaps: StockGaps,
  ) {}

  /** Whether we have an Ack pending for a fork or a linked agent. */
  get owesAck(): boolean {
    const isOwed = [...this.busy].some(({ ackTracker }) => ackTracker.ackAt < Infinity);
    return isOwed || [...this.roster.linked.values()].some((link) => link.owesAck);
  }

  receive(packet: Arrival): void {
    const { context, roster } = this;
    const { sid, frame, isOnBehalf } = packet;
    const identity = this.writerOf(packet);
    // An agent that writes under another's identity may have a SID that is not announced yet.
    const isOwn = isOnBehalf ? roster.ownerOf(sid) === identity : roster.isOwnSid(identity, sid);
    if (!frame || !context.config.repair || !isOwn) return this.receiveStock(packet);

    const { epoch, wasFork } = roster.find(identity) ?? {};
    const peer = roster.hear(identity, sid, frame.epoch);
    // A frame for an earlier page of our identity only shows that its sender is a fork.
    if (!frame.to || frame.to === context.epoch) this.receiveFrame(peer, packet, frame);
    if (!wasFork) this.reports.recognised(peer);
    if (epoch !== frame.epoch) {
      // Messages directed to this fork while we took it for a stock peer have had no tip or probe
      // yet.
      if (peer.directed) this.announcer.probe(peer);
      this.watches.changed(peer);
    }
  }

  receiveLinked(identity: string, sid: string, link: AgentLink, ack: Ack): void {
    // When an earlier link ended, the agent's grace period was cut short. A new link gets the full
    // one.
    if (!this.roster.get(identity).link) this.roster.get(identity).grace = GRACE_AFTER_LOSS;
    const peer = this.roster.hear(identity, sid, ack.epoch);
    // A link's first ack only marks where the link begins, and proves nothing.
    if (peer.link && ack.receivedUpTo > peer.ack.receivedUpTo) {
      peer.advancedAt = this.context.now;
      if (!link.misses(ack.receivedUpTo - 1, ack.receivedUpTo)) this.prover.prove(ack.receivedUpTo);
    }
    this.roster.unresponsive.delete(peer);
    this.roster.linked.set(Object.assign(peer, { link, ack, hasSent: true }), link);
    this.watches.changed(peer);
  }

  settle(packet: Arrival, disposition: Disposition): void {
    const { frame } = packet;
    const buffer = this.buffers.get(this.roster.find(this.writerOf(packet))!);
    if (buffer?.epoch !== frame!.epoch) return;
    buffer.ackTracker.settle(frame!.n, disposition);
    if (buffer.isBusy) this.busy.add(buffer);
  }

  /**
   * Handles pings and their answers, and notes whether we can read the sender. An encrypted packet
   * comes here after decryption, even if that failed.
   */
  read({ identity, sequence, ping }: Arrival, isReadable: boolean): void {
    const peer = this.roster.find(identity);
    if (peer) this.pinger.heard(peer, isReadable);
    if (peer && !ping) peer.hasSent = true;
    if (!ping || !identity) return;
    if (!ping.isAnswer) return this.controls.sendControl(writePingAnswer(ping.id), [identity]);
    const answered = peer && this.pinger.answered(peer, ping.id);
    // A ping from before a reconnect proves nothing: it may have gone through a server node that
    // discarded the data ahead of it.
    if (!peer || !answered?.isCurrent) return;
    this.prover.prove(answered.n);
    peer.accountedUpTo = Math.max(peer.accountedUpTo, answered.n);
    if (sequence) this.stockGaps.clear(peer);
  }

  ended(peer: Peer): void {
    this.buffers.get(peer)?.end();
  }

  forget(peer: Peer): void {
    this.ended(peer);
    this.buffers.delete(peer);
  }

  reconnected(): void {
    for (const buffer of this.buffers.values()) {
      buffer.reconnected();
      if (buffer.isBusy) this.busy.add(buffer);
    }
  }

  /** Sends the Acks that are not due yet. */
  ackAll(): void {
    for (const { ackTracker } of this.busy) if (ackTracker.ackAt < Infinity) ackTracker.send();
  }

  giveUpAll(): void {
    this.busy.forEach((buffer) => buffer.giveUp());
  }

  tick(): void {
    this.busy.forEach((buffer) => (buffer.isBusy ? buffer.tick() : this.busy.delete(buffer)));
  }

  /**
   * The server strips the identity from a hidden sender's packets, but leaves the SID. A fork writes
   * frames until it learns that it is hidden. Its reorder buffer must count those packets, or it
   * would ask for them once the sender is shown again, and the app would get them twice.
   */
  private writerOf({ identity, sid, frame }: Arrival): string {
    if (identity || !frame) return identity;
    return this.roster.all().find((peer) => peer.floors.has(sid))?.identity ?? '';
  }

  private receiveStock(packet: Arrival): void {
    const { roster, stockGaps } = this;
    const { identity, sid, sequence, frame, isOnBehalf, isEncrypted, isAbort, ping } = packet;
    // Forks send pings, answers and stream aborts without a sequence, so those are no sign of a
    // stock page.
    const isOwn =
      !isOnBehalf && !((ping || isAbort) && !sequence) && roster.isOwnSid(identity, sid);
    // Only the link can tell whether a new SID is still the same agent, so a linked agent's plain
    // packets do not update the roster.
    const isHeard = isOwn && !roster.find(identity)?.link;
    const writer = isHeard ? roster.hear(identity, sid, 0) : roster.find(roster.ownerOf(sid) ?? '');
    if (writer && sequence && !writer.epoch) stockGaps.hear(writer, packet);
    if (frame && (frame.kind !== Kind.Data || frame.to)) return;
    if (!identity && !ping) stockGaps.hearNameless();
    if (!isEncrypted) this.read(packet, true);
    if (!ping) this.context.emit({ type: 'deliver', packet, isNumbered: false });
  }

  private receiveFrame(peer: Peer, packet: Arrival, frame: Frame): void {
    const { now } = this.context;
    if (frame.clock) peer.clock = { theirs: frame.clock, ours: now };
    if (frame.kind === Kind.Hello) {
      this.receiveHello(peer, frame);
    } else if (frame.kind === Kind.Ask || frame.kind === Kind.Ack) {
      if (frame.to && frame.n <= this.numbering.last) this.receiveReply(peer, frame);
    } else {
      if (frame.kind === Kind.Answer || frame.round || (frame.to && frame.kind <= Kind.Mark))
        peer.endRoundTrip(now);
      if (frame.n) peer.hasSent = true;
      const buffer = this.bufferOf(peer, frame.epoch);
      buffer.receive(packet, frame);
      if (buffer.isBusy) this.busy.add(buffer);
      if (frame.kind === Kind.Bye) this.roster.hearBye(peer);
    }
  }

  private receiveHello(peer: Peer, { n, sids }: Frame): void {
    const before = peer.hello;
    if (n <= before) return;
    peer.hello = n;
    // The peer has reconnected and may have lost our last probe or Ask, so stop timing that round
    // trip.
    peer.timedRequest = undefined;
    this.roster.lowerFloor(peer, sids);
    this.announcer.welcome(peer, before === 0);
    this.watches.changed(peer);
    this.buffers.get(peer)?.retry();
  }

  private receiveReply(peer: Peer, frame: Frame): void {
    const { numbering } = this;
    const { now } = this.context;
    const { kind, epoch, n, until = n, holes = [], dropped = [], waiting = [] } = frame;
    const receivedUpTo = kind === Kind.Ask ? n : Math.min(Math.max(n, until), numbering.last);
    this.roster.lowerFloor(peer, frame.sids);
    if (receivedUpTo > peer.received) peer.advancedAt = now;
    peer.received = Math.max(peer.received, receivedUpTo);
    if (kind === Kind.Ask) {
      peer.endRoundTrip(now);
      this.repairer.asks.set(peer, frame);
    } else if (receivedUpTo >= peer.ack.receivedUpTo && n >= peer.ack.deliveredUpTo) {
      if (frame.round) peer.endRoundTrip(now, receivedUpTo);
      peer.ack = { epoch, deliveredUpTo: n, receivedUpTo, holes, dropped, waiting };
      this.announcer.acked(peer);
      this.watches.changed(peer);
      // A number that the peer skipped as a hole does not prove that the server read it.
      const isLastIn = (ranges: readonly number[]): boolean =>
        touches(ranges, receivedUpTo - 1, receivedUpTo);
      if (!isLastIn(holes) || isLastIn(dropped))
        this.prover.prove(Math.min(receivedUpTo, numbering.lastFramed(peer)));
    }
  }

  private bufferOf(peer: Peer, epoch: number): ReorderBuffer {
    const { context, controls } = this;
    let buffer = this.buffers.get(peer);
    if (buffer?.epoch !== epoch) {
      buffer?.end();
      const ackTracker = new AckTracker(context, this.roster, controls, peer, epoch);
      this.buffers.set(
        peer,
        (buffer = new ReorderBuffer(context, controls, peer, epoch, ackTracker, this.held)),
      );
    }
    return buffer;
  }
}

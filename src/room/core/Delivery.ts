import { type Config, Context, type Host } from './Context';
import { DataDeliveryErrorReason } from './Failure';
import { type Message, MessageState } from './Message';
import { Flushes } from './confirm/Flushes';
import { Prover } from './confirm/Prover';
import { Reports } from './confirm/Reports';
import { Watches } from './confirm/Watches';
import { type Effect, type Event, type Join, UplinkState, type TransportSample } from './events';
import { Pinger } from './fallback/Pinger';
import { StockGaps } from './fallback/StockGaps';
import type { AgentLink } from './peers/AgentLink';
import { Departure, MAX_ROUND_TRIP, type Peer, type PeerInfo, isFor } from './peers/Peer';
import { Roster } from './peers/Roster';
import { Receiver } from './receive/Receiver';
import { Announcer } from './repair/Announcer';
import { Repairer } from './repair/Repairer';
import { Channel } from './send/Channel';
import { Controls } from './send/Controls';
import { History } from './send/History';
import { Hold } from './send/Hold';
import { Numbering } from './send/Numbering';
import { SendQueue } from './send/SendQueue';
import { Transmitter } from './send/Transmitter';
import { type DataStats, peerStats } from './stats';

/**
 * The delivery rules for one session. Events go in through `handle`, and effects come out of `poll`.
 * Packets are written straight to the host's channel, since a refusal must be known at once.
 */
export class Delivery {
  readonly context: Context;

  readonly roster: Roster;

  readonly queue: SendQueue;

  private readonly channel: Channel;

  private readonly controls: Controls;

  private readonly numbering: Numbering;

  readonly history: History;

  private readonly hold: Hold;

  private readonly transmitter: Transmitter;

  private readonly announcer: Announcer;

  private readonly repairer: Repairer;

  private readonly pinger: Pinger;

  private readonly prover: Prover;

  private readonly watches: Watches;

  private readonly reports: Reports;

  private readonly flushes: Flushes;

  private readonly stockGaps: StockGaps;

  private readonly receiver: Receiver;

  private lastJoin?: Join;

  /**
   * Pauses the queue during an ICE restart. A packet could reach the old server node, which
   * discards it, and later ones would then overtake it.
   */
  private isPathChanging = false;

  /** `lastSequence`: where the wire sequence stands, if the SID is older than this session. */
  // prettier-ignore
  constructor(host: Host, config: Config, lastSequence = 0) {
    const context = (this.context = new Context(host, config));
    const roster = (this.roster = new Roster(context, {
      floorAt: (peer, joinedAt) => this.floorAt(peer, joinedAt),
      ended: (peer, link) => this.ended(peer, link),
      forgotten: (peer) => this.forget(peer),
    }));
    // A linked agent waits this long for us to reconnect, so queued messages must not expire
    // sooner.
    const queue = (this.queue = new SendQueue(context, () =>
      roster.linked.size ? (this.lastJoin?.returnWindow ?? 0) : 0,
    ));
    const channel = (this.channel = new Channel(host));
    const controls = (this.controls = new Controls(context, channel));
    const numbering = (this.numbering = new Numbering(context.epoch));
    const history = (this.history = new History(context));
    const hold = (this.hold = new Hold(context, roster, queue));
    const announcer = (this.announcer = new Announcer(context, numbering, roster, controls));
    const repairer = (this.repairer = new Repairer(context, channel, history, numbering));
    const pinger = (this.pinger = new Pinger(context, roster, numbering, controls));
    const prover = (this.prover = new Prover(context, roster, channel, history, numbering, pinger));
    const watches = (this.watches = new Watches(context, announcer));
    const reports = (this.reports = new Reports(context, roster, queue, history, prover, watches));
    const stockGaps = (this.stockGaps = new StockGaps(context, pinger));
    this.flushes = new Flushes(context, roster, queue, numbering, prover, watches, reports);
    this.transmitter = new Transmitter(
      context, roster, channel, queue, hold, history, numbering, prover, (message) => this.written(message),
    );
    this.receiver = new Receiver(
      context, roster, numbering, controls, announcer, repairer, prover, watches, reports, pinger, stockGaps,
    );
    this.transmitter.restart(lastSequence);
  }

  get lastNumber(): number {
    return this.numbering.last;
  }

  get lastSequence(): number {
    return this.numbering.last - this.transmitter.base;
  }

  /**
   * Whether the uplink is open and no replay is pending, so that an answer to a ping or a barrier
   * sent now covers every packet written so far.
   */
  get isCaughtUp(): boolean {
    return this.context.uplink === UplinkState.Open && !this.transmitter.isReplaying;
  }

  /** Whether a Leave now could overtake data that the server has not read. */
  get hasUnread(): boolean {
    return this.prover.certain < this.numbering.last;
  }

  /**
   * Whether we must get our last Acks and our Bye out before leaving, or forks would report lost
   * messages.
   */
  get owesBye(): boolean {
    return this.context.canSendFrames && (this.announcer.owesTip || this.receiver.owesAck);
  }

  /** Whether leaving now could lose nothing. */
  get isIdle(): boolean {
    const { context, reports, repairer } = this;
    const isBusy =
      context.counters.queued || reports.unresolved.size || repairer.isBusy || this.owesBye;
    return !isBusy && !this.hasUnread && !this.peersOwingAck().some((peer) => !peer.hasLeft);
  }

  stats(): DataStats {
    const { history } = this;
    const peers = peerStats(this.roster.expected(), history.after(0), this.prover.settled);
    return { ...this.context.counters, ...history.size, peers };
  }

  poll(): Effect | undefined {
    return this.context.effects.shift();
  }

  handle(event: Event, now: number): void {
    const { context, queue, receiver, prover } = this;
    context.now = now;
    switch (event.type) {
      case 'send':
        queue.put(event.message);
        return this.pump();
      case 'withdraw':
        if (event.message.state === MessageState.Written) return;
        if (event.failure) queue.fail(event.message, event.failure);
        else queue.close(event.message);
        return context.alarm();
      case 'sendControl':
        return this.controls.sendControl(event.bytes, event.destinations);
      case 'linkHeard':
        receiver.receiveLinked(event.identity, event.sid, event.link, event.ack);
        return this.tick();
      case 'linkFrames':
        event.packets.forEach((bytes) => this.controls.sendControl(bytes, [event.peer.identity]));
        return this.pump();
      case 'linkEnded':
        return this.endLink(event.peer, event.isSilent);
      case 'flush':
        this.flushes.add(event.flush);
        return this.tick();
      case 'cancelFlush':
        return this.flushes.cancel(event.flush);

      case 'packet':
        receiver.receive(event.packet);
        return this.reply();
      case 'decrypted':
        receiver.read(event.packet, event.isReadable);
        return this.reply();
      case 'settled':
        receiver.settle(event.packet, event.disposition);
        return this.reply();

      case 'joined':
        return this.join(event);
      case 'announced':
        return this.announce(event.peer);
      case 'departed':
        return this.depart(this.roster.get(event.identity), event.sid, event.how);
      case 'listed':
        return event.sid === this.lastJoin?.sid ? this.hold.listed() : undefined;
      case 'permitted':
        return this.permit(event.canPublish, event.isHidden);

      case 'uplink':
        return this.setUplink(event.state);
      case 'resumed':
        return this.resume(event.lastSequence);
      case 'pathChanging':
        this.isPathChanging = prover.isMigrationPossible;
        return;
      case 'pathChanged':
        if (prover.isMigrationPossible) this.transmitter.startReplay(true);
        prover.pathChanged();
        this.isPathChanging = false;
        return this.tick();
      case 'sidLost':
        return this.loseSid();
      case 'channelReplaced':
        this.channel.counter.restart(this.channel.offset, false);
        if (this.lastJoin?.keepsSequence) this.transmitter.startReplay();
        else this.reports.writeOff();
        return this.tick();
      case 'bufferLow':
        this.transmitter.bufferRanLow();
        return this.pump();
      case 'sampled':
        return this.observe(event.sample);
      case 'barrierAnswered':
        return prover.accept(event.n);
      case 'closeAnswered':
        return prover.prove(this.numbering.last);

      case 'bye':
        receiver.ackAll();
        this.announcer.sayBye();
        return this.pump();
      case 'end':
        return this.end(event.isOwnChoice);
      case 'tick':
        context.wakeAt = Infinity;
        return this.tick();
    }
  }

  private tick(): void {
    const { context, prover } = this;
    const isUp = context.uplink !== UplinkState.Down;
    this.queue.peek();
    this.pump();
    if (isUp) this.roster.tick();
    if (isUp) this.receiver.tick();
    this.roster.linked.forEach((link) => link.tick());
    this.review();
    if (isUp) this.announcer.tick();
    if (context.uplink === UplinkState.Open) prover.tick(this.isCaughtUp);
    this.history.prune(prover.certain);
    this.pump();
  }

  /** Settles the watches, reports and flushes whose outcome is known by now. */
  private review(): void {
    this.reports.tick();
    this.watches.tick();
    this.flushes.tick();
  }

  /**
   * Makes every write to the channel, by priority: replay, control packets, repairs, then the
   * queue.
   */
  private pump(): void {
    const { context, transmitter, controls, repairer } = this;
    if (context.uplink === UplinkState.Open && transmitter.replay()) {
      this.prover.awaitsReplay = false;
      if (!controls.isEmpty) controls.write();
      if (repairer.asks.size && context.canSendFrames) repairer.serve();
      if (context.canPublish && !this.isPathChanging) {
        transmitter.writeQueue();
        if (!this.hold.isOn()) return;
      }
    }
    if (context.uplink !== UplinkState.Waiting && context.canPublish) this.queue.release();
  }

  private reply(): void {
    if (!this.controls.isEmpty || this.repairer.asks.size) this.pump();
  }

  private written(message: Message): void {
    this.announcer.written(message);
    this.prover.written(message);
    if (!message.content) return;
    for (const [peer, link] of this.roster.linked)
      if (isFor(message.audience, peer)) link.carry(message);
    this.pinger.hasKey ||= message.bytes !== message.content.bytes;
    this.reports.written(message, this.hold.missedBy(message));
    if (this.flushes.waitsForQueue) this.context.alarm();
  }

  // Peers

  private join(join: Join): void {
    const { roster, hold, stockGaps } = this;
    const { sid, peers, isNewRoom } = join;
    const expected = roster.expected();
    const missing = roster.markMissing(join);
    peers.forEach((info) => this.announce(info));
    this.controls.joined(sid);
    if (this.lastJoin) {
      // Only the join response shows who joined while our last packets were being lost, so the
      // write-off waits until here.
      this.reports.writeOff();
      hold.rejoined(isNewRoom ? expected : missing, isNewRoom);
      stockGaps.rejoined();
    } else {
      hold.joined();
      stockGaps.joined(roster.expected());
    }
    this.lastJoin = join;
    this.watches.changed();
  }

  private announce(info: PeerInfo): void {
    const isNew = this.roster.announce(info);
    const peer = this.roster.get(info.identity);
    if (isNew) this.announcer.welcome(peer, false);
    this.watches.changed(peer);
    this.context.alarm();
  }

  /**
   * The floor of a peer that joined at `joinedAt`. Packets written after that and not yet accepted
   * may still be forwarded to the peer, so they stay above its floor. The floor is itself a packet
   * for the peer, since a peer that lacks it reports a gap.
   */
  private floorAt(peer: Peer, joinedAt = Infinity): number {
    const { history, prover } = this;
    let floor = this.numbering.lastFor(peer);
    for (let message; (message = history.get(floor)); floor -= 1) {
      const mayBeForwarded = floor > prover.settled && message.writtenAt > joinedAt;
      if (!mayBeForwarded && isFor(message.audience, peer)) break;
    }
    return floor;
  }

  private depart(peer: Peer, sid: string, how: Departure): void {
    const isListed = peer.present && peer.announcedSid === sid;
    if (isListed && peer.agent && !peer.link && how === Departure.Lost)
      this.reports.agentLost(peer);
    this.roster.depart(peer.identity, sid, how);
    this.watches.changed(peer);
  }

  private endLink(peer: Peer, isSilent: boolean): void {
    this.roster.end(peer);
    if (peer.present && (isSilent || peer.hasSaidBye)) this.roster.unresponsive.add(peer);
  }

  private ended(peer: Peer, link?: AgentLink): void {
    if (link) this.reports.linkEnded(peer, link.unconfirmed());
    if (link) peer.accountedUpTo = this.numbering.last;
    this.receiver.ended(peer);
    this.stockGaps.ended(peer);
    this.reports.ended(peer);
    this.repairer.asks.delete(peer);
    this.announcer.forget(peer);
  }

  private forget(peer: Peer): void {
    this.numbering.ahead.delete(peer);
    this.receiver.forget(peer);
    this.announcer.forget(peer);
  }

  /** The forks that could still get a repair for something that they have not confirmed. */
  private peersOwingAck(): Peer[] {
    return this.roster.expected().filter((peer) => {
      const settled = Math.max(
        peer.since,
        peer.floor ?? 0,
        peer.ack.receivedUpTo,
        this.history.expired,
      );
      return (
        this.context.canSendFrames && peer.canConfirm && this.numbering.lastFramed(peer) > settled
      );
    });
  }

  // Our own connection

  private permit(canPublish: boolean, isHidden: boolean): void {
    const { context } = this;
    const canSendFrames =
      context.config.repair && canPublish && !isHidden && !!this.lastJoin?.keepsSequence;
    if (isHidden) this.hold.listed();
    context.isHidden = isHidden;
    if (canPublish === context.canPublish && canSendFrames === context.canSendFrames) return;
    Object.assign(context, { canPublish, canSendFrames });
    if (!canPublish) {
      this.reports.writeOff();
      this.queue.failAll(DataDeliveryErrorReason.NotPermitted);
    }
    if (!canSendFrames) this.receiver.giveUpAll();
    else if (context.uplink === UplinkState.Open) this.announcer.greet();
    this.watches.changed();
    this.tick();
  }

  private setUplink(state: UplinkState): void {
    const { context, prover } = this;
    const { uplink: was, uplinkChangedAt: closedAt } = context;
    if (state === was || context.isEnded) return;
    context.uplink = state;
    if (state === UplinkState.Open || was === UplinkState.Open)
      context.uplinkChangedAt = context.now;
    if (was === UplinkState.Open) prover.closed();
    if (state === UplinkState.Down) this.stockGaps.disconnected();
    if (was === UplinkState.Down) {
      this.controls.dropFrames();
      this.receiver.reconnected();
      this.pinger.reconnected();
      this.stockGaps.reconnected(this.roster.expected(), closedAt);
    }
    if (state === UplinkState.Open || was === UplinkState.Down) this.roster.reopened(closedAt);
    if (state === UplinkState.Open) {
      prover.opened();
      this.announcer.greet();
      this.watches.changed();
    }
    this.tick();
  }

  /**
   * In a migration the old server node discards what we send after it answers the resume, and a
   * migration looks like any other resume. So we replay at once, and again after the ICE restart.
   */
  private resume(lastSequence: number): void {
    const { prover, transmitter } = this;
    // Without replay nothing is lost yet: the channel is the same, and SCTP still retransmits.
    if (!this.lastJoin?.keepsSequence) return;
    if (lastSequence)
      prover.resumed(Math.min(transmitter.base + lastSequence, this.numbering.last));
    prover.isMigrationPossible = true;
    // The uplink may have stayed open, with a ping still on its way through the old node.
    this.pinger.reconnected();
    this.isPathChanging = false;
    transmitter.startReplay();
    this.tick();
  }

  private loseSid(): void {
    const { channel, prover } = this;
    this.setUplink(UplinkState.Down);
    this.isPathChanging = prover.isMigrationPossible = false;
    this.transmitter.restart(0);
    channel.counter.restart(channel.offset, true);
    prover.presumption.replaceTransport();
    this.roster.interruptStockPeers();
  }

  private observe(sample: TransportSample): void {
    const { context, channel } = this;
    const { answers, bytesSent, roundTrip } = sample;
    if (roundTrip !== undefined) context.roundTrip = Math.min(roundTrip, MAX_ROUND_TRIP);
    if (bytesSent !== undefined)
      channel.counter.count({ bytes: bytesSent, answers, at: context.now }, channel.offset);
    if (channel.hasAdvanced()) this.queue.advancedAt = context.now;
    this.prover.observe(sample, this.isCaughtUp);
  }

  /** Settles everything and lets go of what was retained. */
  private end(isOwnChoice: boolean): void {
    const { context, reports, announcer } = this;
    // A peer whose probe is unanswered counts as silent even if it has sent a Leave, since a rejoin
    // sends one too.
    const isSilent = (peer: Peer): boolean =>
      announcer.isAsking(peer) || !!peer.link || !(peer.present || peer.hasLeft);
    if (isOwnChoice) reports.abandon(this.peersOwingAck().filter(isSilent));
    reports.writeOff();
    this.roster.linked.forEach((link, peer) => reports.linkEnded(peer, link.unconfirmed()));
    this.receiver.giveUpAll();
    Object.assign(context, { uplink: UplinkState.Down, isEnded: true, canSendFrames: false });
    this.watches.changed();
    reports.tick();
    this.watches.tick();
    this.queue.failAll(DataDeliveryErrorReason.Disconnected);
    this.history.prune(this.prover.settled);
  }
}

import { type Config, type Context, LinkState } from './Context';
import { DataDeliveryErrorReason, type Failure } from './Failure';
import { type Body, type Message, MessageState } from './Message';
import { type Parts, type PartsPort, assemble } from './assemble';
import type { FlushRequest } from './confirm/Flushes';
import type { Tickets } from './confirm/Tickets';
import type { Departure, PeerInfo } from './peers/Peer';
import type { Roster } from './peers/Roster';
import type { Arrival } from './receive/Arrival';
import { Counters, type DataStats } from './stats';
import { type Ping, writePingAnswer } from './wire/ping';

/** All that the rules need from outside. Only `withdraw`, `interject` and `tickets` may be called back. */
export interface Host<P> extends PartsPort<P>, Pick<Context, 'now' | 'random' | 'log'> {
  /** Asks for one `tick()` at this time, in place of any asked for before. */
  wake(at: number): void;
}

export interface Join {
  readonly sid: string;
  readonly peers: PeerInfo[];
  /** Whether the server made the room anew since our last join. */
  readonly isNewRoom: boolean;
  /** If not, it drops no duplicate, so nothing may be replayed, and stamps no SID, so frames are of no use. */
  readonly keepsSequence: boolean;
}

/** A look at a connected transport. Each figure is unset where the platform does not give it. */
export interface TransportSample {
  /** ICE consent checks that the server has answered. */
  readonly answers?: number;
  /** Bytes sent, less media. */
  readonly bytesSent?: number;
  readonly roundTrip?: number;
}

/** A place among the written packets, to which a receipt can refer later. */
export interface Position {
  readonly n: number;
  readonly offset: number;
}

/**
 * The delivery rules for one epoch: events go in through these methods, and packets, verdicts and
 * the next deadline come out through the host. `P` is whatever the host calls a received packet.
 */
export class Delivery<P extends Arrival> implements Context {
  readonly epoch: number;

  readonly counters = new Counters();

  link = LinkState.Waiting;

  speaks: boolean;

  /** Why no message may be queued. */
  private refusal?: DataDeliveryErrorReason;

  private lastJoin?: Join;

  private readonly parts: Parts<P>;

  private wakeAt = Infinity;

  /** The clock is read once for all the steps of a send. */
  private sendTime?: number;

  private lastDrained = 0;

  constructor(
    private readonly host: Host<P>,
    readonly config: Config,
    lastSequence = 0,
  ) {
    this.epoch = host.random();
    this.speaks = config.repair;
    this.parts = assemble(this, host);
    this.parts.transmitter.restart(lastSequence);
  }

  get roster(): Pick<
    Roster,
    'find' | 'expected' | 'isExpected' | 'isOwnSid' | 'ownerOf' | 'knows'
  > {
    return this.parts.roster;
  }

  get tickets(): Pick<Tickets, 'open' | 'seal' | 'fail'> {
    return this.parts.tickets;
  }

  get lastOrder(): number {
    return this.parts.queue.lastOrder;
  }

  get lastSequence(): number {
    return this.parts.transmitter.lastSequence;
  }

  get position(): Position {
    return { n: this.parts.numbering.last, offset: this.parts.channel.offset };
  }

  /** Whether the server may still lack something that was written. */
  get hasUnaccepted(): boolean {
    return this.parts.history.accepted < this.parts.numbering.last;
  }

  /** Whether all that was written is in the open channel or past it, so that a receipt covers it. */
  get isCaughtUp(): boolean {
    return this.link === LinkState.Open && !this.parts.transmitter.isReplaying;
  }

  /** Whether leaving now could lose nothing. */
  get isIdle(): boolean {
    const { doubts, repairer, ledger } = this.parts;
    const isSettled = !this.counters.queued && !this.hasUnaccepted && doubts.isEmpty;
    return isSettled && !repairer.isBusy && !(this.speaks && ledger.debtors().length);
  }

  stats(): DataStats {
    return { ...this.counters, ...this.parts.history.size, peers: this.parts.ledger.peerStats() };
  }

  // Messages of the app

  /** Takes a place in the queue, unless it has one, for a message whose body is not ready. */
  reserve(message: Message, size = 0): void {
    const { queue } = this.parts;
    if (message.state === MessageState.New) {
      if (this.refusal === undefined) queue.push(message);
      else queue.fail(message, { reason: this.refusal });
    }
    queue.fill(message, size);
  }

  send(message: Message, body: Body): void {
    this.sendTime = this.host.now();
    this.reserve(message);
    this.parts.queue.fill(message, body.bytes.length, body);
    this.pump();
    this.sendTime = undefined;
  }

  /** Ends a message that has not been written. Reports it if given a failure. */
  withdraw(message: Message, failure?: Failure): void {
    if (message.state === MessageState.Written) return;
    if (failure) this.parts.queue.fail(message, failure);
    else this.parts.queue.close(message);
    this.alarm();
  }

  /** Has a stock packet written ahead of the queue, once and without a number. */
  interject(body: Uint8Array, destinations: string[]): void {
    this.parts.controls.interject(body, destinations);
  }

  /** Returns a way to cancel it. */
  flush(request: FlushRequest): () => void {
    this.parts.flushes.add(request);
    this.tick();
    return () => this.parts.flushes.cancel(request);
  }

  // News from the server

  join(join: Join): void {
    const { roster, absentees, stockGaps, controls } = this.parts;
    const { sid, peers, isNewRoom } = join;
    const expected = roster.expected();
    const missing = roster.missFrom(peers, isNewRoom);
    peers.forEach((info) => this.introduce(info));
    const hasAgent = roster.expected().some(({ agent }) => agent);
    if (this.lastJoin) absentees.expect(isNewRoom ? expected : missing, isNewRoom, hasAgent);
    else stockGaps.begin(roster.expected());
    if (this.lastJoin && isNewRoom) stockGaps.restarted();
    controls.joined(sid);
    this.lastJoin = join;
  }

  /** The room has been told that this SID of ours is active. */
  listed(sid: string): void {
    if (sid === this.lastJoin?.sid) this.parts.absentees.listed();
  }

  permit(permitted: boolean, hidden: boolean): void {
    const { ledger, queue, doubts, inboxes, announcer } = this.parts;
    const speaks = this.config.repair && permitted && !hidden && !!this.lastJoin?.keepsSequence;
    if (permitted === (this.refusal === undefined) && speaks === this.speaks) return;
    this.refusal = permitted ? undefined : DataDeliveryErrorReason.NotPermitted;
    this.speaks = speaks;
    if (!permitted) {
      ledger.doubtUnaccepted();
      queue.failAll(DataDeliveryErrorReason.NotPermitted);
    }
    if (!speaks) {
      doubts.review(true);
      inboxes.giveUpAll();
    } else if (this.link === LinkState.Open) {
      announcer.greet();
    }
    this.tick();
  }

  announce(info: PeerInfo): void {
    this.introduce(info);
    this.alarm();
  }

  depart(identity: string, sid: string, how: Departure): void {
    this.parts.roster.depart(identity, sid, how);
    this.alarm();
  }

  // Our own connection

  setLink(link: LinkState): void {
    const { parts, link: was } = this;
    const { presumption, history, roster } = parts;
    if (link === was || this.refusal === DataDeliveryErrorReason.Disconnected) return;
    this.link = link;
    if (link === LinkState.Down) parts.stockGaps.disconnected();
    if (was === LinkState.Down) {
      parts.controls.dropFrames();
      parts.roundTrips.interrupted();
      roster.restartGraces();
      for (const part of [parts.doubts, parts.tickets, parts.inboxes, parts.pinger])
        part.reconnected();
      parts.stockGaps.reconnected(roster.expected());
    }
    if (link === LinkState.Open) {
      presumption.recover(this.now());
      parts.announcer.greet();
    } else if (was === LinkState.Open) {
      // The path may have died before we noticed.
      presumption.interrupt(history.get(history.accepted + 1)?.writtenAt ?? this.now());
    }
    this.tick();
  }

  /** The SID goes on, and the server has at least this wire sequence. */
  resume(lastSequence: number): void {
    // Without replay nothing is lost yet: the channel is the same, and SCTP still retransmits.
    if (this.lastJoin?.keepsSequence) this.parts.transmitter.replayAfter(lastSequence);
    this.tick();
  }

  /** What the channel before this one still held is lost. */
  replaceChannel(): void {
    this.parts.channel.replaced(false);
    if (!this.lastJoin?.keepsSequence) this.parts.ledger.doubtUnaccepted();
    this.resume(0);
  }

  /** Our SID is gone, and with it whatever the server had not accepted. */
  loseSid(): void {
    const { ledger, transmitter, channel, presumption, roster } = this.parts;
    this.setLink(LinkState.Down);
    ledger.doubtUnaccepted();
    transmitter.restart(0);
    channel.replaced(true);
    presumption.replaceTransport();
    roster.interruptStockPeers();
  }

  bufferRanLow(): void {
    this.parts.transmitter.bufferRanLow();
    this.pump();
  }

  hasTransmitted({ offset }: Position): boolean {
    return this.parts.channel.drained >= offset;
  }

  /** The server has everything up to this position. */
  accept({ n }: Position): void {
    this.parts.history.accept(n);
  }

  /** Due every `SAMPLE_INTERVAL` while `hasUnaccepted`. */
  observe({ answers, bytesSent, roundTrip }: TransportSample): void {
    const { presumption, channel, history, roundTrips, queue } = this.parts;
    const now = this.now();
    if (roundTrip !== undefined) roundTrips.measuredOwn(roundTrip);
    if (bytesSent !== undefined) channel.count(bytesSent, answers, now);
    const drainedOffset = channel.drained;
    if (drainedOffset > this.lastDrained) queue.advanced();
    this.lastDrained = drainedOffset;
    if (!this.isCaughtUp || !this.hasUnaccepted) return presumption.reset();
    history.accept(presumption.observe({ now, answers, drainedOffset, ...this.position }));
  }

  // Packets of peers

  receive(packet: P): void {
    const { dispatcher, controls, repairer } = this.parts;
    dispatcher.receive(packet);
    if (!controls.isEmpty || repairer.hasAsks) this.pump();
  }

  /** A delivered packet turned out to be a ping, or an answer to one. */
  receivePing({ identity, sequence }: P, { id, isAnswer }: Ping): void {
    const { roster, pinger, stockGaps } = this.parts;
    const peer = roster.find(identity);
    if (!isAnswer && identity) this.interject(writePingAnswer(id), [identity]);
    if (isAnswer && peer && pinger.answered(peer, id, sequence > 0) && sequence)
      stockGaps.settle(peer);
  }

  decrypted(identity: string, isReadable: boolean): void {
    const peer = this.parts.roster.find(identity);
    if (peer) this.parts.pinger.decrypted(peer, isReadable);
    if (!this.parts.controls.isEmpty) this.pump();
  }

  // The end

  /** Tells the forks not to wait for us. */
  sayBye(): void {
    this.parts.announcer.sayBye();
    this.pump();
  }

  /** Settles everything and lets go of what was retained. `isOwnChoice`: the room goes on without us. */
  end(isOwnChoice: boolean): void {
    const { ledger, doubts, queue, tickets, inboxes, history } = this.parts;
    this.link = LinkState.Down;
    this.refusal = DataDeliveryErrorReason.Disconnected;
    tickets.review();
    ledger.doubtUnaccepted();
    doubts.review(true);
    if (isOwnChoice && this.speaks) ledger.reportSilentForks();
    queue.failAll(DataDeliveryErrorReason.Disconnected);
    tickets.end();
    inboxes.giveUpAll();
    this.speaks = false;
    history.prune(true);
  }

  // Time

  tick(): void {
    const { parts } = this;
    this.wakeAt = Infinity;
    parts.history.prune();
    parts.queue.peek();
    this.pump();
    if (this.link === LinkState.Down) return parts.tickets.review();
    parts.roster.tick();
    parts.inboxes.tick();
    parts.doubts.review(false);
    parts.tickets.review();
    parts.flushes.review();
    parts.announcer.tick();
    if (this.isCaughtUp) parts.pinger.tick();
    this.pump();
  }

  now(): number {
    return this.sendTime ?? this.host.now();
  }

  alarm(at = this.now()): void {
    if (at < this.wakeAt) this.host.wake((this.wakeAt = at));
  }

  due(at: number): boolean {
    if (this.now() >= at) return true;
    this.alarm(at);
    return false;
  }

  random(): number {
    return this.host.random();
  }

  log(event: string, facts: Record<string, unknown>): void {
    this.host.log(event, facts);
  }

  private introduce(info: PeerInfo): void {
    const { roster, announcer } = this.parts;
    if (roster.announce(info)) announcer.welcome(roster.get(info.identity), false);
  }

  /** The one way to the channel: replay, then control packets, then repairs, then the queue. */
  private pump(): void {
    const { transmitter, controls, repairer, absentees, queue } = this.parts;
    if (this.link === LinkState.Open && transmitter.replay()) {
      if (!controls.isEmpty) controls.write();
      if (repairer.hasAsks && this.speaks) repairer.serve();
      if (!absentees.holdsQueue()) return transmitter.writeQueue();
    }
    if (this.link !== LinkState.Waiting) queue.release();
  }
}

import { Absentees } from './Absentees';
import { Announcer } from './Announcer';
import { Controls } from './Controls';
import { Doubts } from './Doubts';
import { type FlushRequest, Flushes } from './Flushes';
import { History } from './History';
import { Inboxes } from './Inboxes';
import { Numbering } from './Numbering';
import type { Peer } from './Peer';
import { Presumption } from './Presumption';
import { Repairer } from './Repairer';
import { Roster } from './Roster';
import { SendQueue } from './SendQueue';
import { Sender } from './Sender';
import { type Frame, Kind } from './frame';
import {
  type Config,
  type Context,
  DataDeliveryErrorReason,
  type DataStats,
  type Departure,
  type Failure,
  type Host,
  Link,
  type Message,
  MessageState,
  type PeerInfo,
} from './types';

/**
 * The delivery rules for one connect(): events go in through these methods, and packets, verdicts
 * and the next deadline come out through the host. `P` is whatever the host calls a packet.
 */
export class Delivery<M extends Message, P> implements Context<M, P> {
  readonly stream: number;

  link = Link.Waiting;

  permitted = true;

  speaks: boolean;

  readonly numbering: Numbering;

  readonly roster: Roster;

  readonly history: History<M>;

  readonly queue: SendQueue<M>;

  readonly sender: Sender<M>;

  readonly inboxes: Inboxes<P>;

  readonly flushes: Flushes<M>;

  private readonly presumption = new Presumption();

  private readonly announcer: Announcer;

  private readonly repairer: Repairer<M>;

  private readonly doubts: Doubts<M>;

  private readonly absentees: Absentees<M>;

  private readonly controls: Controls<M>;

  private wakeAt = Infinity;

  /** The clock is read once for all the steps of a send. */
  private sendTime?: number;

  constructor(
    readonly host: Host<M, P>,
    readonly config: Config,
    readonly stats: DataStats,
  ) {
    this.stream = host.random();
    this.speaks = config.repair;
    const numbering = (this.numbering = new Numbering(this.stream));
    const history = (this.history = new History(this));
    const queue = (this.queue = new SendQueue(this));
    const announcer = (this.announcer = new Announcer(this, numbering));
    const doubts = (this.doubts = new Doubts(this, announcer));
    const inboxes = (this.inboxes = new Inboxes(this));
    const absentees = (this.absentees = new Absentees(this, queue, doubts));
    const roster = (this.roster = new Roster(this, numbering, {
      ended: (peer) => {
        inboxes.end(peer);
        this.repairer.asks.delete(peer);
        this.reviewSoon();
      },
      forgotten: (peer) => {
        inboxes.forget(peer);
        announcer.forget(peer);
        this.sender.burst = undefined;
      },
    }));
    this.sender = new Sender(this, queue, history, numbering, roster, (packet) => {
      announcer.written(packet.audience);
      absentees.written(packet);
      if (!this.speaks) history.prune();
      if (this.flushes.pending.size) this.reviewSoon();
    });
    this.controls = new Controls(this, this.sender);
    this.repairer = new Repairer(this, this.sender, history, numbering);
    this.flushes = new Flushes(this, queue, history, numbering, roster, announcer, doubts);
  }

  /** Whether the server may still lack something that was written. */
  get hasUnaccepted(): boolean {
    return this.history.accepted < this.numbering.last;
  }

  /** Whether all that was written is in the open channel or past it, so that a receipt covers it. */
  get isCaughtUp(): boolean {
    return this.link === Link.Open && !this.sender.isReplaying;
  }

  /** Whether leaving now could lose nothing. */
  get isIdle(): boolean {
    return (
      !this.stats.queued && !this.hasUnaccepted && this.doubts.isEmpty && !this.repairer.isBusy
    );
  }

  /** Queues a message, if it has no place yet, and gives it its body. */
  send(message: M, body: Uint8Array): void {
    this.sendTime = this.host.now();
    if (message.state === MessageState.New) this.reserve(message);
    this.queue.charge(message, body.length - message.size);
    if (message.state === MessageState.Queued) message.body = body;
    this.pump();
    this.sendTime = undefined;
  }

  /** Takes a place in the queue for a message whose body is not ready. */
  reserve(message: M): void {
    if (this.permitted) this.queue.push(message);
    else this.fail(message, { reason: DataDeliveryErrorReason.NotPermitted });
  }

  /** Takes a message out of the queue if it is still there. Reports it if given a failure. */
  withdraw(message: M, failure?: Failure): void {
    if (message.state !== MessageState.Queued) return;
    if (failure) this.fail(message, failure);
    else this.close(message);
    this.alarm(this.now());
  }

  /** Has a stock packet written ahead of the queue, once and without a number. */
  interject(body: Uint8Array, destinations: string[]): void {
    this.controls.interject(body, destinations);
    this.alarm(this.now());
  }

  flush(request: FlushRequest): void {
    this.flushes.add(request);
    this.tick();
  }

  /** A new session has begun. `isNewRoom`: the server made the room anew since the last one. */
  join(sid: string, peers: PeerInfo[], isNewRoom: boolean): void {
    const expected = this.roster.expected();
    const missing = this.roster.replace(peers);
    if (this.controls.sids.length) this.absentees.expect(isNewRoom ? expected : missing, isNewRoom);
    this.controls.joined(sid);
  }

  permit(permitted: boolean, hidden: boolean): void {
    const speaks = this.config.repair && permitted && !hidden;
    if (permitted === this.permitted && speaks === this.speaks) return;
    // What a burst wrote without frames must expire while it still cannot be repaired.
    this.history.prune();
    this.permitted = permitted;
    this.speaks = speaks;
    if (!permitted) {
      this.doubtUnaccepted();
      this.queue.failAll(DataDeliveryErrorReason.NotPermitted);
    }
    if (!speaks) {
      this.doubts.review(true);
      this.inboxes.giveUpAll();
    } else if (this.link === Link.Open) {
      this.announcer.greet();
    }
    this.tick();
  }

  announce(info: PeerInfo): void {
    if (this.roster.announce(info)) this.announcer.probe(this.roster.get(info.identity));
    this.pump();
  }

  depart(identity: string, sid: string, how: Departure): void {
    this.roster.depart(identity, sid, how);
  }

  setLink(link: Link): void {
    const was = this.link;
    if (link === was) return;
    this.link = link;
    if (was === Link.Down) {
      this.controls.dropFrames();
      this.roster.restartGraces();
      this.doubts.reconnected();
      this.inboxes.reconnected();
    }
    const now = this.now();
    if (link === Link.Open) {
      this.presumption.recover(now);
      this.announcer.greet();
    } else if (was === Link.Open) {
      // The path may have died before we noticed.
      this.presumption.interrupt(
        this.history.packets.get(this.history.accepted + 1)?.createdAt ?? now,
      );
    }
    this.tick();
  }

  /** The same session goes on, and the server has at least this wire sequence. */
  resume(lastSequence: number): void {
    this.sender.replayAfter(lastSequence);
    this.tick();
  }

  /** The session is gone, and with it whatever the server had not accepted. */
  loseSession(): void {
    this.setLink(Link.Down);
    this.doubtUnaccepted();
    this.sender.restart(0);
    this.presumption.replaceTransport();
    this.roster.interruptStockPeers();
  }

  /** The server has everything up to number `n`. */
  accept(n: number): void {
    if (n > this.history.accepted) {
      this.history.accepted = n;
      this.alarm(this.now());
    }
  }

  /** A look at the transport, due about once a second while `hasUnaccepted`. */
  observe(consentAnswers: number | undefined): void {
    const { presumption, sender } = this;
    if (!this.isCaughtUp || !this.hasUnaccepted) return presumption.reset();
    const { offset, drainedOffset } = sender;
    const now = this.now();
    this.accept(
      presumption.observe({
        now,
        answers: consentAnswers,
        n: this.numbering.last,
        offset,
        drainedOffset,
      }),
    );
  }

  /** The channel's buffer has run low. */
  drained(): void {
    this.sender.drained();
    this.pump();
  }

  /** Takes a reliable packet with the identity and SID that the server stamped on it. */
  receive(identity: string, sid: string, frame: Frame | undefined, packet: P, size: number): void {
    const isOwn = this.roster.isOwnSid(identity, sid);
    if (!frame || !isOwn || !this.config.repair) {
      if (isOwn) this.roster.hear(identity, sid, 0);
      if (!frame || (frame.kind === Kind.Data && !frame.to)) this.host.deliver(identity, packet);
      return;
    }
    if (frame.to && frame.to !== this.stream) return;

    const isStranger = this.roster.peers.get(identity)?.stream !== frame.stream;
    const peer = this.roster.hear(identity, sid, frame.stream);
    if (frame.kind === Kind.Hello) {
      this.receiveHello(peer, frame);
    } else if (frame.kind === Kind.Ask || frame.kind === Kind.Ack) {
      if (frame.to) this.receiveStatus(peer, frame);
    } else {
      if (frame.n) peer.hasSent = true;
      this.inboxes.receive(peer, frame, packet, size);
      if (frame.kind === Kind.Bye) {
        peer.floors.clear();
        this.roster.end(peer);
      }
    }
    if (isStranger) {
      // What was directed to it while we took it for a stock peer has had no tip.
      if (peer.lastDirected) this.announcer.probe(peer);
      this.reviewSoon();
    }
    if (!this.controls.isEmpty || this.repairer.asks.size) this.pump();
  }

  /** Tells the forks not to wait for us. */
  sayBye(): void {
    this.announcer.sayBye();
    this.pump();
  }

  /** Settles everything and lets go of what was retained. */
  end(): void {
    this.link = Link.Down;
    this.sender.burst = undefined;
    this.doubtUnaccepted();
    this.doubts.review(true);
    this.queue.failAll(DataDeliveryErrorReason.Disconnected);
    this.inboxes.giveUpAll();
    this.speaks = false;
    this.history.prune();
  }

  tick(): void {
    this.wakeAt = Infinity;
    this.history.prune();
    this.queue.peek();
    this.pump();
    if (this.link === Link.Down) return;
    this.roster.tick();
    this.inboxes.tick();
    this.announcer.tick();
    this.doubts.review(false);
    this.flushes.review();
    this.pump();
  }

  now(): number {
    return this.sendTime ?? this.host.now();
  }

  alarm(at: number): void {
    if (at < this.wakeAt) this.host.wake((this.wakeAt = at));
  }

  due(at: number): boolean {
    if (this.now() >= at) return true;
    this.alarm(at);
    return false;
  }

  control(peer: Peer | undefined, fields: Omit<Frame, 'stream'>): void {
    if (!this.speaks || this.link === Link.Down) return;
    if (fields.kind === Kind.Probe) this.roster.probed(peer!);
    this.controls.add(peer, fields);
  }

  fail(message: M, failure: Failure): void {
    if (message.state === MessageState.Closed) return;
    this.close(message);
    this.stats.failed += 1;
    this.host.failed(message, failure);
  }

  private close(message: M): void {
    if (message.state === MessageState.Queued) {
      this.queue.remove(message);
      message.body = undefined;
    }
    message.state = MessageState.Closed;
  }

  private pump(): void {
    const { sender } = this;
    // A change of link, session or permission ends here, as does a packet that must go first.
    sender.burst = undefined;
    if (this.link === Link.Open && sender.replay()) {
      if (!this.controls.isEmpty) this.controls.write();
      if (this.repairer.asks.size && this.speaks) this.repairer.serve();
      if (!this.absentees.holdsQueue()) return sender.writeQueue();
    }
    if (this.link !== Link.Waiting) this.queue.release();
  }

  private receiveHello(peer: Peer, { n, sids }: Frame): void {
    if (n <= peer.hello) return;
    this.roster.entitle(peer, sids);
    this.announcer.welcome(peer, peer.hello === 0);
    this.inboxes.retry(peer);
    peer.hello = n;
  }

  private receiveStatus(peer: Peer, { kind, n, lost = 0, until = 0, sids }: Frame): void {
    const { numbering } = this;
    if (n > numbering.last) return;
    this.roster.entitle(peer, sids);
    peer.acked = Math.max(peer.acked, n);
    peer.lost = Math.max(peer.lost, Math.min(lost, n), peer.floor!);
    this.announcer.acked(peer);
    if (kind === Kind.Ask) this.repairer.asks.set(peer, until);
    // What it had to skip proves nothing about the server.
    else if (n > peer.lost) this.accept(Math.min(n, numbering.lastFor(peer)));
    this.reviewSoon();
  }

  private doubtUnaccepted(): void {
    const { history, roster } = this;
    const everyone = Doubts.witnesses(roster.expected());
    for (const packet of history.unaccepted()) {
      const { audience } = packet;
      this.doubts.add(packet, audience.length ? Doubts.witnesses(audience) : everyone);
    }
    history.accepted = this.numbering.last;
  }

  private reviewSoon(): void {
    if (this.flushes.pending.size || !this.doubts.isEmpty) this.alarm(this.now());
  }
}

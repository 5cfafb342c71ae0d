import type { ServerEvent } from '../../room/core/events';
import { PACKET_OVERHEAD } from '../../room/core/limits';
import { Departure, type PeerInfo } from '../../room/core/peers/Peer';
import { Kind as FrameKind } from '../../room/core/wire/frame';
import type { Session } from '../../room/session/Session';
import { onAbort } from '../../room/session/onAbort';
import { ChannelState, type Transport } from '../../room/session/ports';
import type { Client, Seat, Update } from './Server';
import { Troubles } from './Troubles';
import type { World } from './World';
import { type Packet, parse } from './packet';

const SEAT_TIMEOUT = 20_000;
const PEER_CONNECTION_TIMEOUT = 15_000;
const ICE_NOTICE_TIME = 5000;
const CONSENT_INTERVAL = 2500;

/** Who is told what happens to the connection. */
export type Listener = Pick<Session<Packet>, 'handle' | 'receive' | 'prepareRejoin'>;

export interface Traits {
  mute?: boolean;
  agent?: boolean;
  hidden?: boolean;
  /** As on React Native, `bufferedAmount` is stuck at the size of some packet. */
  native?: boolean;
}

/** A client's network and signalling, with upstream's way of reconnecting. */
export class Connection implements Client, Transport {
  listener!: Listener;

  seat?: Seat;

  isClosed = false;

  /** Whether it ended with a Leave of its own. */
  hasHungUp = false;

  /** When it last sent a Leave in order to rejoin. */
  sentLeaveAt = -Infinity;

  /** How many more packets the channel will refuse. */
  refusals = 0;

  refusedAt = -Infinity;

  /** When each other connection last told it where its numbers end, by a tip or a probe. */
  readonly tippedAt = new Map<Connection | undefined, number>();

  /** The identities that the server has told it of, with their SIDs. */
  readonly roster = new Map<string, string>();

  /** The identities that the server has ever named to it, and their SIDs. */
  readonly introduced = new Set<string>();

  readonly introducedSids = new Set<string>();

  /** Each SID that it has had, and when it got it. */
  readonly joins: Array<{ sid: string; at: number }> = [];

  /** When it first got a packet from each SID, and a frame from each other connection. */
  readonly firstHeardAt = new Map<string, number>();

  readonly firstFrameAt = new Map<Connection | undefined, number>();

  /** When each other connection's key to its tags first reached it. */
  readonly keyedAt = new Map<Connection | undefined, number>();

  /** When each message first reached it, by serial number, and what holding that packet costs. */
  readonly arrivals = new Map<number, { at: number; bytes: number }>();

  /** How many numbered trailers it has written to end a stream with an error. */
  aborts = 0;

  /** The numbers of the Marks that it has written, and of those that reached it, by writer. */
  readonly marks = new Set<number>();

  readonly marksHeard = new Map<Connection | undefined, number[]>();

  /** When its channel last opened after a join. */
  activatedAt = -Infinity;

  /** When it began each reconnect, and each rejoin. */
  readonly reconnects: number[] = [];

  readonly rejoins: number[] = [];

  readonly troubles: Troubles;

  /** How far its clock is ahead of the world's. */
  readonly skew: number;

  /** When it first joined each incarnation of the room. */
  readonly enteredAt = new Map<number, number>();

  roomId = 0;

  onRoster = () => {};

  private channel = ChannelState.Connecting;

  private unsignalledUntil = 0;

  /** The server repeats at a resume who has gone while signalling was down. */
  private missedDepartures: Update[] = [];

  /** When the path to the server carries ICE consent checks again. */
  private pathDownUntil = 0;

  private consent = { answers: 0, checkedAt: 0 };

  /** Counts changes of connection, so that a step meant for an earlier one does nothing. */
  private attempt = 0;

  private isReconnecting = true;

  private node = 0;

  private isMigrating = false;

  private readonly lastSequences = new Map<string, number>();

  constructor(
    private readonly world: World,
    readonly identity: string,
    readonly latency: number,
    readonly traits: Traits,
  ) {
    this.troubles = new Troubles(world.clock);
    this.troubles.set('link', true);
    this.troubles.set('mute', !!traits.mute);
    this.skew = ((world.memberOf.size * 3) % 7) * 3_600_000;
  }

  // Faults

  /** The uplink stops and nobody notices. SCTP's backoff makes it last up to twice as long. */
  stall(duration: number) {
    this.countConsent();
    this.pathDownUntil = Math.max(this.pathDownUntil, this.now + duration);
    const backedOff = duration * (1 + this.world.random());
    this.seat?.uplink.stall(backedOff);
    this.troubles.last(backedOff);
  }

  goOffline(duration: number) {
    const { clock, server } = this.world;
    const { seat } = this;
    const until = this.now + duration;
    const after = (delay: number, run: (seat: Seat) => void) =>
      seat && duration > delay && clock.after(delay, () => run(seat));
    this.stall(duration);
    seat?.downlink.stall(duration);
    after(ICE_NOTICE_TIME, () => seat === this.seat && this.setChannel(ChannelState.Connecting));
    after(PEER_CONNECTION_TIMEOUT, (seat) => (seat.drop = { until, share: 1 }));
    after(SEAT_TIMEOUT, (seat) => server.close(seat, Departure.Lost));
    this.loseSignal(duration);
  }

  /** As in the engine, packets are still written until the first attempt to resume. */
  loseSignal(duration = 0) {
    this.unsignalledUntil = Math.max(this.unsignalledUntil, this.now + duration);
    this.beginAttempt();
    this.step(500 * this.world.random(), () => {
      this.tell({ type: 'signalLost' });
      this.whenReachable(() => this.resume());
    });
  }

  /** The resume hands it to another node, which nothing tells it. */
  migrate() {
    this.isMigrating = !this.world.server.isOld;
    this.loseSignal();
  }

  /** `isOrderly`: the old transport lives, so the close barrier and a Leave get through. */
  async restart(isOrderly: boolean, joinTime = 100) {
    const { seat, listener } = this;
    const attempt = this.beginAttempt();
    if (isOrderly) await listener.prepareRejoin();
    if (attempt !== this.attempt) return;
    if (isOrderly && seat && !seat.isClosed && this.isSignalled) {
      this.sentLeaveAt = this.now;
      this.world.server.close(seat, Departure.Left);
    }
    seat?.uplink.clear();
    this.seat = undefined;
    this.channel = ChannelState.Connecting;
    this.lastSequences.clear();
    this.node = 0;
    this.rejoins.push(this.now);
    this.tell({ type: 'sidLost' });
    this.connect(joinTime);
  }

  /** The reliable channel closes with whatever it held. */
  closeChannel() {
    if (this.channel !== ChannelState.Open || this.isReconnecting) return;
    this.seat!.uplink.clear();
    this.seat!.downlink.clear();
    this.reconnects.push(this.now);
    this.setChannel(ChannelState.Closed);
  }

  /** The server changes what it may do, and tells the room. */
  setTraits(traits: Traits, delay = 0) {
    const { seat, world } = this;
    Object.assign(this.traits, traits);
    this.troubles.set('mute', !!this.traits.mute || !!this.traits.hidden);
    this.troubles.last(delay);
    if (delay) world.clock.after(delay, () => this.tellTraits());
    else this.tellTraits();
    const departure = traits.hidden ? Departure.Lost : undefined;
    if (seat && !seat.isClosed)
      world.server.announce({ info: world.server.infoOf(seat), departure });
  }

  hangUp(how: Departure) {
    const { seat, world } = this;
    this.isClosed = true;
    this.hasHungUp = how === Departure.Left;
    this.attempt += 1;
    if (!seat) return;
    if (how === Departure.Removed) world.server.close(seat, how);
    else if (how === Departure.Lost) {
      seat.uplink.clear();
      world.clock.after(SEAT_TIMEOUT, () => world.server.close(seat, how));
    } else if (this.isSignalled)
      world.clock.after(1.5 * this.latency, () => world.server.close(seat, how));
    else world.server.close(seat, Departure.Lost);
  }

  // Signalling

  connect(joinTime: number) {
    this.whenReachable(() => {
      const { server } = this.world;
      const seat = (this.seat = server.join(this));
      this.world.connectionOf.set(seat.sid, this);
      seat.uplink.onDrained = () =>
        this.isCurrent(seat) && !this.traits.native && this.tell({ type: 'bufferLow' });
      for (const pipe of [seat.uplink, seat.unread, seat.downlink])
        pipe.onLate = (sentAt) => this.troubles.add(sentAt, this.now);
      const peers = this.others();
      this.missedDepartures = [];
      this.roster.clear();
      peers.forEach(({ identity, sid }) => this.roster.set(identity, sid));
      const isNewRoom = this.roomId !== server.roomId;
      this.roomId = server.roomId;
      if (isNewRoom) this.enteredAt.set(this.roomId, this.now);
      peers.forEach((info) => this.introduce(info));
      this.joins.push({ sid: seat.sid, at: this.now });
      this.tell({
        type: 'joined',
        identity: this.identity,
        sid: seat.sid,
        peers: peers.map((info) => this.byOwnClock(info)),
        isNewRoom,
        keepsSequence: !server.isOld,
      });
      this.onRoster();
      this.tellTraits();
      this.tell({ type: 'channelReplaced' });
      this.tell({ type: 'signalConnected' });
      this.step(joinTime + 2 * this.latency, () => {
        if (seat.isClosed) return void this.restart(false);
        server.activate(seat);
        this.activatedAt = this.now;
        this.isReconnecting = false;
        this.setChannel(ChannelState.Open);
      });
    });
  }

  update(updates: Update[]) {
    if (this.isClosed || !this.seat) return;
    if (!this.isSignalled)
      return void this.missedDepartures.push(
        ...updates.filter((each) => each.departure !== undefined),
      );
    for (const { info, departure } of updates) {
      this.introduce(info);
      if (info.identity === this.identity) {
        if (info.active && departure === undefined) this.tell({ type: 'listed', sid: info.sid });
      } else if (departure !== undefined) {
        this.roster.delete(info.identity);
        this.tell({ type: 'departed', identity: info.identity, sid: info.sid, how: departure });
      } else {
        this.roster.set(info.identity, info.sid);
        this.tell({ type: 'announced', peer: this.byOwnClock(info) });
      }
    }
    this.onRoster();
  }

  receive(seat: Seat, packet: Packet) {
    const { sid, sequence } = packet;
    if (!this.isCurrent(seat)) return;
    const from = this.world.connectionOf.get(sid);
    if (packet.id !== undefined && !this.arrivals.has(packet.id))
      this.arrivals.set(packet.id, { at: this.now, bytes: packet.size + PACKET_OVERHEAD });
    if (!this.firstHeardAt.has(sid)) this.firstHeardAt.set(sid, this.now);
    if (packet.frame && !this.firstFrameAt.has(from)) this.firstFrameAt.set(from, this.now);
    if (packet.frame?.key && packet.frame.kind !== FrameKind.Ask && !this.keyedAt.has(from))
      this.keyedAt.set(from, this.now);
    if (packet.frame?.kind === FrameKind.Mark)
      this.marksHeard.set(from, [...(this.marksHeard.get(from) ?? []), packet.frame.n]);
    if (packet.frame?.kind === FrameKind.Tip || packet.frame?.kind === FrameKind.Probe)
      this.tippedAt.set(from, this.now);
    // The Rust SDK has no such filter.
    if (sid && sequence && !this.traits.agent) {
      if (sequence <= (this.lastSequences.get(sid) ?? 0)) return;
      this.lastSequences.set(sid, sequence);
    }
    this.listener.receive(packet);
  }

  // The transport

  state() {
    return this.channel;
  }

  open() {
    const { seat } = this;
    this.channel = ChannelState.Connecting;
    this.tell({ type: 'channelReplaced' });
    this.world.clock.after(
      2 * this.latency,
      () => this.isCurrent(seat) && this.setChannel(ChannelState.Open),
    );
  }

  send(bytes: Uint8Array) {
    if (this.refusals > 0) {
      this.refusals -= 1;
      this.refusedAt = this.now;
      this.troubles.last(1000);
      throw new Error('refused');
    }
    const packet = Object.assign(parse(bytes), { node: this.node });
    this.world.traceWire?.(`${this.identity} writes`, packet);
    if (packet.isAbort && packet.sequence) this.aborts += 1;
    if (packet.frame?.kind === FrameKind.Mark && !packet.frame.to) this.marks.add(packet.frame.n);
    if (packet.id !== undefined) {
      const message = this.world.messages[packet.id];
      Object.assign(packet, message.part);
      if (message.writtenAt !== undefined) message.rewrittenAt = this.now;
      message.writtenAt ??= this.now;
      message.seat ??= this.seat;
      message.listedAtWrite ??= [...this.roster.keys()];
    }
    if (!this.seat!.isClosed) this.seat!.uplink.push(packet);
    // A channel may do as it likes with the buffer.
    bytes.fill(0);
  }

  bufferedAmount() {
    return this.traits.native ? 1234 : (this.seat?.uplink.bufferedAmount ?? 0);
  }

  barrier(signal: AbortSignal) {
    return this.answer(signal, (arrive) => this.seat!.uplink.afterTransmitted(arrive));
  }

  close(signal: AbortSignal) {
    this.channel = ChannelState.Broken;
    const seat = this.seat!;
    return this.answer(signal, (arrive) =>
      seat.uplink.afterAll(() => this.world.server.afterRead(seat, arrive)),
    );
  }

  async sample() {
    const bytesSent = Math.round(1.1 * this.seat!.uplink.transmitted);
    return { answers: this.countConsent(), bytesSent, roundTrip: 2 * this.latency };
  }

  rejoin() {
    if (!this.isReconnecting && !this.isClosed) void this.restart(true);
  }

  maxPacketSize() {
    return 64_000;
  }

  private get now() {
    return this.world.clock.now();
  }

  private get isSignalled() {
    return this.now >= this.unsignalledUntil;
  }

  private tell(event: ServerEvent) {
    this.listener.handle(event);
  }

  private tellTraits() {
    const { mute, hidden } = this.traits;
    this.tell({ type: 'permitted', canPublish: !mute, isHidden: !!hidden });
  }

  private introduce({ identity, sid }: PeerInfo) {
    this.introduced.add(identity);
    this.introducedSids.add(sid);
  }

  private byOwnClock(info: PeerInfo) {
    return { ...info, joinedAt: info.joinedAt! + this.skew };
  }

  private isCurrent(seat: Seat | undefined) {
    return seat === this.seat && !this.isClosed;
  }

  private setChannel(state: ChannelState) {
    this.channel = state;
    this.troubles.set('link', state !== ChannelState.Open || this.isReconnecting);
    if (!this.isClosed) this.tell({ type: 'channelChanged' });
  }

  private countConsent() {
    const { consent } = this;
    while (consent.checkedAt + CONSENT_INTERVAL <= this.now) {
      consent.checkedAt += CONSENT_INTERVAL;
      if (consent.checkedAt >= this.pathDownUntil && this.seat?.isClosed === false)
        consent.answers += 1;
    }
    return consent.answers;
  }

  private answer(signal: AbortSignal, ask: (arrive: () => void) => void) {
    const seat = this.seat!;
    return new Promise<boolean>((resolve) => {
      onAbort(signal, () => resolve(false));
      if (!seat.isClosed) ask(() => seat.downlink.afterTransmitted(() => resolve(true)));
    });
  }

  private others() {
    const { server } = this.world;
    return [...server.seats.values()]
      .filter(({ client }) => client.identity !== this.identity && !client.traits.hidden)
      .map((seat) => server.infoOf(seat));
  }

  private resume() {
    const { seat } = this;
    if (!seat?.isActive || seat.isClosed || this.channel === ChannelState.Broken)
      return void this.restart(false);
    this.update([...this.missedDepartures.splice(0), ...this.others().map((info) => ({ info }))]);
    this.isReconnecting = false;
    if (this.isMigrating) seat.node += 1;
    this.isMigrating = false;
    this.tell({ type: 'resumed', lastSequence: seat.mark });
    this.step(2 * this.latency, () => this.tell({ type: 'pathChanging' }));
    this.step(4 * this.latency + 1, () => {
      this.node = seat.node;
      this.troubles.set('link', this.channel !== ChannelState.Open);
      this.tell({ type: 'pathChanged' });
    });
    if (this.channel === ChannelState.Connecting) this.setChannel(ChannelState.Open);
  }

  private beginAttempt() {
    this.isReconnecting = true;
    this.reconnects.push(this.now);
    this.troubles.set('link', true);
    return ++this.attempt;
  }

  private whenReachable(run: () => void) {
    if (this.isSignalled && this.world.server.isUp) run();
    else this.step(200 + 1500 * this.world.random(), () => this.whenReachable(run));
  }

  private step(delay: number, run: () => void) {
    const { attempt } = this;
    this.world.clock.after(delay, () => attempt === this.attempt && !this.isClosed && run());
  }
}

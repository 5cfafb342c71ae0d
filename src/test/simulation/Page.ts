import { Delivery } from '../../room/delivery/Delivery';
import type { DataFlushResult } from '../../room/delivery/Flushes';
import { FLOOD_RATE } from '../../room/delivery/limits';
import {
  type Config,
  DataDeliveryErrorReason,
  Departure,
  type Failure,
  Link,
  Message,
  emptyStats,
} from '../../room/delivery/types';
import { Label, writeUserPacket } from '../../room/delivery/userPacket';
import type { Session, Update } from './Server';
import type { World } from './World';
import { type Packet, parse, payloadOf } from './packet';

/** A `stock` page runs the rules with repair off, which is all that a fork can tell of it. */
export type PageKind = 'fork' | 'stock' | 'mute';

/** Larger messages stand for stream chunks, which do not list their own destinations. */
const MAX_USER_SIZE = 1000;
const SESSION_TIMEOUT = 20_000;
const PEER_CONNECTION_TIMEOUT = 15_000;
const CONSENT_INTERVAL = 2500;

export class Sent extends Message {
  /** The pages that its sender knew of when it was published. */
  known: Page[] = [];

  /** The room that its sender was last in at that time. */
  roomId = 0;

  writtenAt?: number;

  failures: Failure[] = [];

  constructor(
    readonly serial: number,
    readonly from: Page,
  ) {
    super();
  }
}

export type Heard = { id: number; isRepair: boolean } | { gap: number | undefined };

/** One `connect()`: the real delivery rules, driven the way the engine drives them. */
export class Page {
  readonly delivery: Delivery<Sent, Packet>;

  readonly sent: Sent[] = [];

  /** What it was given, by the sender's identity. */
  readonly heard = new Map<string, Heard[]>();

  readonly flushes: Array<{ before: Sent[]; result?: DataFlushResult }> = [];

  /** The pages that it has been told of, by identity. */
  readonly known = new Map<string, Page>();

  readonly joinedAt: number;

  /** When it first joined each incarnation of the room. */
  readonly enteredAt = new Map<number, number>();

  session?: Session;

  hasLeft = false;

  /** How many more packets the channel will refuse. */
  refusals = 0;

  backlogRefusals = 0;

  peakRetainedBytes = 0;

  private label = new Label('', []);

  private roomId = 0;

  private offlineUntil = 0;

  /** When the path to the server carries ICE consent checks again. */
  private pathDownUntil = 0;

  /** Counts changes of connection, so that a step meant for an earlier one does nothing. */
  private attempt = 0;

  private wakes = 0;

  private isSampling = false;

  private consentAnswers = 0;

  private readonly lastSequences = new Map<string, number>();

  constructor(
    private readonly world: World,
    readonly identity: string,
    readonly kind: PageKind,
    readonly latency: number,
    config: Omit<Config, 'repair'>,
    joinTime: number,
  ) {
    const { clock } = world;
    this.joinedAt = clock.now;
    this.delivery = new Delivery<Sent, Packet>(
      {
        now: () => clock.now,
        random: () => 1 + Math.floor(world.random() * 0xfffffffe),
        wake: (at) => {
          const wake = ++this.wakes;
          clock.after(
            at - clock.now,
            () => wake === this.wakes && !this.hasLeft && this.delivery.tick(),
          );
        },
        send: (bytes) => this.write(bytes),
        bufferedAmount: () => this.session!.uplink.bufferedAmount,
        barrier: () => this.barrier(),
        rejoin: () => this.step(0, () => this.rejoin(true)),
        released: () => {},
        written: (message) => {
          if (message) message.writtenAt = clock.now;
          this.peakRetainedBytes = Math.max(
            this.peakRetainedBytes,
            this.delivery.history.packets.bytes,
          );
          this.watch();
        },
        messageOf: (body) => world.messages[parse(body).id!],
        failed: (message, failure) =>
          message ? message.failures.push(failure) : this.backlogRefusals++,
        deliver: (from, { id, frame }) =>
          id !== undefined && this.hear(from, { id, isRepair: !!frame?.to }),
        gap: (from, count) => this.hear(from, { gap: count }),
        ended: () => {},
      },
      { ...config, repair: kind !== 'stock' },
      emptyStats(),
    );
    this.join(joinTime);
  }

  publish(destinations: string[] = [], size = 20) {
    const message = new Sent(this.world.messages.length, this);
    message.selfAddressed = size <= MAX_USER_SIZE;
    const label = (this.label = this.label.for('', message.selfAddressed ? destinations : []));
    message.destinations = message.selfAddressed ? label.destinations : destinations;
    message.known = [...this.known.values()];
    message.roomId = this.roomId;
    this.world.messages.push(message);
    this.sent.push(message);
    const payload = payloadOf(message.serial, size);
    const outcome = message.selfAddressed && this.delivery.sender.follow(payload, label);
    if (!outcome) this.delivery.send(message, writeUserPacket(payload, label));
    if (outcome === true)
      Object.assign(message, { released: true, writtenAt: this.world.clock.now });
    return message;
  }

  /** Has what is published in the next second or two treated as a flood, without the cost of one. */
  feignFlood() {
    for (let i = 0; i <= FLOOD_RATE; i++)
      this.delivery.sender['flood'].isFlood(this.world.clock.now);
  }

  abort(message: Sent) {
    this.delivery.withdraw(message, { reason: DataDeliveryErrorReason.Aborted });
  }

  flush() {
    const flush: Page['flushes'][number] = { before: [...this.sent] };
    this.flushes.push(flush);
    this.delivery.flush({ isDrain: false, done: (result) => (flush.result = result) });
    return flush;
  }

  /** The uplink stops and nobody notices. SCTP's backoff makes it last up to twice as long. */
  stall(duration: number) {
    this.pathDownUntil = Math.max(this.pathDownUntil, this.world.clock.now + duration);
    this.session?.uplink.stall(duration * (1 + this.world.random()));
  }

  goOffline(duration: number) {
    const { clock, server } = this.world;
    const { session } = this;
    this.offlineUntil = Math.max(this.offlineUntil, clock.now + duration);
    this.stall(duration);
    if (session) {
      session.downlink.stall(duration);
      if (duration > PEER_CONNECTION_TIMEOUT) {
        clock.after(
          PEER_CONNECTION_TIMEOUT,
          () => (session.drop = { until: this.offlineUntil, share: 1 }),
        );
      }
      if (duration > SESSION_TIMEOUT)
        clock.after(SESSION_TIMEOUT, () => server.close(session, Departure.Lost));
    }
    this.loseSignal();
  }

  /** As in the engine, packets are still written until the first attempt to resume. */
  loseSignal() {
    this.attempt += 1;
    this.step(500 * this.world.random(), () => {
      this.setLink(Link.Down);
      this.whenReachable(() => this.resume());
    });
  }

  /** `isOrderly`: the old transport lives, so the close barrier and a Leave get through. */
  rejoin(isOrderly: boolean, joinTime = 100) {
    const { session, delivery, world } = this;
    const wasOpen = delivery.isCaughtUp;
    this.attempt += 1;
    this.setLink(Link.Down);
    this.step(isOrderly ? 4 * this.latency : 0, () => {
      if (isOrderly && session && !session.isClosed && this.isOnline) {
        if (wasOpen && session.uplink.isEmpty) delivery.accept(delivery.numbering.last);
        world.server.close(session, Departure.Left);
      }
      session?.uplink.clear();
      this.session = undefined;
      this.lastSequences.clear();
      delivery.loseSession();
      this.join(joinTime);
    });
  }

  /** The reliable channel closes with whatever it held, and a new one opens. */
  reopenChannel() {
    if (this.delivery.link !== Link.Open) return;
    this.session!.uplink.clear();
    this.session!.downlink.clear();
    this.setLink(Link.Down);
    this.delivery.resume(0);
    this.step(this.latency, () => this.setLink(Link.Open));
  }

  leave(how = Departure.Left) {
    const { session, world } = this;
    if (how === Departure.Left) this.delivery.sayBye();
    this.hasLeft = true;
    this.attempt += 1;
    this.delivery.end();
    if (!session) return;
    if (how === Departure.Removed) world.server.close(session, how);
    else if (this.isOnline)
      world.clock.after(1.5 * this.latency, () => world.server.close(session, how));
    else world.server.close(session, Departure.Lost);
  }

  receive(session: Session, packet: Packet) {
    if (session !== this.session || this.hasLeft) return;
    const { identity, sid, sequence, frame, size } = packet;
    if (sequence && sequence <= (this.lastSequences.get(sid) ?? 0)) return;
    if (sequence) this.lastSequences.set(sid, sequence);
    this.delivery.receive(identity, sid, frame, packet, size);
  }

  update(updates: Update[]) {
    if (this.hasLeft || !this.session || !this.isOnline) return;
    for (const { info, departure } of updates) {
      if (info.identity === this.identity) continue;
      if (departure !== undefined) {
        this.forgetUnlessFork(info.identity);
        this.delivery.depart(info.identity, info.sid, departure);
      } else {
        this.known.set(info.identity, this.world.pageOf.get(info.sid)!);
        this.delivery.announce(info);
      }
    }
  }

  private get isOnline() {
    return this.world.clock.now >= this.offlineUntil;
  }

  /** Only between forks does the promise reach past a departure. */
  private forgetUnlessFork(identity: string) {
    if (this.kind !== 'fork' || this.known.get(identity)?.kind !== 'fork')
      this.known.delete(identity);
  }

  private others() {
    const { server } = this.world;
    return [...server.sessions.values()]
      .filter(({ page }) => page.identity !== this.identity)
      .map((session) => server.infoOf(session));
  }

  private join(joinTime: number) {
    this.whenReachable(() => {
      const { server, pageOf } = this.world;
      const session = (this.session = server.join(this));
      pageOf.set(session.sid, this);
      session.uplink.onDrained = () =>
        session === this.session && !this.hasLeft && this.delivery.drained();
      const others = this.others();
      [...this.known.keys()].forEach((identity) => this.forgetUnlessFork(identity));
      others.forEach(({ identity, sid }) => this.known.set(identity, pageOf.get(sid)!));
      this.delivery.join(session.sid, others, this.roomId !== server.roomId);
      this.delivery.permit(this.kind !== 'mute', false);
      this.roomId = server.roomId;
      if (!this.enteredAt.has(this.roomId)) this.enteredAt.set(this.roomId, this.world.clock.now);
      this.step(joinTime, () => {
        if (session.isClosed) return this.rejoin(false);
        server.activate(session);
        this.setLink(Link.Open);
      });
    });
  }

  private resume() {
    const { session } = this;
    if (!session?.isActive || session.isClosed) return this.rejoin(false);
    this.update(this.others().map((info) => ({ info })));
    this.delivery.resume(session.mark);
    this.setLink(Link.Open);
  }

  private write(bytes: Uint8Array) {
    if (this.refusals > 0) {
      this.refusals -= 1;
      throw new Error('refused');
    }
    if (!this.session!.isClosed) this.session!.uplink.push(parse(bytes));
    // A channel may do as it likes with the buffer.
    bytes.fill(0);
  }

  private barrier() {
    const { session, delivery } = this;
    const { last } = delivery.numbering;
    if (!delivery.isCaughtUp) return;
    this.step(2 * this.latency, () => {
      if (!session!.isClosed && session!.uplink.isEmpty && delivery.link === Link.Open)
        delivery.accept(last);
    });
  }

  private watch() {
    if (this.isSampling) return;
    const { delivery, world } = this;
    this.isSampling = true;
    let checkedAt = world.clock.now;
    const sample = () => {
      for (; checkedAt + CONSENT_INTERVAL <= world.clock.now; checkedAt += CONSENT_INTERVAL) {
        const isAlive =
          checkedAt + CONSENT_INTERVAL >= this.pathDownUntil && this.session?.isClosed === false;
        if (isAlive) this.consentAnswers += 1;
      }
      delivery.observe(this.consentAnswers);
      this.isSampling = delivery.hasUnaccepted && delivery.link === Link.Open;
      if (this.isSampling) world.clock.after(1000, sample);
    };
    world.clock.after(100, sample);
  }

  private setLink(link: Link) {
    this.delivery.setLink(link);
    this.watch();
  }

  private hear(identity: string, what: Heard) {
    if (!this.heard.has(identity)) this.heard.set(identity, []);
    this.heard.get(identity)!.push(what);
  }

  private whenReachable(run: () => void) {
    if (this.isOnline && this.world.server.isUp) run();
    else this.step(200 + 1500 * this.world.random(), () => this.whenReachable(run));
  }

  private step(delay: number, run: () => void) {
    const { attempt } = this;
    this.world.clock.after(delay, () => attempt === this.attempt && !this.hasLeft && run());
  }
}

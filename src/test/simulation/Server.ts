import type { Departure, PeerInfo } from '../../room/core/peers/Peer';
import type { Clock } from './Clock';
import { Pipe } from './Pipe';
import type { Packet } from './packet';

const ANNOUNCE_INTERVAL = 3000;
const JOIN_CACHE_BYTES = 100_000;
const JOIN_CACHE_AGE = 2000;
const RECEIVE_WINDOW = 1 << 20;

export interface Client {
  readonly identity: string;
  /** One way, to the server. */
  readonly latency: number;
  readonly traits: { mute?: boolean; agent?: boolean; hidden?: boolean };
  receive(seat: Seat, packet: Packet): void;
  update(updates: Update[]): void;
  loseSignal(): void;
}

/** A participant's place at the server, under one SID. */
export interface Seat {
  readonly client: Client;
  readonly sid: string;
  readonly joinedAt: number;
  readonly uplink: Pipe<Packet>;
  readonly downlink: Pipe<Packet>;
  /** What has arrived and is not read yet. It is used once it has a `rate`. */
  readonly unread: Pipe<Packet>;
  /** Counts migrations. An earlier node discards what has a sequence. */
  node: number;
  /** The highest wire sequence accepted. */
  mark: number;
  isActive: boolean;
  isClosed: boolean;
  /** Numbered packets that came while it was joining. */
  missed: Array<{ packet: Packet; at: number }>;
  drop: { until: number; share: number };
}

export interface Update {
  info: PeerInfo;
  departure?: Departure;
}

/** What a stock LiveKit server does with reliable data and with news of participants. */
export class Server {
  isUp = true;

  /** Changes when the room is made anew. */
  roomId = 1;

  readonly seats = new Map<string, Seat>();

  /** Control packets taken from clients. */
  readonly control = { sent: 0 };

  /** When it took each ping. */
  readonly pings: number[] = [];

  /** For each message that it accepted, the room in which it did. */
  readonly acceptedIn = new Map<number, number>();

  /** When it did. */
  readonly readAt = new Map<number, number>();

  private readonly batch = new Map<string, Update>();

  private sids = 0;

  constructor(
    private readonly clock: Clock,
    private readonly random: () => number,
    /** As before 1.9.1: it keeps no wire sequence and stamps no SID. */
    readonly isOld = false,
  ) {}

  infoOf({ client, sid, isActive, joinedAt }: Seat): PeerInfo {
    return {
      identity: client.identity,
      sid,
      joinedAt,
      active: isActive,
      cannotPublish: !!client.traits.mute,
      agent: !!client.traits.agent,
    };
  }

  join(client: Client): Seat {
    const old = this.seats.get(client.identity);
    // Peers see only the SID change.
    if (old) this.close(old);
    const seat: Seat = {
      client,
      sid: `PA_${++this.sids}`,
      joinedAt: this.clock.now(),
      uplink: new Pipe(this.clock, client.latency, (packet) => this.arrive(seat, packet)),
      unread: new Pipe(this.clock, 0, (packet) => this.forward(seat, packet)),
      node: 0,
      downlink: new Pipe(this.clock, client.latency, (packet) => client.receive(seat, packet)),
      mark: 0,
      isActive: false,
      isClosed: false,
      missed: [],
      drop: { until: 0, share: 0 },
    };
    this.seats.set(client.identity, seat);
    this.announceSeat(seat);
    return seat;
  }

  activate(seat: Seat) {
    seat.isActive = true;
    let bytes = 0;
    const cached = seat.missed
      .reverse()
      .filter(
        ({ packet, at }) =>
          (bytes += packet.size) <= JOIN_CACHE_BYTES && at > this.clock.now() - JOIN_CACHE_AGE,
      );
    cached.reverse().forEach(({ packet }) => seat.downlink.push(packet));
    seat.missed = [];
    this.announceSeat(seat);
  }

  close(seat: Seat, departure?: Departure) {
    if (seat.isClosed) return;
    seat.isClosed = true;
    seat.uplink.clear();
    seat.unread.clear();
    seat.downlink.clear();
    this.seats.delete(seat.client.identity);
    if (departure !== undefined) this.announceSeat(seat, departure);
  }

  crash(downtime: number) {
    if (!this.isUp) return;
    this.isUp = false;
    this.roomId += 1;
    this.batch.clear();
    for (const seat of [...this.seats.values()]) {
      this.close(seat);
      seat.client.loseSignal();
    }
    this.clock.after(downtime, () => (this.isUp = true));
  }

  /** Calls back when it has read all that has arrived from this seat. */
  afterRead({ unread }: Seat, run: () => void) {
    if (unread.rate === Infinity) run();
    else unread.afterAll(run);
  }

  private arrive(from: Seat, packet: Packet) {
    const { unread, uplink } = from;
    if (unread.rate === Infinity) return this.forward(from, packet);
    unread.push(packet);
    if (unread.bufferedAmount > RECEIVE_WINDOW) uplink.stall(packet.size / unread.rate);
  }

  private forward(from: Seat, packet: Packet) {
    if (from.isClosed || from.client.traits.mute) return;
    if (packet.sequence && !this.isOld) {
      if (packet.sequence <= from.mark || (packet.node ?? from.node) < from.node) return;
      from.mark = packet.sequence;
    }
    const claimed = from.client.traits.agent && packet.identity;
    const identity = from.client.traits.hidden ? '' : claimed || from.client.identity;
    this.fanOut({ ...packet, identity, sid: this.isOld ? '' : from.sid }, from);
  }

  fanOut(packet: Packet, from?: Seat) {
    if (packet.id !== undefined && !packet.frame?.to) {
      this.acceptedIn.set(packet.id, this.roomId);
      this.readAt.set(packet.id, this.clock.now());
    }
    const receivers = packet.destinations.length
      ? [...new Set(packet.destinations)].map((identity) => this.seats.get(identity))
      : this.seats.values();
    if (packet.ping?.isAnswer === false) this.pings.push(this.clock.now());
    if (packet.id === undefined) this.control.sent += 1;
    for (const to of receivers) {
      if (!to || to === from) continue;
      if (!to.isActive) {
        if (packet.sequence) to.missed.push({ packet, at: this.clock.now() });
      } else if (this.clock.now() >= to.drop.until || this.random() >= to.drop.share) {
        to.downlink.push(packet);
      }
    }
  }

  /** One entry per identity waits for the ticker. Another seat's entry is sent at once. */
  announce(update: Update) {
    const { identity, sid } = update.info;
    const waiting = this.batch.get(identity);
    if (waiting && waiting.info.sid !== sid && waiting.departure !== undefined)
      this.tell([waiting]);
    if (!this.batch.size) {
      this.clock.after(ANNOUNCE_INTERVAL - (this.clock.now() % ANNOUNCE_INTERVAL), () => {
        const updates = [...this.batch.values()];
        this.batch.clear();
        this.tell(updates);
      });
    }
    this.batch.set(identity, update);
  }

  private announceSeat(seat: Seat, departure?: Departure) {
    if (!seat.client.traits.hidden) this.announce({ info: this.infoOf(seat), departure });
  }

  private tell(updates: Update[]) {
    this.seats.forEach(({ client }) => client.update(updates));
  }
}

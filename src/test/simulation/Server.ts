import type { Departure, PeerInfo } from '../../room/delivery/types';
import type { Clock } from './Clock';
import type { Page } from './Page';
import { Pipe } from './Pipe';
import type { Packet } from './packet';

const ANNOUNCE_INTERVAL = 3000;
const JOIN_CACHE_BYTES = 100_000;
const JOIN_CACHE_AGE = 2000;

export interface Session {
  readonly page: Page;
  readonly sid: string;
  readonly uplink: Pipe<Packet>;
  readonly downlink: Pipe<Packet>;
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

  readonly sessions = new Map<string, Session>();

  /** Control packets taken from clients, and copies of them handed to clients. */
  readonly control = { sent: 0, forwarded: 0 };

  /** For each message that it accepted, the room in which it did. */
  readonly acceptedIn = new Map<number, number>();

  private readonly batch = new Map<string, Update>();

  private sids = 0;

  constructor(
    private readonly clock: Clock,
    private readonly random: () => number,
  ) {}

  infoOf({ page, sid, isActive }: Session): PeerInfo {
    return { identity: page.identity, sid, active: isActive, mute: page.kind === 'mute' };
  }

  join(page: Page): Session {
    const old = this.sessions.get(page.identity);
    // Peers see only the SID change.
    if (old) this.close(old);
    const session: Session = {
      page,
      sid: `PA_${++this.sids}`,
      uplink: new Pipe(this.clock, page.latency, (packet) => this.forward(session, packet)),
      downlink: new Pipe(this.clock, page.latency, (packet) => page.receive(session, packet)),
      mark: 0,
      isActive: false,
      isClosed: false,
      missed: [],
      drop: { until: 0, share: 0 },
    };
    this.sessions.set(page.identity, session);
    this.announce({ info: this.infoOf(session) });
    return session;
  }

  activate(session: Session) {
    session.isActive = true;
    let bytes = 0;
    const cached = session.missed
      .reverse()
      .filter(
        ({ packet, at }) =>
          (bytes += packet.size) <= JOIN_CACHE_BYTES && at > this.clock.now - JOIN_CACHE_AGE,
      );
    cached.reverse().forEach(({ packet }) => session.downlink.push(packet));
    session.missed = [];
    this.announce({ info: this.infoOf(session) });
  }

  close(session: Session, departure?: Departure) {
    if (session.isClosed) return;
    session.isClosed = true;
    session.uplink.clear();
    session.downlink.clear();
    this.sessions.delete(session.page.identity);
    if (departure !== undefined) this.announce({ info: this.infoOf(session), departure });
  }

  crash(downtime: number) {
    if (!this.isUp) return;
    this.isUp = false;
    this.roomId += 1;
    this.batch.clear();
    for (const session of [...this.sessions.values()]) {
      this.close(session);
      session.page.loseSignal();
    }
    this.clock.after(downtime, () => (this.isUp = true));
  }

  private forward(from: Session, packet: Packet) {
    if (from.isClosed || from.page.kind === 'mute') return;
    if (packet.sequence) {
      if (packet.sequence <= from.mark) return;
      from.mark = packet.sequence;
    }
    if (packet.id !== undefined && !packet.frame?.to) this.acceptedIn.set(packet.id, this.roomId);
    const stamped = { ...packet, identity: from.page.identity, sid: from.sid };
    const receivers = packet.destinations.length
      ? [...new Set(packet.destinations)].map((identity) => this.sessions.get(identity))
      : this.sessions.values();
    if (packet.id === undefined) this.control.sent += 1;
    for (const to of receivers) {
      if (!to || to === from) continue;
      if (packet.id === undefined) this.control.forwarded += 1;
      if (!to.isActive) {
        if (packet.sequence) to.missed.push({ packet: stamped, at: this.clock.now });
      } else if (this.clock.now >= to.drop.until || this.random() >= to.drop.share) {
        to.downlink.push(stamped);
      }
    }
  }

  /** One entry per identity waits for the ticker. Another session's entry is sent at once. */
  private announce(update: Update) {
    const { identity, sid } = update.info;
    const waiting = this.batch.get(identity);
    if (waiting && waiting.info.sid !== sid && waiting.departure !== undefined)
      this.tell([waiting]);
    if (!this.batch.size) {
      this.clock.after(ANNOUNCE_INTERVAL - (this.clock.now % ANNOUNCE_INTERVAL), () => {
        const updates = [...this.batch.values()];
        this.batch.clear();
        this.tell(updates);
      });
    }
    this.batch.set(identity, update);
  }

  private tell(updates: Update[]) {
    this.sessions.forEach(({ page }) => page.update(updates));
  }
}

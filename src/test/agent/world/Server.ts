import { DataPacket } from '@livekit/protocol';
import type { Clock } from '../../simulation/Clock';

const ANNOUNCE_INTERVAL = 3000;

export interface Client {
  readonly identity: string;
  readonly latency: number;
  receive(bytes: Uint8Array): void;
  /** Who has this identity now: a SID, or nobody. */
  learn(identity: string, sid: string | undefined): void;
}

/** One SID. Its packets vanish while it is deaf or dumb. */
export interface Seat {
  readonly client: Client;
  readonly sid: string;
  mark: number;
  deafUntil: number;
  dumbUntil: number;
}

/** Forwards real packets as a LiveKit server does, and tells of participants at its own pace. */
export class Server {
  readonly seats = new Map<string, Seat>();
  room = 1;
  private sids = 0;

  constructor(
    private readonly clock: Clock,
    private readonly onForwarded: (to: string, packet: DataPacket) => void,
  ) {}

  join(client: Client) {
    const seat = { client, sid: `PA_${++this.sids}`, mark: 0, deafUntil: 0, dumbUntil: 0 };
    this.seats.set(client.identity, seat);
    this.announce(client.identity);
    return seat;
  }

  drop(seat?: Seat) {
    if (!this.isSeated(seat)) return;
    this.seats.delete(seat!.client.identity);
    this.announce(seat!.client.identity);
  }

  crash() {
    this.seats.clear();
    this.room += 1;
  }

  isSeated(seat?: Seat) {
    return !!seat && this.seats.get(seat.client.identity) === seat;
  }

  others({ client }: Seat) {
    return [...this.seats.values()].filter((seat) => seat.client !== client);
  }

  send(from: Seat, bytes: Uint8Array) {
    const { clock } = this;
    const packet = DataPacket.fromBinary(bytes.slice());
    clock.after(from.client.latency, () => {
      if (!this.isSeated(from) || clock.now() < from.dumbUntil) return;
      if (packet.sequence && packet.sequence <= from.mark) return;
      from.mark = Math.max(from.mark, packet.sequence);
      const inner = packet.value.case === 'user' ? packet.value.value.destinationIdentities : [];
      const named = packet.destinationIdentities.length ? packet.destinationIdentities : inner;
      Object.assign(packet, {
        participantIdentity: from.client.identity,
        participantSid: from.sid,
      });
      for (const to of this.others(from)) {
        if (named.length && !named.includes(to.client.identity)) continue;
        const arrive = () => {
          if (!this.isSeated(to) || clock.now() < to.deafUntil) return;
          this.onForwarded(to.client.identity, packet);
          to.client.receive(packet.toBinary());
        };
        clock.after(to.client.latency, arrive);
      }
    });
  }

  private announce(identity: string) {
    const { clock, seats } = this;
    clock.after(ANNOUNCE_INTERVAL - (clock.now() % ANNOUNCE_INTERVAL), () =>
      seats.forEach(({ client }) => client.learn(identity, seats.get(identity)?.sid)),
    );
  }
}

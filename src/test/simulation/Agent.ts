import { Kind } from '../../room/core/wire/frame';
import { Member } from './Member';
import type { World } from './World';
import { type Packet, packetOf } from './packet';

/** A stock peer as the Rust SDK is: a sequence on every packet, two answers to an RPC, no repair. */
export class Agent extends Member {
  private sequence = 0;

  constructor(world: World, identity: string) {
    super(world, identity, 'agent', 2, { agent: true });
    this.connection.listener = {
      receive: (packet) => this.receive(packet),
      handle: ({ type }) => void (type === 'sidLost' && (this.sequence = 0)),
      prepareRejoin: async () => {},
    };
  }

  publish(destinations: string[] = []) {
    const { seat } = this.connection;
    const writtenAt = this.world.clock.now();
    const message = this.record(destinations, { released: true, writtenAt, seat });
    this.write({ id: message.serial, destinations, needsSender: true });
    return message;
  }

  /** As a transcription of the user's speech does, it names another as its sender. */
  speakFor(identity: string) {
    this.write({ id: this.record([], { isOnBehalf: true }).serial, identity, isOnBehalf: true });
  }

  /**
   * As an agent that runs a fork does, it puts a frame of its own under that other name. Only chat
   * and a text stream's header are marked as being on behalf of another.
   */
  frameFor(identity: string, isMarked = true) {
    const frame = { kind: Kind.Data, epoch: 7, n: this.sequence + 1 };
    const { serial: id } = this.record([], { isOnBehalf: true });
    this.write({ id, identity, frame, isOnBehalf: isMarked });
  }

  private receive({ identity, sid, id, ping }: Packet) {
    const isNamed = this.connection.roster.get(identity) === sid;
    if (id !== undefined) this.hear(identity, { id, isRepair: false, isNamed });
    if (!ping || ping.isAnswer) return;
    const answer = { destinations: [identity], ping: { id: ping.id, isAnswer: true } };
    this.write(answer);
    this.write(answer);
  }

  private write(fields: Partial<Packet>) {
    const { seat } = this.connection;
    if (seat?.isActive && !seat.isClosed)
      seat.uplink.push(packetOf({ ...fields, sequence: ++this.sequence }));
  }
}

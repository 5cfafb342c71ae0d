import type { Failure } from '../../room/core/Failure';
import type { Role } from '../../room/core/Message';
import type { Progress } from '../../room/session/Status';
import { Connection, type Traits } from './Connection';
import type { World } from './World';

/** A `stock` page runs our session with repair off. An `agent` is a model of the Rust SDK. */
export type Kind = 'fork' | 'stock' | 'mute' | 'agent';

export interface Report extends Failure {
  hasLeft: boolean;
}

/** One packet that an app published, and all that the app was told of it. */
export interface Sent {
  readonly serial: number;
  readonly from: Member;
  readonly destinations: string[];
  /** The members that its sender knew of when it was published. */
  readonly known: Member[];
  /** The room that its sender was last in at that time. */
  readonly roomId: number;
  readonly statuses: Progress[];
  /** Shared by the packets of a stream. */
  failures: Report[];
  /** All the packets of its stream, if it is part of one. */
  stream?: Sent[];
  part?: { role: Role; streamId: string };
  isTracked?: boolean;
  messageId?: string;
  released?: boolean;
  writtenAt?: number;
  /** The identities that the server had listed to its sender by then. */
  listedAtWrite?: string[];
  abort?(): void;
}

export type Heard =
  { id: number; isRepair: boolean; isNamed: boolean } | { gap: number | undefined };

/** Somebody in the room, with a record of what they sent and heard. */
export abstract class Member {
  readonly connection: Connection;

  readonly sent: Sent[] = [];

  /** What it was given, by the sender's identity. */
  readonly heard = new Map<string, Heard[]>();

  /** The streams whose readers it has ended with an error. */
  readonly broken = new Set<Sent[]>();

  readonly joinedAt: number;

  hasLeft = false;

  private readonly known = new Map<string, Member>();

  constructor(
    protected readonly world: World,
    readonly identity: string,
    public kind: Kind,
    latency: number,
    traits: Traits,
  ) {
    this.joinedAt = world.clock.now();
    this.connection = new Connection(world, identity, latency, traits);
    this.connection.onRoster = () => this.learnRoster();
  }

  abstract publish(destinations?: string[], size?: number): Sent;

  protected record(destinations: string[]) {
    const { messages } = this.world;
    const message: Sent = {
      serial: messages.length,
      from: this,
      destinations,
      known: [...this.known.values()],
      roomId: this.connection.roomId,
      statuses: [],
      failures: [],
    };
    messages.push(message);
    this.sent.push(message);
    return message;
  }

  protected hear(identity: string, what: Heard) {
    if (!this.heard.has(identity)) this.heard.set(identity, []);
    this.heard.get(identity)!.push(what);
  }

  private learnRoster() {
    const { world, known, connection } = this;
    // Only between forks does the promise reach past a departure.
    for (const [identity, { kind }] of known) {
      if (this.kind !== 'fork' || kind !== 'fork' || world.server.isOld) known.delete(identity);
    }
    for (const [identity, sid] of connection.roster) {
      known.set(identity, world.memberOf.get(world.connectionOf.get(sid)!)!);
    }
  }
}

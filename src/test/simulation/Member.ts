import type { Failure } from '../../room/core/Failure';
import type { Role } from '../../room/core/Message';
import type { Progress } from '../../room/session/Status';
import { Connection, type Traits } from './Connection';
import type { Seat } from './Server';
import type { World } from './World';

/**
 * A `stock` page runs our session with repair off. An `agent` is a model of the Rust SDK. A page
 * that has ever lacked `canPublishData` is `mute`.
 */
export type Kind = 'fork' | 'stock' | 'mute' | 'hidden' | 'agent' | 'backend';

export interface Report extends Failure {
  hasLeft: boolean;
  at: number;
  /** If not, a promise rejected. */
  isEvent: boolean;
}

/** One packet that an app published, all that the app was told of it, and what really happened. */
export interface Sent {
  readonly serial: number;
  readonly from: Member;
  readonly destinations: string[];
  readonly publishedAt: number;
  /** At that time: the members that its sender knew of, and those that the server forwarded to. */
  readonly known: Member[];
  readonly present: Member[];
  /** The room that its sender was last in at that time. */
  readonly roomId: number;
  readonly statuses: Progress[];
  /** Shared by the packets of a stream. */
  failures: Report[];
  /** All the packets so far of its stream and the attachments, if it is part of one. */
  stream?: Sent[];
  part?: { role: Role; streamId: string };
  /** On the first packet: how many streams it has. */
  streams?: number;
  isTracked?: boolean;
  messageId?: string;
  /** Stands for the payload of a message with an id. */
  content?: number;
  isChat?: boolean;
  /** For a request: when its caller gives up. */
  deadline?: number;
  /** Whether it need not keep the order of calls: a second try, or a request past what waits for an agent. */
  isOutOfLine?: boolean;
  isOnBehalf?: boolean;
  released?: boolean;
  abortedAt?: number;
  /** When it was first and last given to the channel, and on whose seat at first. */
  writtenAt?: number;
  rewrittenAt?: number;
  seat?: Seat;
  /** The identities that the server had listed to its sender by the first write. */
  listedAtWrite?: string[];
  abort?(): void;
}

export interface Receipt {
  id: number;
  isRepair: boolean;
  isNamed: boolean;
  /** Whether its stream had to wait for a handler. */
  hasWaited?: boolean;
}

export interface Gap {
  gap: number | undefined;
  isUndecryptable?: boolean;
  isWholeStream?: boolean;
}

export type Heard = (Receipt | Gap) & { at: number };

/** Somebody in the room, with a record of what they sent and heard. */
export abstract class Member {
  readonly connection: Connection;

  readonly sent: Sent[] = [];

  /** What it was given, by the sender's identity. */
  readonly heard = new Map<string, Heard[]>();

  /** The streams whose readers it has ended with an error, and when it had no reader for others. */
  readonly broken = new Set<Sent[]>();

  readonly refused = new Map<Sent[], number>();

  readonly joinedAt: number;

  /** When it began to leave. */
  leftAt = Infinity;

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

  get hasLeft() {
    return this.leftAt < Infinity;
  }

  get troubles() {
    return this.connection.troubles;
  }

  abstract publish(destinations?: string[], size?: number): Sent;

  protected record(destinations: string[], facts: Partial<Sent> = {}) {
    const { messages, members, clock } = this.world;
    const message: Sent = {
      serial: messages.length,
      from: this,
      destinations,
      publishedAt: clock.now(),
      known: [...this.known.values()],
      present: members.filter(({ connection: { seat } }) => seat?.isActive && !seat.isClosed),
      roomId: this.connection.roomId,
      statuses: [],
      failures: [],
      ...facts,
    };
    messages.push(message);
    this.sent.push(message);
    return message;
  }

  protected hear(identity: string, what: Receipt | Gap) {
    this.world.trace?.(`${this.identity} hears from ${identity}`, what);
    if (!this.heard.has(identity)) this.heard.set(identity, []);
    this.heard.get(identity)!.push({ ...what, at: this.world.clock.now() });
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

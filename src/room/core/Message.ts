import type { Failure } from './Failure';
import type { Audience } from './peers/Peer';
import type { Frame } from './wire/frame';
import type { IdStamp } from './wire/messageId';

export const enum Role {
  /** All of a message. It may be a stream with its content in the header. */
  Whole,
  Header,
  Chunk,
  Trailer,
}

export const begins = ({ role }: { role: Role }): boolean =>
  role === Role.Whole || role === Role.Header;

export const completes = ({ role }: { role: Role }): boolean =>
  role === Role.Whole || role === Role.Trailer;

/** What the queue has to tell apart while agents do not list us yet. */
export const enum Purpose {
  Data,
  Chat,
  Rpc,
}

/** A packet of the app, encoded, without its write-time fields and not encrypted. */
export interface Content {
  bytes: Uint8Array;
  /** Empty means everyone. */
  readonly destinations: readonly string[];
  /** Whether `bytes` lists the destinations itself, as a plain user packet does. */
  readonly selfAddressed: boolean;
  /** Whether it is a user packet, in which the server repeats what it adds. */
  readonly isUser: boolean;
  readonly role: Role;
  readonly purpose: Purpose;
  readonly streamId?: string;
  readonly topic?: string;
  /** The id of the RPC request that it answers. */
  readonly answers?: string;
  /** When the app published it, by the calendar. */
  readonly sentAt: number;
  /** What to encrypt, if that may be wanted. The session takes it. */
  secret?: Uint8Array;
}

/** The call that made a message. These hooks run inside the rules, so they run no code of the app. */
export interface Origin {
  /** The number of its first packet. */
  readonly first: number;
  readonly hasStatus: boolean;
  /** Whether it was given up, so that nothing of it may be sent again. */
  readonly isWithdrawn: boolean;
  /** For a request: when its caller gives up. */
  readonly deadline: number | undefined;
  written(message: Message): void;
  /** An addressee has it or not. `isLacking`: that will be reported, once the others have had their say. */
  judged(message: Message, identity: string, hasIt: boolean, isLacking: boolean): void;
  /** A watch on it has begun, learned that the server has it, or ended. */
  watched(message: Message, stage: 'begun' | 'accepted' | 'ended'): void;
  failed(message: Message, failure: Failure): void;
}

export const enum MessageState {
  New,
  Queued,
  Written,
  /** Reported or withdrawn. Nothing more is said about it. */
  Closed,
}

const EVERYONE: Audience = [];

/** One reliable packet, from the call that made it until it is forgotten. */
export class Message {
  state = MessageState.New;

  /** Unset while it only keeps a place in the queue, and for a Mark. */
  content?: Content = undefined;

  /** What goes on the wire: the content, or its ciphertext. Unset until it is ready. */
  bytes?: Uint8Array = undefined;

  selfAddressed = false;

  idStamp?: IdStamp = undefined;

  /** Written only into a nearly empty buffer: it stays withdrawable and delays little else. */
  isShallow = false;

  /** Settles its caller's promise. */
  settle?: (error?: Error) => void = undefined;

  // While it is queued

  /** Position in the order of calls. */
  order = 0;

  createdAt = 0;

  size = 0;

  /** Whether the caller has been told that it is on its way. */
  isReleased = false;

  // Once it is written

  frame!: Frame;

  /** Whether `frame` went out with it. If not, forks took it as a stock packet. */
  isFramed = false;

  /** Whether only links took it, since all its addressees are agents that have one. */
  isLinkOnly = false;

  audience = EVERYONE;

  writtenAt = 0;

  /** Whether our SID or our permission went before the server was known to have read it. */
  isWrittenOff = false;

  /** Whether a report of it may still come, which needs its content. */
  isWatched = false;

  constructor(
    readonly origin: Origin,
    readonly purpose: Purpose,
  ) {}
}

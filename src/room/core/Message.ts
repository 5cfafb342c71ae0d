import type { Failure } from './Failure';
import type { Audience } from './peers/Peer';
import type { Frame } from './wire/frame';
import type { IdStamp } from './wire/messageId';

/** A packet's place in its message or stream. */
export const enum Role {
  /** A message that fits in one packet. It may be a stream with its content in the header. */
  Whole,
  Header,
  Chunk,
  Trailer,
}

export const begins = ({ role }: { role: Role }): boolean =>
  role === Role.Whole || role === Role.Header;

export const completes = ({ role }: { role: Role }): boolean =>
  role === Role.Whole || role === Role.Trailer;

/**
 * What a message is for. After a join, chat waits until agents know of us, and RPC may overtake it.
 */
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
  /** Whether it is a `UserPacket`, into which the server copies the fields that it adds. */
  readonly isUser: boolean;
  readonly role: Role;
  readonly purpose: Purpose;
  readonly streamId?: string;
  readonly topic?: string;
  /** The id of the RPC request that it answers. */
  readonly answers?: string;
  /** When the app published it, in wall-clock time. */
  readonly sentAt: number;
  /**
   * The plaintext to encrypt, if E2EE may be on. The session clears it when it takes the message.
   */
  plaintext?: Uint8Array;
}

/**
 * The app's send that a message belongs to. These hooks run inside the core, so they must not run
 * the app's code.
 */
export interface Origin {
  /** The number of its first packet. */
  readonly first: number;
  readonly hasStatus: boolean;
  /** Whether the send was stopped and its packets must not be replayed or repaired any more. */
  readonly isWithdrawn: boolean;
  /** For a request: when its caller gives up. */
  readonly deadline: number | undefined;
  written(message: Message): void;
  /**
   * Gives one addressee's verdict on the message. `isLacking`: a failure will be reported for this
   * addressee once the other verdicts are in.
   */
  judged(message: Message, identity: string, hasIt: boolean, isLacking: boolean): void;
  /**
   * The message's watch has begun, has learned that the server accepted the message, or has ended.
   */
  watched(message: Message, stage: 'begun' | 'accepted' | 'ended'): void;
  failed(message: Message, failure: Failure): void;
}

export const enum MessageState {
  New,
  Queued,
  Written,
  /** Failed or withdrawn. No further failure is reported for the message. */
  Closed,
}

const EVERYONE: Audience = [];

/** One reliable packet, from the call that made it until it is forgotten. */
export class Message {
  state = MessageState.New;

  /**
   * Unset while the message only reserves a place in the queue, and for a Mark, which has no
   * content.
   */
  content?: Content = undefined;

  /** What goes on the wire: the content, or its ciphertext. Unset until it is ready. */
  bytes?: Uint8Array = undefined;

  selfAddressed = false;

  idStamp?: IdStamp = undefined;

  /**
   * Whether it is written only into a nearly empty send buffer, so that it can be withdrawn for
   * longer and delays later messages little.
   */
  isShallow = false;

  /** Settles its caller's promise. */
  settle?: (error?: Error) => void = undefined;

  // While it is queued

  /** Position in the order of calls. */
  order = 0;

  createdAt = 0;

  size = 0;

  /** Whether the caller's promise has been resolved, which can happen before the write. */
  isReleased = false;

  // Once it is written

  frame!: Frame;

  /** Whether `frame` went out with it. If not, forks took it as a stock packet. */
  isFramed = false;

  /**
   * Whether it skipped the plain send, because every addressee is an agent that gets it over a
   * link.
   */
  isLinkOnly = false;

  audience = EVERYONE;

  writtenAt = 0;

  /**
   * Whether we lost our SID or our permission to publish before the server was known to have read
   * it.
   */
  isWrittenOff = false;

  /**
   * Whether a watch is open on it. The message is kept meanwhile, since a failure report needs it.
   */
  isWatched = false;

  constructor(
    readonly origin: Origin,
    readonly purpose: Purpose,
  ) {}
}

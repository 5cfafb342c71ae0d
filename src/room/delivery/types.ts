import type { Peer } from './Peer';
import type { Frame } from './frame';
import type { Bytes } from './protobuf';

export enum DataDeliveryErrorReason {
  /** It was written, and whether it arrived is unknown. Sending it again may duplicate it. */
  Unconfirmed,
  /** It waited longer than `maxAge`. */
  Expired,
  /** Its `signal` was aborted. */
  Aborted,
  /** The room was left, or moved, before it could be written. */
  Disconnected,
  /** The data channel would not take it. */
  SendRefused,
  /** The data channel would not take a backlog. Nothing is lost yet: it is kept and retried. */
  ReplayRefused,
  /** Too much is waiting to be sent. */
  QueueFull,
  /** The participant lacks the `canPublishData` permission. */
  NotPermitted,
  /** It could not be encrypted. */
  EncryptionFailed,
  /** `flushData` ran out of time. The messages are still being sent. */
  FlushTimeout,
}

/** Counts of reliable packets since `connect()`. A stream counts once per packet. */
export interface DataStats {
  /** Waiting to be written. */
  queued: number;
  queuedBytes: number;
  /** Written, and kept for replay or repair. */
  retained: number;
  retainedBytes: number;
  /** Written for the first time. */
  sent: number;
  /** Written again after a resume or on a reopened channel. */
  replayed: number;
  /** Sent again to a fork that asked. */
  repaired: number;
  /** Received more than once, and delivered once. */
  duplicatesDropped: number;
  /** Rejected or reported. */
  failed: number;
}

export function emptyStats(): DataStats {
  return {
    queued: 0,
    queuedBytes: 0,
    retained: 0,
    retainedBytes: 0,
    sent: 0,
    replayed: 0,
    repaired: 0,
    duplicatesDropped: 0,
    failed: 0,
  };
}

export const enum MessageState {
  New,
  Queued,
  Written,
  /** Reported or withdrawn. Nothing more is said about it. */
  Closed,
}

/** One reliable packet, from the call that made it until it is forgotten. */
export class Message {
  state = MessageState.New;

  /** Position in the order of calls. */
  id = 0;

  createdAt = 0;

  /** The packet without its write-time fields. While unset, it keeps its place in the queue. */
  body?: Uint8Array = undefined;

  /** The bytes that it counts for while queued. */
  size = 0;

  /** Empty means everyone. */
  destinations: readonly string[] = [];

  /** Whether `body` lists the destinations itself, as a plain user packet does. */
  selfAddressed = false;

  /** Written only into a nearly empty buffer: it stays withdrawable and delays little else. */
  shallow = false;

  /** Whether the caller has been told that it is on its way. */
  released = false;

  /** Whether its caller gave up on it, so that it must not be sent again. */
  get withdrawn(): boolean {
    return false;
  }
}

export interface Failure {
  reason: DataDeliveryErrorReason;
  cause?: unknown;
  /** For `Unconfirmed`: the addressees that are known not to have confirmed. */
  identities?: string[];
}

export interface PeerInfo {
  identity: string;
  sid: string;
  /** Whether its transport is up, so that the server forwards to it. */
  active: boolean;
  /** Whether it lacks the permission to publish data. */
  mute: boolean;
}

export const enum Departure {
  /** It sent a Leave: it left, or is rejoining. */
  Left,
  /** The server lost it. */
  Lost,
  /** The server threw it out. */
  Removed,
}

export const enum Link {
  /** The channel has yet to open, or we are leaving. Callers wait. */
  Waiting,
  Open,
  /** A reconnect is under way. Callers go on, and their messages are queued. */
  Down,
}

export interface Config {
  maxQueuedBytes: number;
  maxAge: number;
  repair: boolean;
}

/** All that the rules need from outside. No method may call back into them, but for `withdraw` and `interject`. */
export interface Host<M extends Message, P> {
  now(): number;
  /** A random 32-bit number other than 0. */
  random(): number;
  /** Asks for one `tick()` at this time, in place of any asked for before. */
  wake(at: number): void;

  /** Hands a packet to the reliable channel. Throws if the channel refuses it. */
  send(packet: Bytes): void;
  bufferedAmount(): number;
  /** Asks for proof that the server has what was written so far, to be given to `accept()`. */
  barrier(): void;
  rejoin(): void;

  /** Its caller may go on: it was written, or is safely queued during a reconnect. */
  released(message: M): void;
  /** Without a message, it was part of a burst. */
  written(message?: M): void;
  /** Makes the self-addressed message that a body from a burst stands for. */
  messageOf(body: Uint8Array, destinations: readonly string[]): M;
  /** Without a message, the failure concerns the backlog as a whole. */
  failed(message: M | undefined, failure: Failure): void;

  deliver(identity: string, packet: P): void;
  gap(identity: string, count: number | undefined): void;
  /** What this sender left unfinished stays so. `departed`: it is not in the room either. */
  ended(identity: string, departed: boolean): void;
}

/** What the parts of one `Delivery` share. */
export interface Context<M extends Message = Message, P = unknown> {
  readonly host: Host<M, P>;
  readonly config: Config;
  readonly stats: DataStats;
  readonly stream: number;
  link: Link;
  permitted: boolean;
  /** Whether peers can hear our frames: repair is on, and we are permitted and not hidden. */
  speaks: boolean;
  now(): number;
  /** Makes sure of a `tick()` no later than `at`. */
  alarm(at: number): void;
  /** Whether `at` has come. If not, sets the alarm for it. */
  due(at: number): boolean;
  /** Queues a control packet for one peer or for all, replacing an unsent one of its kind. */
  control(peer: Peer | undefined, frame: Omit<Frame, 'stream' | 'to' | 'sids'>): void;
  /** The one place where a message ends badly. */
  fail(message: M, failure: Failure): void;
}

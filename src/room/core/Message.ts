import type { Failure } from './Failure';
import type { IdStamp } from './wire/messageId';

export const enum MessageState {
  New,
  Queued,
  Written,
  /** Reported or withdrawn. Nothing more is said about it. */
  Closed,
}

/** A packet without its write-time fields, and whom it is for. */
export interface Body {
  readonly bytes: Uint8Array;
  /** Empty means everyone. */
  readonly destinations: readonly string[];
  /** Whether `bytes` lists the destinations itself, as a plain user packet does. */
  readonly selfAddressed: boolean;
  readonly isEncrypted?: boolean;
}

/**
 * One reliable packet, from the call that made it until it is forgotten. Only `SendQueue` writes
 * these fields. The hooks run inside the rules, so they must not run the app's code.
 */
export abstract class Message {
  state = MessageState.New;

  /** Position in the order of calls. */
  order = 0;

  createdAt = 0;

  /** While unset, it only keeps its place in the queue. */
  body?: Body = undefined;

  /** The bytes that it counts for while queued. */
  size = 0;

  /** Whether the caller has been told that it is on its way. */
  released = false;

  /** Written only into a nearly empty buffer: it stays withdrawable and delays little else. */
  abstract readonly shallow: boolean;

  /** Whether its caller gave up on it, so that it must not be sent again. */
  abstract readonly withdrawn: boolean;

  abstract readonly idStamp: IdStamp | undefined;

  /** Stands for the `onDelivery` that follows it, if any. */
  abstract readonly ticket: object | undefined;

  /** Its caller may go on: it was written, or is safely queued during a reconnect. */
  abstract onReleased(): void;

  abstract onWritten(): void;

  /** These addressees may lack it. It fails once the others have had their say. */
  abstract onLacking(identities: readonly string[]): void;

  abstract onFailed(failure: Failure): void;
}

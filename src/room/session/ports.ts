// All that a Session needs from outside. The SDK fills these in livekit/, the simulation with fakes.
import type { TransportSample } from '../core/Delivery';
import type { Failure } from '../core/Failure';
import type { Body } from '../core/Message';
import type { Arrival } from '../core/receive/Arrival';
import type { Acquaintance } from '../core/receive/Gate';
import type { ChannelPort } from '../core/send/Channel';

export interface Clock {
  /** Milliseconds. Never runs backwards. */
  now(): number;
  /** Returns a way to cancel it. */
  after(delay: number, run: () => void): () => void;
  /** Runs it in a task of its own, as soon as can be. */
  nextTask(run: () => void): void;
}

export const enum ChannelState {
  /** There is none yet. With two peer connections, the publishing one is negotiated on demand. */
  Absent,
  /** It, or a connection that it needs, is not up. */
  Connecting,
  Open,
  /** It closed on a live connection, so a new one can be opened. */
  Closed,
  /** It is closing, or something has closed that we cannot open again. */
  Broken,
}

export interface Transport extends ChannelPort {
  state(): ChannelState;
  /** Opens a channel in place of one that is absent or closed. */
  open(): void;
  /** Whether the server answers on the path, and so has all that was transmitted before the call. */
  barrier(signal: AbortSignal): Promise<boolean>;
  /** Closes the channel. Whether the server answered, and so has all that was written. */
  close(signal: AbortSignal): Promise<boolean>;
  /** Nothing if the connection is not alive. */
  sample(): Promise<TransportSample | undefined>;
  /** Asks for a full reconnect, unless a reconnect is under way. */
  rejoin(): void;
  /** The longest packet that it takes. */
  maxPacketSize(): number;
  /** A numbered packet was written. */
  written(): void;
}

export const enum Role {
  /** All of a message. It may be a stream with its content in the header. */
  Whole,
  Header,
  Chunk,
  Trailer,
}

/** A packet of the app, encoded and not yet encrypted. */
export interface Content extends Body {
  readonly role: Role;
  readonly streamId?: string;
  readonly topic?: string;
  /** Whether it is a user packet, in which the server repeats what it adds. */
  readonly isUser: boolean;
  /** When the app published it, by the calendar. */
  readonly sentAt: number;
  /** What to encrypt, if that may be wanted. The session takes it. */
  secret?: Uint8Array;
}

/** A packet from the reliable channel. What it holds is known only once it is not encrypted. */
export interface Incoming extends Arrival {
  /** Whether the app gets it with a participant. */
  readonly needsName: boolean;
  /** Whether it ends a stream with an error. */
  readonly isAbort: boolean;
}

export interface Cipher<P> {
  isEnabled(): boolean;
  /** Resolves with the whole packet that carries the secret. */
  encrypt(secret: Uint8Array): Promise<Uint8Array>;
  decrypt(packet: P): Promise<P>;
}

/** What an error says of the message that failed. */
export interface Subject {
  readonly content?: Content;
  readonly topic?: string;
  readonly sentAt?: number;
  /** Whether any of it ever left. */
  readonly hasLeft: boolean;
}

export interface Errors {
  describe(failure: Failure, subject?: Subject): Error;
  /** What a promise rejects with, for a described error. */
  toRejection(error: Error): Error;
  tooLarge(message: string): Error;
}

/** The room, as the session speaks to it. Nothing here is called from inside the rules, but the first. */
export interface App<P> {
  acquaintance(identity: string): Acquaintance;
  deliver(packet: P): void;
  failed(error: Error): void;
  gap(identity: string, count: number | undefined): void;
  undecryptable(identity: string, cause: unknown): void;
  /**
   * What this sender left unfinished stays so. `hasDeparted`: it is not in the room either.
   * Returns whether that broke a stream.
   */
  ended(identity: string, hasDeparted: boolean): boolean;
  /** A fork that we awaited is back under this SID, and the server has yet to say so. */
  returned(identity: string, sid: string): void;
}

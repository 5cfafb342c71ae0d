// All that a Session needs from outside. The SDK fills these in livekit/, the simulation with fakes.
import type { Host } from '../core/Context';
import type { Failure } from '../core/Failure';
import type { Content, Role } from '../core/Message';
import type { Arrival, Effect, SenderNotice, TransportSample } from '../core/events';
import type { LinkMessage } from '../link/Link';
import type { Greeting } from '../link/frame';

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
  /** The channel, or a peer connection that it needs, is not up. */
  Connecting,
  Open,
  /** It closed on a live connection, so a new one can be opened. */
  Closed,
  /** It is closing, or something has closed that we cannot open again. */
  Broken,
}

export interface Transport extends Pick<Host, 'send' | 'bufferedAmount'> {
  state(): ChannelState;
  /** Opens a channel in place of one that is absent or closed. */
  open(): void;
  /** Whether the server answers on the path, and so has all that was transmitted before the call. */
  barrier(signal: AbortSignal): Promise<boolean>;
  /** Closes the channel. Whether the server answered, and so has read all that was written. */
  close(signal: AbortSignal): Promise<boolean>;
  /** Reads the transport's statistics. Resolves with nothing if the connection is not alive. */
  sample(): Promise<TransportSample | undefined>;
  /** Asks for a full reconnect, unless a reconnect is under way. */
  rejoin(): void;
  /** The longest packet that it takes. */
  maxPacketSize(): number;
}

/** A packet from the reliable channel. What it holds is known only once it is not encrypted. */
export interface Incoming extends Arrival {
  readonly role: Role;
  readonly streamId?: string;
  /** The digest of the content, on a packet that begins a message with a `messageId`. */
  readonly digest?: number;
  /**
   * Whether the app's handler is given the sender, so that the packet waits for its announcement.
   */
  readonly needsSender: boolean;
  /** Set if it carries a frame of an agent link, or is the RPC request that offers a link. */
  readonly linkFrame?: Uint8Array;
  readonly greeting?: Greeting & { readonly requestId: string };
  /** Set if it is data of the app, the header of one of its streams, or a chunk. */
  readonly data?: { readonly payload: Uint8Array; readonly topic?: string };
  readonly header?: StreamHeader;
  readonly chunk?: { readonly chunkIndex: bigint; readonly content: Uint8Array };
  readonly encryptionType?: number;
  /** For a packet that came over a link: told whether the app has taken it. */
  onSettled?: (isTaken: boolean) => void;
}

export interface StreamHeader {
  readonly topic: string;
  readonly timestamp: number;
  /** The size of the stream's content before compression. */
  readonly size?: number;
  readonly isText: boolean;
  readonly isCompressed: boolean;
}

export interface Inflater {
  write(bytes: Uint8Array): void;
  /** All has been written. */
  close(): void;
  /** Nothing more comes out, and `onEnd` is not called. */
  cancel(): void;
}

/**
 * Encodes and decodes the packets that carry an agent link's frames, and the packets inside them.
 */
export interface LinkCodec<P> {
  wrap(frame: Uint8Array): Content;
  /** Throws if it is malformed. With `mayImpersonate`, a text stream may name another sender. */
  unwrap(message: LinkMessage, carrier: P, mayImpersonate: boolean): P;
  /** Decodes a packet of our own. */
  read(bytes: Uint8Array): P;
  /** A chunk of this stream, from the sender of `carrier`. */
  chunk(streamId: string, index: number, content: Uint8Array, carrier: P): P;
  withStreamId(trailer: P, streamId: string): P;
  /** Makes a header say that its stream is not compressed. */
  markInflated(header: P): void;
  readonly canInflate: boolean;
  /** `onEnd` is called after the last bytes, and also if the input is malformed or cut short. */
  inflate(onBytes: (bytes: Uint8Array) => void, onEnd: () => void): Inflater;
}

export interface Cipher<P> {
  /** Whether the room has E2EE at all, and whether it encrypts what we send. */
  exists(): boolean;
  isEnabled(): boolean;
  /** Encrypts `plaintext`, and resolves with the encoded `DataPacket` that carries it. */
  encrypt(plaintext: Uint8Array): Promise<Uint8Array>;
  decrypt(packet: P): Promise<P>;
}

/** What an error says of the message that failed. */
export interface Subject {
  readonly content?: Content;
  readonly topic?: string;
  readonly sentAt?: number;
  /** Whether any packet of the message was written to the channel. */
  readonly hasLeft: boolean;
}

export interface Errors {
  describe(failure: Failure, subject?: Subject): Error;
  /** What a promise rejects with, for a described error. */
  toRejection(error: Error): Error;
  tooLarge(message: string): Error;
}

export const enum SenderStatus {
  /** The app knows this sender, or never will. */
  Known,
  /** We are connecting. The app is told of all participants after that, however long it takes. */
  Deferred,
  /** The server has yet to announce it. */
  Unannounced,
}

/** Whether the app would get a packet that the room is given. */
export const enum Readiness {
  Now,
  /** Not until it registers a handler. */
  Later,
  Never,
}

export type Notice =
  SenderNotice | Extract<Effect, { type: 'returned' }> | { type: 'failed'; error: Error };

/** What the session needs of the room. Nothing here is called from inside the rules. */
export interface App<P> {
  senderStatus(identity: string): SenderStatus;
  /**
   * Whether the app has a handler for the packet. Without `mayWait`, it cannot be buffered any
   * longer.
   */
  readiness(packet: P, mayWait: boolean): Readiness;
  /**
   * The packet is being buffered for a handler. The SDK's own work on it, such as an RPC ack, is
   * due now.
   */
  preview(packet: P): void;
  deliver(packet: P): void;
  tell(notice: Notice): void;
  /**
   * A linked agent wants presence heartbeats. Called for each of its frames, not only the first.
   */
  watched?(): void;
}

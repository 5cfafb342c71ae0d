// The core's inputs (events) and outputs (effects). Packets are not effects: the core writes them
// straight to the channel.
import type { Failure } from './Failure';
import type { Message } from './Message';
import type { AgentLink } from './peers/AgentLink';
import type { Ack, Departure, Peer, PeerInfo } from './peers/Peer';
import type { Frame } from './wire/frame';
import type { Ping } from './wire/ping';

export const enum UplinkState {
  /** The channel has yet to open, or we are leaving. Callers wait. */
  Waiting,
  Open,
  /** A reconnect is under way. Callers go on, and their messages are queued. */
  Down,
}

/** What the rules need to know of a packet from the reliable channel. */
export interface Arrival {
  /** The sender's identity and SID, as the server stamped them. Either may be empty. */
  readonly identity: string;
  readonly sid: string;
  readonly sequence: number;
  readonly size: number;
  readonly frame?: Frame;
  /** Whether an agent sent it on behalf of `identity`, so that `sid` is the agent's. */
  readonly isOnBehalf: boolean;
  readonly isEncrypted: boolean;
  /** Whether it ends a stream with an error. */
  readonly isAbort: boolean;
  readonly ping?: Ping;
}

/** What became of a packet on its way to the app. */
export const enum Disposition {
  Delivered,
  /** The app was told that it is lost. */
  ReportedLost,
  /** No handler took it and the app was not told, so only its sender can report the loss. */
  Dropped,
}

export interface Join {
  readonly identity: string;
  readonly sid: string;
  readonly peers: PeerInfo[];
  /** Whether the server has recreated the room since our last join. */
  readonly isNewRoom: boolean;
  /**
   * Whether the room was recreated without a server restart. The server had then closed the old
   * room and dismissed its agents.
   */
  readonly wasClosed?: boolean;
  /** How long a linked agent waits for us during an outage, in milliseconds. */
  readonly returnWindow?: number;
  /**
   * Whether the server tracks wire sequences (1.9.1 and later). An older one drops no duplicates,
   * so we must not replay, and stamps no SID on packets, so frames are useless.
   */
  readonly keepsSequence: boolean;
}

/**
 * Statistics of a connected transport. Each figure is unset where the platform does not give it.
 */
export interface TransportSample {
  /** ICE consent checks that the server has answered. */
  readonly answers?: number;
  /** Bytes sent, less media. */
  readonly bytesSent?: number;
  readonly roundTrip?: number;
}

export interface DataFlushResult {
  /** The addressees that confirmed having everything. Only forks can. */
  confirmed: string[];
  unconfirmed: string[];
}

export interface Flush {
  /**
   * Whether this is the flush before leaving. It waits for the queue and for forks, but not for the
   * server: closing the channel shows what the server has read.
   */
  readonly isDrain: boolean;
  done(result: DataFlushResult): void;
}

/** What the server says, and what happens to our connection to it. */
export type ServerEvent =
  | ({ type: 'joined' } & Join)
  | { type: 'announced'; peer: PeerInfo }
  | { type: 'departed'; identity: string; sid: string; how: Departure }
  /** The room has been told that this SID of ours is active. */
  | { type: 'listed'; sid: string }
  | { type: 'permitted'; canPublish: boolean; isHidden: boolean }
  | { type: 'signalConnected' | 'signalLost' }
  /** A resume succeeded. The server has read at least up to `lastSequence`; 0 means unknown. */
  | { type: 'resumed'; lastSequence: number }
  /**
   * A resume's ICE restart starts to take effect, or has done so. The new path may lead to another
   * server node.
   */
  | { type: 'pathChanging' | 'pathChanged' }
  | { type: 'sidLost' }
  /** The reliable channel was replaced, and whatever the old one still buffered is lost. */
  | { type: 'channelReplaced' }
  | { type: 'channelChanged' | 'bufferLow' };

export type Event =
  | ServerEvent
  | { type: 'uplink'; state: UplinkState }
  | { type: 'sampled'; sample: TransportSample }
  | { type: 'barrierAnswered'; n: number }
  /** The server has answered the close of the reliable channel, which it does once it has read it all. */
  | { type: 'closeAnswered' }
  /** Takes a place in the queue for the message, unless it has one, and sends it if it is ready. */
  | { type: 'send'; message: Message }
  /** Ends a message that has not been written. Reports it if given a failure. */
  | { type: 'withdraw'; message: Message; failure?: Failure }
  /** Writes an ordinary packet ahead of the queue, with no number, frame or retry. */
  | { type: 'sendControl'; bytes: Uint8Array; destinations: string[] }
  /**
   * A frame came on an agent's link, which may be a new one. `ack`: what the agent has, in our
   * message numbers.
   */
  | { type: 'linkHeard'; identity: string; sid: string; link: AgentLink; ack: Ack }
  | { type: 'linkFrames'; peer: Peer; packets: Uint8Array[] }
  /** `isSilent`: the agent has stopped answering. */
  | { type: 'linkEnded'; peer: Peer; isSilent: boolean }
  | { type: 'flush' | 'cancelFlush'; flush: Flush }
  | { type: 'packet'; packet: Arrival }
  | { type: 'decrypted'; packet: Arrival; isReadable: boolean }
  /** Whether the app got the packet. Sent exactly once for each `deliver` effect with `isNumbered`. */
  | { type: 'settled'; packet: Arrival; disposition: Disposition }
  /** We are leaving: sends the pending Acks, and a Bye so that forks do not wait for our return. */
  | { type: 'bye' }
  /**
   * Ends the session and settles every message. `isOwnChoice`: we chose to leave, and the room goes
   * on.
   */
  | { type: 'end'; isOwnChoice: boolean }
  | { type: 'tick' };

/** A notice about a sender, which reaches the app in order with that sender's packets. */
export type SenderNotice =
  /**
   * `isWholeStream`: the loss is a whole stream that no handler took, so open streams are not
   * affected.
   */
  | { type: 'gap'; identity: string; count?: number; isWholeStream?: boolean }
  | { type: 'undecryptable'; identity: string; cause: unknown }
  /**
   * The sender's open streams will never be finished. `hasDeparted`: the sender has also left the
   * room.
   */
  | { type: 'ended'; identity: string; hasDeparted: boolean };

export type Effect =
  | SenderNotice
  | { type: 'deliver'; packet: Arrival; isNumbered: boolean }
  /**
   * A fork that we were waiting for has sent a packet under this new SID, ahead of the server's
   * announcement.
   */
  | { type: 'returned'; identity: string; sid: string }
  /** A failure that concerns the backlog as a whole. */
  | { type: 'backlogFailed'; failure: Failure }
  /** Requests to the transport. An answer counts only if the uplink has stayed open. */
  | { type: 'sample' | 'rejoin' }
  | { type: 'barrier'; n: number };

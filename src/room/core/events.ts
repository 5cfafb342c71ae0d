// Everything that goes into the rules, and everything that comes out but the packets that they write.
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
  /** As the server stamped them. Either may be empty. */
  readonly identity: string;
  readonly sid: string;
  readonly sequence: number;
  readonly size: number;
  readonly frame?: Frame;
  /** Whether an agent sent it in another's name, so that the SID is not that identity's. */
  readonly isOnBehalf: boolean;
  readonly isEncrypted: boolean;
  /** Whether it ends a stream with an error. */
  readonly isAbort: boolean;
  readonly ping?: Ping;
}

/** What became of a packet on its way to the app. */
export const enum Fate {
  Taken,
  /** The app was told that it is lost. */
  Told,
  /** Nothing in the app took it, and only its sender can be told. */
  Dropped,
}

export interface Join {
  readonly identity: string;
  readonly sid: string;
  readonly peers: PeerInfo[];
  /** Whether the server made the room anew since our last join. */
  readonly isNewRoom: boolean;
  /** Whether it did so without a restart. Then it had closed the room, and sent its agents away. */
  readonly wasClosed?: boolean;
  /** The room's `departure_timeout`, in milliseconds. */
  readonly departureTimeout?: number;
  /** If not, it drops no duplicate, so nothing may be replayed, and stamps no SID, so frames are of no use. */
  readonly keepsSequence: boolean;
}

/** A look at a connected transport. Each figure is unset where the platform does not give it. */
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
  /** Waits for the queue and for forks, but leaves the server's word to the close of the channel. */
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
  /** The SID goes on, and the server has at least this wire sequence. 0 says nothing. */
  | { type: 'resumed'; lastSequence: number }
  /** The ICE restart of a resume begins to take effect, and has done so. It may lead to another node. */
  | { type: 'pathChanging' | 'pathChanged' }
  | { type: 'sidLost' }
  /** What the channel before this one still held is lost. */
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
  /** Has a stock packet written ahead of the queue, once and without a number. */
  | { type: 'sendControl'; bytes: Uint8Array; destinations: string[] }
  /** An agent has spoken on its link, which may be new. `ack`: what it has, in our numbers. */
  | { type: 'linkHeard'; identity: string; sid: string; link: AgentLink; ack: Ack }
  | { type: 'linkFrames'; peer: Peer; packets: Uint8Array[] }
  /** `isSilent`: the agent has stopped answering. */
  | { type: 'linkEnded'; peer: Peer; isSilent: boolean }
  | { type: 'flush' | 'cancelFlush'; flush: Flush }
  | { type: 'packet'; packet: Arrival }
  | { type: 'decrypted'; packet: Arrival; isReadable: boolean }
  /** Due once for each packet that was delivered as `isNumbered`. */
  | { type: 'settled'; packet: Arrival; fate: Fate }
  /** Tells the forks what we have of theirs, and not to wait for us. */
  | { type: 'bye' }
  /** Settles everything. `isOwnChoice`: the room goes on without us. */
  | { type: 'end'; isOwnChoice: boolean }
  | { type: 'tick' };

/** News of a sender, which keeps its place among that sender's packets. */
export type News =
  /** `isWholeStream`: it is a stream that nothing took, and no part of those that are being read. */
  | { type: 'gap'; identity: string; count?: number; isWholeStream?: boolean }
  | { type: 'undecryptable'; identity: string; cause: unknown }
  /** What it left unfinished stays so. `hasDeparted`: it is not in the room either. */
  | { type: 'ended'; identity: string; hasDeparted: boolean };

export type Effect =
  | News
  | { type: 'deliver'; packet: Arrival; isNumbered: boolean }
  /** A fork that we awaited is back under this SID, and the server has yet to say so. */
  | { type: 'returned'; identity: string; sid: string }
  /** A failure that concerns the backlog as a whole. */
  | { type: 'backlogFailed'; failure: Failure }
  /** Requests to the transport. An answer counts only if the uplink has stayed open. */
  | { type: 'sample' | 'rejoin' }
  | { type: 'barrier'; n: number };

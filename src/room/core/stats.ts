import type { Message } from './Message';
import { type Peer, isFor } from './peers/Peer';

/** What is known of one remote participant. */
export interface DataPeerStats {
  /** A fork runs this package with `repair` on, and can confirm messages. */
  kind: 'fork' | 'stock';
  /** `awaited`: it is not in the room, but a reconnect may bring it back. */
  state: 'present' | 'awaited';
  /**
   * Retained packets for this participant that it (for a stock peer, the server) has not confirmed.
   */
  unconfirmed: number;
  /** The round-trip time to this participant in milliseconds, once measured. */
  roundTrip?: number;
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
  /** By identity. */
  peers: Record<string, DataPeerStats>;
}

/** The figures that are counted as things happen. */
export class Counters {
  queued = 0;

  queuedBytes = 0;

  sent = 0;

  replayed = 0;

  repaired = 0;

  duplicatesDropped = 0;

  failed = 0;
}

/**
 * A stock peer sends no Acks, so its packets count as confirmed up to `settled`: the last number
 * that the server accepted or that was written off.
 */
export function peerStats(peers: Peer[], retained: Message[], settled: number): DataStats['peers'] {
  const stats: DataStats['peers'] = Object.create(null);
  for (const peer of peers) {
    const acked = Math.max(peer.floor ?? 0, peer.ack.deliveredUpTo);
    const lacks = ({ frame, isFramed, audience }: Message): boolean =>
      frame.n > Math.max(peer.since, isFramed && peer.canConfirm ? acked : settled) &&
      isFor(audience, peer);
    stats[peer.identity] = {
      kind: peer.epoch ? 'fork' : 'stock',
      state: peer.present ? 'present' : 'awaited',
      unconfirmed: retained.filter(lacks).length,
      roundTrip: peer.roundTrip,
    };
  }
  return stats;
}

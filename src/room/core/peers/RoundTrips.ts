import type { Context } from '../Context';
import { MAX_ROUND_TRIP } from '../limits';
import { type Peer, PerPeer } from './Peer';

/** Measures the way to each peer and back, so that no timer is shorter than the link allows. */
export class RoundTrips {
  /** To the server and back. */
  private own = 0;

  private readonly peers = new PerPeer<{ time?: number; askedAt?: number; n?: number }>(() => ({}));

  /** Questions from before this time were not carried by the link that we have now. */
  private validFrom = 0;

  constructor(private readonly context: Pick<Context, 'now'>) {}

  of(peer: Peer): number | undefined {
    return this.peers.of(peer).time;
  }

  /** How long to wait for an answer: two round trips, and `least` in any case. */
  patience(least: number, peer?: Peer): number {
    return Math.max(least, 2 * Math.max(this.own, (peer && this.of(peer)) ?? 0));
  }

  measuredOwn(time: number): void {
    this.own = Math.min(time, MAX_ROUND_TRIP);
  }

  /** A repeat keeps the first time: too long a figure is safer than too short a one. */
  asked(peer: Peer, n = 0): void {
    const record = this.peers.of(peer);
    if ((record.askedAt ?? -1) < this.validFrom)
      Object.assign(record, { askedAt: this.context.now(), n });
  }

  /** An Ack below the number that was probed answers an earlier probe. */
  answered(peer: Peer, n = Infinity): void {
    const record = this.peers.of(peer);
    const { askedAt = -1, time = Infinity } = record;
    if (n < (record.n ?? 0)) return;
    record.askedAt = undefined;
    const sample = this.context.now() - askedAt;
    if (askedAt < this.validFrom || sample > MAX_ROUND_TRIP) return;
    record.time = sample < time ? sample : time + (sample - time) / 4;
  }

  /** The peer has reconnected, or with no peer, we have. What was asked before may be lost. */
  interrupted(peer?: Peer): void {
    if (peer) this.peers.of(peer).askedAt = undefined;
    else this.validFrom = this.context.now();
  }
}

import type { Context } from '../Context';
import { INTRODUCTION_TIME } from '../limits';
import { type Peer, PerPeer } from '../peers/Peer';
import type { RoundTrips } from '../peers/RoundTrips';
import type { Written } from '../send/History';
import { Holes } from '../wire/Holes';
import { type Frame, Kind } from '../wire/frame';

/** An addressee as it was when a question about it came up. */
export interface Witness {
  readonly peer: Peer;
  readonly since: number;
  /** The last packet of its time, if it has left. */
  readonly until?: number;
  epoch: number;
}

export const witness = (peer: Peer): Witness => ({ peer, since: peer.since, epoch: peer.epoch });

/** Undefined: not known yet. */
export type Verdict = boolean | undefined;

/** What each fork has said of our packets. */
export class Acks {
  private readonly peers = new PerPeer(() => ({
    received: 0,
    taken: 0,
    holes: new Holes(),
    isExact: false,
    advancedAt: -Infinity,
  }));

  private lastEncrypted = 0;

  constructor(
    private readonly context: Context,
    private readonly roundTrips: Pick<RoundTrips, 'patience'>,
  ) {}

  /** It needs no repair up to here. */
  received(peer: Peer): number {
    return this.peers.of(peer).received;
  }

  /** It has given its word on everything up to here. */
  taken(peer: Peer): number {
    return this.peers.of(peer).taken;
  }

  /** When it last reported a higher number than before. */
  advancedAt(peer: Peer): number {
    return this.peers.of(peer).advancedAt;
  }

  written({ isEncrypted, frame }: Written): void {
    if (isEncrypted) this.lastEncrypted = frame.n;
  }

  /** Takes an Ask or an Ack. Returns whether the peer really got the packet that it names. */
  note(peer: Peer, { kind, n, lost = 0, holes = [], exact }: Frame): boolean {
    const record = this.peers.of(peer);
    if (n > record.received) Object.assign(record, { received: n, advancedAt: this.context.now() });
    if (kind === Kind.Ack || !exact) record.taken = Math.max(record.taken, n);
    record.isExact = !!exact;
    record.holes.add(0, Math.max(peer.floor ?? 0, exact ? 0 : Math.min(lost, n)));
    record.holes.addList(holes.map((each) => Math.min(each, n)));
    return n > record.holes.last;
  }

  /** Whether it has all that was for it above `after` and up to `n`. */
  has({ peer, epoch }: Witness, after: number, n: number): Verdict {
    const { holes, taken } = this.peers.of(peer);
    if (holes.touches(after, n)) return false;
    if (taken >= n) return true;
    return epoch && epoch === peer.epoch && !peer.mute ? undefined : false;
  }

  /**
   * As `has`, but it must also have decrypted them, which only an exact Ack shows. A peer that has
   * been silent since `silentSince` gets the time to turn out to be a fork.
   */
  hasRead(addressee: Witness, after: number, n: number, silentSince: number): Verdict {
    const { peer } = addressee;
    // A new page can answer for what was written in its time.
    if (!addressee.epoch || (peer.epoch && peer.since <= after)) addressee.epoch = peer.epoch;
    if (!addressee.epoch && peer.present && !peer.mute) {
      const wait = INTRODUCTION_TIME + this.roundTrips.patience(0);
      if (!this.context.due(silentSince + wait)) return undefined;
    }
    const verdict = this.has(addressee, after, n);
    return verdict && (this.peers.of(peer).isExact || this.lastEncrypted <= after);
  }
}

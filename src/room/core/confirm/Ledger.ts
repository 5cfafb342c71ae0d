import { DataDeliveryErrorReason } from '../Failure';
import { trim } from '../bounded';
import { MAX_ABSENT_PEERS } from '../limits';
import { type Peer, canConfirm, isFor } from '../peers/Peer';
import type { Roster } from '../peers/Roster';
import type { RoundTrips } from '../peers/RoundTrips';
import type { Announcer } from '../repair/Announcer';
import type { History, Written } from '../send/History';
import type { Numbering } from '../send/Numbering';
import type { SendQueue } from '../send/SendQueue';
import type { DataStats } from '../stats';
import type { Acks, Witness } from './Acks';
import { type Doubts, witnesses } from './Doubts';

/** Holds the retained packets against who has confirmed them. */
export class Ledger {
  /** Stock peers that left, perhaps only to rejoin. What was written in their time was for them too. */
  private readonly departed = new Map<Peer, Witness>();

  constructor(
    private readonly queue: Pick<SendQueue, 'fail'>,
    private readonly history: Pick<History, 'after' | 'accept' | 'accepted' | 'expired'>,
    private readonly numbering: Pick<Numbering, 'last' | 'framed'>,
    private readonly roster: Pick<Roster, 'expected'>,
    private readonly roundTrips: Pick<RoundTrips, 'of'>,
    private readonly acks: Pick<Acks, 'taken'>,
    private readonly announcer: Pick<Announcer, 'isAsking'>,
    private readonly doubts: Pick<Doubts, 'add'>,
  ) {}

  /** The forks that could still get a repair for something that they have not confirmed. */
  debtors(): Peer[] {
    return this.roster.expected().filter((peer) => !peer.hasLeft && this.owes(peer));
  }

  stockLeft(peer: Peer): void {
    const { history, departed } = this;
    const earlier = departed.get(peer);
    const { since } = earlier && earlier.until! > history.accepted ? earlier : peer;
    departed.delete(peer);
    trim(
      departed.set(peer, { peer, since, until: this.numbering.last, epoch: 0 }),
      MAX_ABSENT_PEERS,
    );
  }

  /** What the server had not accepted may be lost. */
  doubtUnaccepted(): void {
    const { history } = this;
    const everyone = witnesses(this.roster.expected());
    // With nobody here, the report names nobody, and so stands for all.
    if (everyone.length) everyone.unshift(...this.departed.values());
    this.departed.clear();
    const packets = history.after(history.accepted);
    history.accept(this.numbering.last);
    for (const packet of packets) {
      const { audience } = packet;
      this.doubts.add(packet, audience.length ? witnesses(audience) : everyone);
    }
  }

  /** We are leaving, so repair ends for the forks that are away or have not answered. */
  reportSilentForks(): void {
    // The Leave that we hear while we ask may be that of a rejoin.
    const isSilent = (peer: Peer): boolean =>
      this.announcer.isAsking(peer) || !(peer.present || peer.hasLeft);
    const silent = this.roster.expected().filter((peer) => this.owes(peer) && isSilent(peer));
    for (const packet of silent.length ? this.history.after(this.history.expired) : []) {
      const identities = silent
        .filter((peer) => this.lacks(peer, packet))
        .map((peer) => peer.identity);
      const reason = DataDeliveryErrorReason.Unconfirmed;
      if (identities.length) this.queue.fail(packet.message!, { reason, identities });
    }
  }

  peerStats(): DataStats['peers'] {
    const retained = this.history.after(0);
    const stats: DataStats['peers'] = Object.create(null);
    for (const peer of this.roster.expected()) {
      stats[peer.identity] = {
        kind: peer.epoch ? 'fork' : 'stock',
        state: peer.present ? 'present' : 'awaited',
        unconfirmed: retained.filter((packet) => this.lacks(peer, packet)).length,
        roundTrip: this.roundTrips.of(peer),
      };
    }
    return stats;
  }

  private owes(peer: Peer): boolean {
    const settled = Math.max(this.settled(peer), this.history.expired);
    return canConfirm(peer) && this.numbering.framed.for(peer) > settled;
  }

  private settled(peer: Peer): number {
    return Math.max(peer.since, peer.floor ?? 0, this.acks.taken(peer));
  }

  private lacks(peer: Peer, { frame, framed, audience }: Written): boolean {
    const last = framed && canConfirm(peer) ? this.settled(peer) : this.history.accepted;
    return frame.n > Math.max(last, peer.since) && isFor(audience, peer);
  }
}

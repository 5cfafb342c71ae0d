import type { Context } from '../Context';
import { type Arrival, UplinkState } from '../events';
import type { Peer } from '../peers/Peer';
import type { Pinger } from './Pinger';

/** How long after a reconnect a jump in a sender's sequence may still be due to it. */
const SUSPICION_TIME = 30_000;
/** A resume loses nothing unless the server's connection to us failed, which takes longer than this. */
const MIN_LOSSY_OUTAGE = 8000;

interface Trail {
  sid: string;
  /** Its last wire sequence. Unset for one that was here before us and has not been heard. */
  last: number | undefined;
  /** Until when a jump is put down to our last reconnect, or 0. */
  suspectUntil: number;
  /** The last reconnect for which it had a gap. */
  reportedIn: number;
}

/**
 * Tells the app when packets of a sender without repair may have gone by while we reconnected.
 * Packets for others make the same jump in its sequence, but a needless refetch is cheap.
 */
export class StockGaps {
  private readonly trails = new WeakMap<Peer, Trail>();

  private reconnects = 0;

  /** Whether the backend or a hidden participant has sent us something. Neither can be asked. */
  private hasHeardNameless = false;

  private hasRejoined = false;

  /** The senders whose departure we heard of before our channel was back. */
  private readonly departed = new Set<Peer>();

  constructor(
    private readonly context: Context,
    private readonly pinger: Pinger,
  ) {}

  /** These were here before us. An agent is worth a ping to learn where its sequence stands. */
  joined(peers: Peer[]): void {
    for (const peer of peers) {
      this.trailOf(peer).last = undefined;
      if (peer.agent) this.pinger.check(peer);
    }
  }

  rejoined(): void {
    this.hasRejoined = true;
    // A gap from while the old connection still brought packets does not tell of what followed.
    this.reconnects += 1;
  }

  disconnected(): void {
    this.reconnects += 1;
  }

  reconnected(peers: Peer[], closedAt: number): void {
    const { context } = this;
    const isLossy = this.hasRejoined || context.now >= closedAt + MIN_LOSSY_OUTAGE;
    if (isLossy && this.hasHeardNameless) context.emit({ type: 'gap', identity: '' });
    // One that is back shows a loss by its sequence, and may have a new stream under way.
    peers.forEach((peer) => this.departed.delete(peer));
    if (isLossy) this.departed.forEach((peer) => this.report(peer));
    this.departed.clear();
    this.hasRejoined = false;
    for (const peer of peers) {
      const trail = this.trailOf(peer);
      if (peer.epoch || trail.last === undefined) continue;
      // To ping a silent audience would make each one's sequence jump for every other fork.
      const isNewcomer = peer.introducedBy >= closedAt;
      if (!trail.sid && !peer.agent && !isNewcomer && peers.length > 1) continue;
      trail.suspectUntil = context.now + SUSPICION_TIME;
      this.pinger.check(peer);
    }
  }

  /** It has answered a ping from after the reconnect, so all that was lost has shown by now. */
  clear(peer: Peer): void {
    this.trailOf(peer).suspectUntil = 0;
  }

  hearNameless(): void {
    this.hasHeardNameless = true;
  }

  hear(peer: Peer, { sid, sequence }: Arrival): void {
    const { context } = this;
    const trail = this.trailOf(peer);
    const { last = sequence - 1, suspectUntil } = trail;
    // Under a new SID, one SDK counts on and another starts again, as an agent's does.
    const countsOn = sid === trail.sid || (sequence === last + 1 && !peer.agent);
    const isJump = sequence > 1 + (countsOn ? last : 0);
    trail.sid = sid;
    trail.last = sequence;
    // One that stayed silent all that time still gets its first packet looked at.
    if (context.now > suspectUntil) trail.suspectUntil = 0;
    if (isJump && (suspectUntil || context.uplink === UplinkState.Down)) this.report(peer);
  }

  /** If it left while we were away, its last messages went with it. */
  ended(peer: Peer): void {
    if (!peer.hasSent || peer.epoch) return;
    if (this.context.now < this.trailOf(peer).suspectUntil) this.report(peer);
    else if (this.context.uplink === UplinkState.Down) this.departed.add(peer);
  }

  private report(peer: Peer): void {
    const trail = this.trailOf(peer);
    if (trail.reportedIn === this.reconnects) return;
    trail.reportedIn = this.reconnects;
    this.context.emit({ type: 'gap', identity: peer.identity });
  }

  private trailOf(peer: Peer): Trail {
    let trail = this.trails.get(peer);
    if (!trail)
      this.trails.set(peer, (trail = { sid: '', last: 0, suspectUntil: 0, reportedIn: 0 }));
    return trail;
  }
}

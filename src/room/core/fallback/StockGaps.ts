import type { Context } from '../Context';
import { type Arrival, UplinkState } from '../events';
import type { Peer } from '../peers/Peer';
import type { Pinger } from './Pinger';

/** How long after a reconnect a jump in a sender's sequence may still be due to it. */
const SUSPICION_TIME = 30_000;
/** A resume loses nothing unless the server's connection to us failed, which takes longer than this. */
const MIN_LOSSY_OUTAGE = 8000;

interface SenderState {
  sid: string;
  /** The sender's last wire sequence. Unset if it joined before us and has sent us nothing yet. */
  last: number | undefined;
  /** Until when a jump is put down to our last reconnect, or 0. */
  suspectUntil: number;
  /**
   * The value of `reconnects` when a gap was last reported, so that each reconnect reports at most
   * one.
   */
  reportedIn: number;
}

/**
 * Tells the app when packets of a sender without repair may have gone by while we reconnected.
 * Packets for others make the same jump in its sequence, but a needless refetch is cheap.
 */
export class StockGaps {
  private readonly senders = new WeakMap<Peer, SenderState>();

  private reconnects = 0;

  /**
   * Whether we have had a packet with no sender, from the backend or a hidden participant. Neither
   * can be pinged.
   */
  private hasHeardAnonymous = false;

  private hasRejoined = false;

  /** The senders whose departure we heard of before our channel was back. */
  private readonly departed = new Set<Peer>();

  constructor(
    private readonly context: Context,
    private readonly pinger: Pinger,
  ) {}

  /** Notes the peers that joined before us. Agents are pinged, to learn their current sequence. */
  joined(peers: Peer[]): void {
    for (const peer of peers) {
      this.stateOf(peer).last = undefined;
      if (peer.agent) this.pinger.check(peer);
    }
  }

  rejoined(): void {
    this.hasRejoined = true;
    // Counts as another reconnect, since a gap reported while the old connection still delivered
    // does not cover later losses.
    this.reconnects += 1;
  }

  disconnected(): void {
    this.reconnects += 1;
  }

  reconnected(peers: Peer[], closedAt: number): void {
    const { context } = this;
    const isLossy = this.hasRejoined || context.now >= closedAt + MIN_LOSSY_OUTAGE;
    if (isLossy && this.hasHeardAnonymous) context.emit({ type: 'gap', identity: '' });
    // A sender that has returned needs no gap here: its sequence will show a loss, and a gap could
    // break a new stream of its.
    peers.forEach((peer) => this.departed.delete(peer));
    if (isLossy) this.departed.forEach((peer) => this.report(peer));
    this.departed.clear();
    this.hasRejoined = false;
    for (const peer of peers) {
      const sender = this.stateOf(peer);
      if (peer.epoch || sender.last === undefined) continue;
      // Skip peers that never sent anything. Their answers would look like sequence jumps to every
      // other fork.
      const isNewcomer = peer.helloDueAt >= closedAt;
      if (!sender.sid && !peer.agent && !isNewcomer && peers.length > 1) continue;
      sender.suspectUntil = context.now + SUSPICION_TIME;
      this.pinger.check(peer);
    }
  }

  /**
   * The peer has answered a ping sent after the reconnect, so any loss has already shown in its
   * sequence.
   */
  clear(peer: Peer): void {
    this.stateOf(peer).suspectUntil = 0;
  }

  hearNameless(): void {
    this.hasHeardAnonymous = true;
  }

  hear(peer: Peer, { sid, sequence }: Arrival): void {
    const { context } = this;
    const sender = this.stateOf(peer);
    const { last, suspectUntil } = sender;
    // A sequence starts again under a new SID, even if its first number that we hear fits the old one.
    const isJump = last !== undefined && sequence > 1 + (sid === sender.sid ? last : 0);
    sender.sid = sid;
    sender.last = sequence;
    // The first packet after `suspectUntil` is still checked, since the sender may have been silent
    // until now.
    if (context.now > suspectUntil) sender.suspectUntil = 0;
    if (isJump && (suspectUntil || context.uplink === UplinkState.Down)) this.report(peer);
  }

  /**
   * Reports a gap for a sender that left around our reconnect, since no later packet can show what
   * we missed.
   */
  ended(peer: Peer): void {
    if (!peer.hasSent || peer.epoch) return;
    if (this.context.now < this.stateOf(peer).suspectUntil) this.report(peer);
    else if (this.context.uplink === UplinkState.Down) this.departed.add(peer);
  }

  private report(peer: Peer): void {
    const sender = this.stateOf(peer);
    if (sender.reportedIn === this.reconnects) return;
    sender.reportedIn = this.reconnects;
    this.context.emit({ type: 'gap', identity: peer.identity });
  }

  private stateOf(peer: Peer): SenderState {
    let sender = this.senders.get(peer);
    if (!sender)
      this.senders.set(peer, (sender = { sid: '', last: 0, suspectUntil: 0, reportedIn: 0 }));
    return sender;
  }
}

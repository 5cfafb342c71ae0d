import { type Context, LinkState } from '../Context';
import { ANSWER_PACKETS, type Pinger } from '../confirm/Pinger';
import { GAP_WATCH_TIME } from '../limits';
import { type Peer, PerPeer } from '../peers/Peer';
import type { Arrival, Recipient } from './Arrival';

interface Trail {
  sid: string;
  /** Its last wire sequence. Unset for one that was here before us and has not been heard. */
  last: number | undefined;
  /** Whether its sequence jumped while we were connected: it also writes to others. */
  isJumpy: boolean;
  /** Until when a jump is put down to our last reconnect. */
  watchUntil: number;
  /** The last reconnect for which it had a gap. */
  reportedIn: number;
  /** How many of the other forks' pings its jumps have been put down to. */
  pingsSeen: number;
}

/** Finds out from a stock sender's wire sequence whether its packets went by while we reconnected. */
export class StockGaps {
  private readonly trails = new PerPeer<Trail>(() => ({
    sid: '',
    last: 0,
    isJumpy: false,
    watchUntil: 0,
    reportedIn: 0,
    pingsSeen: 0,
  }));

  private reconnects = 0;

  /** How often another fork has connected, as far as we know. Each time it may have pinged a sender. */
  private forkPings = 0;

  /** Whether the server has restarted since we were last connected. */
  private isRoomReturning = false;

  constructor(
    private readonly context: Context,
    private readonly pinger: Pick<Pinger, 'check' | 'explains'>,
    private readonly recipient: Pick<Recipient<never>, 'gap'>,
  ) {}

  /** These were here before us. An agent is worth a ping to learn where its sequence stands. */
  begin(peers: Peer[]): void {
    for (const peer of peers) {
      this.trails.of(peer).last = undefined;
      if (peer.agent) this.pinger.check(peer);
    }
  }

  disconnected(): void {
    this.reconnects += 1;
  }

  hearFork(): void {
    this.forkPings += 1;
  }

  restarted(): void {
    this.isRoomReturning = true;
  }

  reconnected(peers: Peer[]): void {
    const forks = this.isRoomReturning ? peers.filter(({ epoch }) => epoch).length : 0;
    this.isRoomReturning = false;
    for (const peer of peers) {
      const trail = this.trails.of(peer);
      // Of one that we never heard, we cannot tell whether it writes to others.
      const isTelling = trail.sid || peer.agent || peers.length === 1;
      if (peer.epoch || !isTelling || trail.isJumpy || trail.last === undefined) continue;
      // Only those from now on count, and one for each fork that may have come back before us.
      trail.pingsSeen = this.forkPings - forks;
      trail.watchUntil = this.context.now() + GAP_WATCH_TIME;
      this.pinger.check(peer);
    }
  }

  /** It has answered a ping from after the reconnect, so all that was lost has shown by now. */
  settle(peer: Peer): void {
    this.trails.of(peer).watchUntil = 0;
  }

  hear(peer: Peer, { sid, sequence }: Arrival): void {
    const { context } = this;
    const trail = this.trails.of(peer);
    const { last = sequence - 1, watchUntil } = trail;
    const isSameSid = sid === trail.sid;
    // Under a new SID, one SDK counts on and another starts again.
    const jump = sequence - 1 - (isSameSid || sequence === last + 1 ? last : 0);
    trail.sid = sid;
    trail.last = sequence;
    // One that stayed silent for all the watch still gets its first packet looked at.
    if (watchUntil && context.now() > watchUntil) trail.watchUntil = 0;
    if (jump <= 0 || trail.isJumpy) return;
    const pings = jump / ANSWER_PACKETS;
    if (Number.isInteger(pings) && trail.pingsSeen + pings <= this.forkPings) {
      trail.pingsSeen += pings;
      return;
    }
    if (!watchUntil && context.link !== LinkState.Down) {
      // Until it is listed, what it sends in another's name is not put down to it.
      trail.isJumpy = isSameSid && peer.present;
    } else if (trail.reportedIn < this.reconnects && !this.pinger.explains(peer, jump)) {
      trail.reportedIn = this.reconnects;
      this.recipient.gap(peer.identity, undefined);
    }
  }
}

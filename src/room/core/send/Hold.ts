import type { Context } from '../Context';
import { type Message, Purpose } from '../Message';
import { ROSTER_WAIT } from '../limits';
import { type Peer, isFor } from '../peers/Peer';
import type { Roster } from '../peers/Roster';
import type { SendQueue } from './SendQueue';

/** The server announces a participant at its next tick, and those are 3 s apart. */
const LISTING_WAIT = 3500;
/** The head start of that news, which an agent gets on another connection than our data. */
const LISTING_LEAD = 100;

/** Holds the queue back after a join, until those that it is meant for can take it. */
export class Hold {
  /** When the wait began. Infinity until the channel has opened; unset once it is over. */
  private since?: number;

  /** When agents will have heard of our SID. They drop chat from someone they do not list. */
  private listedAt = 0;

  private isRejoin = false;

  /** Whether the server lost the room, so that everyone is on the way back like us. */
  private isNewRoom = false;

  /** Those that the backlog of a rejoin was meant for, and that we do not reach yet. */
  private awaited: Peer[] = [];

  /** The last message of that backlog. */
  private lastOrder = 0;

  constructor(
    private readonly context: Context,
    private readonly roster: Roster,
    private readonly queue: SendQueue,
  ) {}

  joined(): void {
    this.since = Infinity;
    this.listedAt = this.roster.expected().some(({ agent }) => agent) ? Infinity : 0;
  }

  /** A rejoin may fail halfway, so this adds to what an earlier one left unsettled. */
  rejoined(peers: Peer[], isNewRoom: boolean): void {
    const isUnsettled = this.since !== undefined || this.queue.holds(this.lastOrder);
    this.awaited = [...new Set([...(isUnsettled ? this.awaited : []), ...peers])];
    this.isNewRoom = isNewRoom || (isUnsettled && this.isNewRoom);
    this.isRejoin = true;
    this.joined();
  }

  /** The server has told the room of our SID, or never will. */
  listed(): void {
    this.listedAt = Math.min(this.listedAt, this.context.now + LISTING_LEAD);
    if (this.since !== undefined) this.context.alarm(this.listedAt);
  }

  /** Whether the wait goes on. Call it only while the link is open. */
  isOn(): boolean {
    if (this.since === undefined) return false;
    const { context } = this;
    const since = (this.since = Math.min(this.since, context.now));
    const isAway = (peer: Peer): boolean => !peer.active;
    const isComing = (peer: Peer): boolean => isAway(peer) && this.roster.isExpected(peer);
    if (this.isNewRoom && this.awaited.some(isComing) && !context.due(since + ROSTER_WAIT))
      return true;
    if (!context.due(Math.min(this.listedAt, since + LISTING_WAIT))) return true;
    this.awaited = this.awaited.filter(isAway);
    this.since = undefined;
    this.lastOrder = this.queue.lastOrder;
    return false;
  }

  /** The message to write next. After the first join only chat waits, and only RPC may pass it. */
  next(): Message | undefined {
    const first = this.queue.peek();
    if (!this.isOn()) return first;
    if (this.isRejoin) return undefined;
    return first?.purpose === Purpose.Chat ? this.queue.nextRpc() : first;
  }

  /** The addressees that a message which was just written may have missed. */
  missedBy({ order, audience }: Message): readonly Peer[] {
    if (!this.awaited.length) return this.awaited;
    if (order > this.lastOrder) {
      this.awaited = this.awaited.filter(
        (peer) => peer.agent && !peer.active && this.roster.isExpected(peer),
      );
    }
    // In the same room, one that is missing has left, and a broadcast is for those who stayed.
    if (!audience.length && !this.isNewRoom) return [];
    return this.awaited.filter((peer) => isFor(audience, peer));
  }
}

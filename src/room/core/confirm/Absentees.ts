import type { Context } from '../Context';
import { LISTING_LEAD, LISTING_WAIT, ROSTER_WAIT } from '../limits';
import type { Peer } from '../peers/Peer';
import type { Roster } from '../peers/Roster';
import type { Written } from '../send/History';
import type { SendQueue } from '../send/SendQueue';
import type { Witness } from './Acks';
import { type Doubts, witnesses } from './Doubts';

/** The peers that a backlog was meant for, and that we do not reach yet after a rejoin. */
export class Absentees {
  private awaited: Witness[] = [];

  /** Whether the server lost the room, so that everyone is on the way back like us. */
  private isNewRoom = false;

  /** When the queue began to wait. Infinity until the channel has opened; unset once it may go on. */
  private heldSince?: number;

  /** When agents will have heard of our new SID. They drop chat from someone they do not list. */
  private listedAt = 0;

  /** The last message of the backlog. Later ones are only for those still expected. */
  private lastOrder = 0;

  constructor(
    private readonly context: Context,
    private readonly roster: Pick<Roster, 'isExpected'>,
    private readonly queue: Pick<SendQueue, 'holds' | 'lastOrder'>,
    private readonly doubts: Pick<Doubts, 'add'>,
  ) {}

  /** A rejoin may fail halfway, so this adds to what an earlier one left unsettled. */
  expect(peers: Peer[], isNewRoom: boolean, hasAgent: boolean): void {
    const isUnsettled = this.heldSince !== undefined || this.queue.holds(this.lastOrder);
    const earlier = isUnsettled ? this.awaited.map(({ peer }) => peer) : [];
    this.awaited = witnesses(new Set([...earlier, ...peers]));
    this.isNewRoom = isNewRoom || (isUnsettled && this.isNewRoom);
    this.heldSince = Infinity;
    this.listedAt = hasAgent ? Infinity : 0;
  }

  /** The server has told the room of our new SID. */
  listed(): void {
    this.listedAt = Math.min(this.listedAt, this.context.now() + LISTING_LEAD);
    if (this.heldSince !== undefined) this.context.alarm(this.listedAt);
  }

  /** Whether the queue must wait for them. */
  holdsQueue(): boolean {
    if (this.heldSince === undefined) return false;
    const { context } = this;
    const since = (this.heldSince = Math.min(this.heldSince, context.now()));
    const isAway = ({ peer }: Witness): boolean => !peer.active;
    if (this.isNewRoom && this.awaited.some(isAway) && !context.due(since + ROSTER_WAIT))
      return true;
    if (!context.due(Math.min(this.listedAt, since + LISTING_WAIT))) return true;
    this.awaited = this.awaited.filter(isAway);
    this.heldSince = undefined;
    this.lastOrder = this.queue.lastOrder;
    return false;
  }

  written(packet: Written): void {
    const { message, audience } = packet;
    if (!message || !this.awaited.length) return;
    if (message.order > this.lastOrder) {
      this.awaited = this.awaited.filter(
        ({ peer }) => peer.agent && !peer.active && this.roster.isExpected(peer),
      );
    }
    // In the same room, one that is missing has left, and a broadcast is for those who stayed.
    const missed = audience.length
      ? this.awaited.filter(({ peer }) => audience.includes(peer))
      : this.isNewRoom && this.awaited;
    if (missed && missed.length) this.doubts.add(packet, missed);
  }
}

import type { Context } from '../Context';
import { type Message, Purpose } from '../Message';
import { ROSTER_WAIT } from '../limits';
import { type Peer, isFor } from '../peers/Peer';
import type { Roster } from '../peers/Roster';
import type { SendQueue } from './SendQueue';

/** The server announces a participant at its next tick, and those are 3 s apart. */
const LISTING_WAIT = 3500;
/**
 * An agent gets that announcement by signalling, which our data could overtake. So data waits this
 * much longer.
 */
const LISTING_LEAD = 100;
/**
 * How long an agent's companion may take, once it knows of us, to greet us or to answer on its
 * link.
 */
const LINK_WAIT = 1000;

/** Holds the send queue back after a join or a rejoin, until its addressees are able to receive. */
export class Hold {
  /** When the wait began. Infinity until the channel has opened; unset once it is over. */
  private since?: number;

  /**
   * When agents will know of our SID. They drop chat from a participant that is not in their list.
   */
  private listedAt = 0;

  private isRejoin = false;

  /** Whether the server lost the room, so that everyone is on the way back like us. */
  private isNewRoom = false;

  /**
   * The peers that the messages queued during a rejoin were meant for, and that are not reachable
   * yet.
   */
  private awaited: Peer[] = [];

  /** The `order` of the last message that was queued when the hold ended. */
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

  /**
   * Starts the hold after a rejoin. An earlier rejoin may have failed before its backlog was
   * written, so the peers that it awaited are kept.
   */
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

  /** Whether the wait goes on. Call it only while the uplink is open. */
  isOn(): boolean {
    if (this.since === undefined) return false;
    const { context } = this;
    const since = (this.since = Math.min(this.since, context.now));
    const isAway = (peer: Peer): boolean => !peer.active;
    const isComing = (peer: Peer): boolean => isAway(peer) && this.roster.isExpected(peer);
    if (this.isNewRoom && this.awaited.some(isComing) && !context.due(since + ROSTER_WAIT))
      return true;
    const { linked } = this.roster;
    const hasAnswered = (peer: Peer): boolean => !!linked.get(peer)?.hasAnswered;
    // An agent answers on its link only once it lists us.
    const isListed =
      linked.size && this.roster.expected().every((peer) => !peer.agent || hasAnswered(peer));
    const listedAt = Math.min(isListed ? context.now : this.listedAt, since + LISTING_WAIT);
    if (!context.due(listedAt)) return true;
    // An agent that does not list us yet takes our plain packets for the backend's, and would
    // deliver both the plain copy and the link's.
    const isSilent = [...linked.keys()].some((peer) => peer.present && !hasAnswered(peer));
    if (this.isRejoin && isSilent && !context.due(since + LISTING_WAIT + LINK_WAIT)) return true;
    this.listedAt = listedAt;
    this.awaited = this.awaited.filter(isAway);
    this.since = undefined;
    this.lastOrder = this.queue.lastOrder;
    return false;
  }

  /** The message to write next. After the first join only chat waits, and only RPC may pass it. */
  next(): Message | undefined {
    const first = this.queue.peek();
    const isOn = this.isOn();
    if (!first || (isOn && this.isRejoin)) return undefined;
    for (const link of this.roster.linked.values()) if (link.isBlocking) return undefined;
    const waits = (isOn && first.purpose === Purpose.Chat) || this.awaitsLink(first);
    return waits ? this.queue.nextRpc() : first;
  }

  /** The addressees that a message which was just written may have missed. */
  missedBy({ order, audience }: Message): readonly Peer[] {
    if (!this.awaited.length) return this.awaited;
    if (order > this.lastOrder) {
      this.awaited = this.awaited.filter(
        (peer) => peer.agent && !peer.active && this.roster.isExpected(peer),
      );
    }
    // Unless the room was recreated, a missing peer has left, and a broadcast is only for those who
    // stayed.
    if (!audience.length && !this.isNewRoom) return [];
    return this.awaited.filter((peer) => isFor(audience, peer));
  }

  /**
   * Whether a message with a `messageId` or an `onDelivery` should wait for a new agent to open its
   * link. Without a link, an agent can neither confirm it nor drop a repeat.
   */
  private awaitsLink({ origin, idStamp, content }: Message): boolean {
    const { context } = this;
    if (!(idStamp || origin.hasStatus) || origin.first || !content || !context.canSendFrames)
      return false;
    const { destinations } = content;
    return this.roster
      .expected()
      .some(({ identity, agent, present, epoch, cannotPublish, announcedAt }) => {
        const isAddressed = !destinations.length || destinations.includes(identity);
        const mayGreet = agent && present && !epoch && !cannotPublish && isAddressed;
        return mayGreet && !context.due(Math.max(this.listedAt, announcedAt) + LINK_WAIT);
      });
  }
}

import { Doubts } from './Doubts';
import type { Written } from './History';
import type { Peer } from './Peer';
import type { SendQueue } from './SendQueue';
import type { Witness } from './Witness';
import { ROSTER_WAIT } from './limits';
import type { Context, Message } from './types';

/** The peers that a backlog was meant for and that our new session does not reach yet. */
export class Absentees<M extends Message> {
  private witnesses: Witness[] = [];

  /** Whether the server lost the room, so that everyone is on the way back like us. */
  private isNewRoom = false;

  /** Unset once the queue may go on. 0 until the channel has opened. */
  private holdUntil?: number;

  /** The last message of the backlog. Later ones were published with the roster in view. */
  private lastId = 0;

  constructor(
    private readonly context: Context<M>,
    private readonly queue: SendQueue<M>,
    private readonly doubts: Doubts<M>,
  ) {}

  /** A rejoin may fail halfway, so this adds to what an earlier one left unsettled. */
  expect(peers: Peer[], isNewRoom: boolean): void {
    const isUnsettled =
      this.holdUntil !== undefined || (this.queue.peek()?.id ?? Infinity) <= this.lastId;
    const earlier = isUnsettled ? this.witnesses.map(({ peer }) => peer) : [];
    this.witnesses = Doubts.witnesses(new Set([...earlier, ...peers]));
    this.isNewRoom = isNewRoom || (isUnsettled && this.isNewRoom);
    this.holdUntil = 0;
  }

  /** Whether the queue must wait for them. */
  holdsQueue(): boolean {
    if (this.holdUntil === undefined) return false;
    this.holdUntil ||= this.context.now() + ROSTER_WAIT;
    const isAway = ({ peer }: Witness): boolean => !peer.active;
    if (this.isNewRoom && this.witnesses.some(isAway) && !this.context.due(this.holdUntil)) {
      return true;
    }
    this.witnesses = this.witnesses.filter(isAway);
    this.holdUntil = undefined;
    this.lastId = this.queue.lastId;
    return false;
  }

  written(packet: Written<M>): void {
    const { message, audience } = packet;
    if (!message || message.id > this.lastId) return;
    // In the same room, one that is missing has left, and a broadcast is for those who stayed.
    const missed = audience.length
      ? this.witnesses.filter(({ peer }) => audience.includes(peer))
      : this.isNewRoom && this.witnesses;
    if (missed && missed.length) this.doubts.add(packet, missed);
  }
}

import { Copies, NAME_WAIT, PROBE_WAIT } from '../room/link/Copies';
import type { Reader } from './Handlers';
import { CATCH_UP_WAIT, type LinkedPage, UNLISTED_WAIT } from './LinkedPage';
import { now } from './sdk';

/** A data packet or a stream that the SDK has received. */
export interface Plain {
  readonly key: string;
  readonly size: number;
  readonly reader?: Reader;
  /** Delivers the packet to the app as the SDK would have. */
  deliver(): void;
  /** Whether a handler has taken a delivered stream. Unset while the stream waits for one. */
  isTaken?: boolean;
  onSettled?: (isTaken: boolean) => void;
}

export interface PagePort {
  /** Prompts the page for a frame, which shows whether its link will name the held packets. */
  probe(): void;
  /** Whether another agent is in the room, which may send streams in the page's name. */
  hasAnotherAgent(): boolean;
}

/**
 * Holds "plain" packets, which arrived outside a link, until a link message identifies ("names")
 * them and so fixes their order. A packet that no link names is delivered as it came.
 */
export class HeldPackets {
  readonly copies = new Copies<Plain>();

  private timer?: NodeJS.Timeout;

  private timerAt = Infinity;

  private probedFor = -Infinity;

  /** `writers` returns the links that may name the packets. `page` is unset for unknown senders. */
  constructor(
    private readonly writers: () => LinkedPage[],
    private readonly page?: PagePort,
  ) {}

  /** Holds a packet, and returns whether it did: a link may have delivered it already. */
  hold(plain: Plain): boolean {
    const copy = this.copies.hold(plain.key, plain, plain.size, now());
    this.review();
    return !!copy;
  }

  /**
   * Call it on each link frame. Once the links are caught up, nothing that is still held will be
   * named, so it is delivered.
   */
  heard(): void {
    if (this.writers().every(({ isCaughtUp }) => isCaughtUp))
      this.copies.releaseAll().forEach((plain) => plain.deliver());
    else this.review();
  }

  review(): void {
    const { copies, page } = this;
    if (copies.heldSince === Infinity) return;
    const writers = this.writers();
    const canAnswer = !!page && writers.some(({ link }) => !link.isSuspended);
    const wait = this.waitFor(writers, canAnswer);
    copies.release(now() - wait).forEach((plain) => plain.deliver());

    const { heldSince } = copies;
    if (heldSince === Infinity) return;
    if (canAnswer && heldSince > this.probedFor) {
      if (now() < heldSince + PROBE_WAIT) return this.wakeAt(heldSince + PROBE_WAIT);
      this.probedFor = heldSince;
      page.probe();
    }
    // Recheck early: the hold time shrinks if the page is unlisted or its catch-up time ends.
    this.wakeAt(Math.min(heldSince + wait, now() + UNLISTED_WAIT));
  }

  /** How long to hold a packet if no link frame names or releases it. */
  private waitFor(writers: LinkedPage[], canAnswer: boolean): number {
    const { page } = this;
    // The link has messages outstanding, which must be delivered before the held packets.
    if (page && writers.some(({ link }) => !link.isCaughtUp)) return Infinity;
    if (canAnswer && !page!.hasAnotherAgent()) return Infinity;
    // Packets from a known page also wait while it is unlisted, as during the agent's own rejoin.
    if (writers.some((peer) => (page ? !peer.isCaughtUp : now() < peer.holdsUntil)))
      return CATCH_UP_WAIT;
    return canAnswer ? NAME_WAIT : writers.length && UNLISTED_WAIT;
  }

  /** The timer is only ever brought forward, so that steady traffic does not set one per packet. */
  private wakeAt(at: number): void {
    if (at >= this.timerAt) return;
    clearTimeout(this.timer);
    this.timerAt = at;
    this.timer = setTimeout(() => {
      this.timerAt = Infinity;
      this.review();
    }, at - now()).unref();
  }
}

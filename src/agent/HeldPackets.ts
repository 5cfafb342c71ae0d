import { Copies, NAME_WAIT, PROBE_WAIT } from '../room/link/Copies';
import type { Reader } from './Handlers';
import { CATCH_UP_WAIT, type LinkedPage, UNLISTED_WAIT } from './LinkedPage';
import { now } from './sdk';

/** A data packet or a stream that the SDK has received. */
export interface Plain {
  readonly key: string;
  readonly size: number;
  readonly reader?: Reader;
  /** Gives it to the app as the SDK would have. */
  deliver(): void;
}

export interface PagePort {
  /** Asks the page whether it will name what is held. */
  probe(): void;
  /** Whether another agent is in the room, which may send streams in the page's name. */
  hasAnotherAgent(): boolean;
}

/** Holds plain packets until a link names them, and delivers those that none does. */
export class HeldPackets {
  readonly copies = new Copies<Plain>();

  private timer?: NodeJS.Timeout;

  private timerAt = Infinity;

  private probedFor = -Infinity;

  /** `writers`: the links that may name them. There is no `page` for senders that the room does not list. */
  constructor(
    private readonly writers: () => LinkedPage[],
    private readonly page?: PagePort,
  ) {}

  /** Returns false if a link has brought it already. */
  hold(plain: Plain): boolean {
    const copy = this.copies.hold(plain.key, plain, plain.size, now());
    this.review();
    return !!copy;
  }

  /** A frame has come, behind all that is held. */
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
    // The wait gets shorter when the page is unlisted, or when a reconnect is long past.
    this.wakeAt(Math.min(heldSince + wait, now() + UNLISTED_WAIT));
  }

  /** How long a packet is held if no frame settles it. */
  private waitFor(writers: LinkedPage[], canAnswer: boolean): number {
    const { page } = this;
    // What a page's link is known to owe us comes before that page's packets.
    if (page && writers.some(({ link }) => !link.isCaughtUp)) return Infinity;
    if (canAnswer && !page!.hasAnotherAgent()) return Infinity;
    // A page's own packets wait for it also while it is unlisted, as in our own rejoin.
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

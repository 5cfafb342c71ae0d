import { Copies, NAME_WAIT, PROBE_WAIT } from '../room/link/Copies';
import type { Reader } from './Handlers';
import { CATCH_UP_WAIT, type Peer, UNLISTED_WAIT } from './Peer';
import { now } from './sdk';

/** A data packet or a stream that the SDK has received. */
export interface Plain {
  readonly key: string;
  readonly size: number;
  readonly reader?: Reader;
  /** Gives it to the app as the SDK would have. */
  deliver(): void;
}

/** Holds plain packets until a link names them, and delivers those that none does. */
export class HeldPackets {
  readonly copies = new Copies<Plain>();

  private timer?: NodeJS.Timeout;

  private timerAt = Infinity;

  private probedFor = -Infinity;

  /**
   * `writers`: the links that may name them. `probe` asks the page whether it will; there is none
   * for packets whose sender the room does not list.
   */
  constructor(
    private readonly writers: () => Peer[],
    private readonly probe?: () => void,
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
    const { copies, probe } = this;
    if (copies.heldSince === Infinity) return;
    const writers = this.writers();
    const canAnswer = probe && writers.some(({ link }) => !link.isSuspended);
    const usualWait = canAnswer ? NAME_WAIT : writers.length && UNLISTED_WAIT;
    // What a page's link is known to owe us comes before that page's packets, however long that takes.
    const isOwed = !!probe && writers.some(({ link }) => !link.isCaughtUp);
    const isInDoubt = writers.some(({ holdsUntil }) => now() < holdsUntil);
    const wait = isOwed ? Infinity : isInDoubt ? CATCH_UP_WAIT : usualWait;
    copies.release(now() - wait).forEach((plain) => plain.deliver());

    const { heldSince } = copies;
    const reviewAt = isInDoubt && heldSince < Infinity ? now() + UNLISTED_WAIT : Infinity;
    const isUnasked = (): boolean => !!canAnswer && heldSince > this.probedFor;
    if (isUnasked() && now() >= heldSince + PROBE_WAIT) {
      this.probedFor = heldSince;
      probe!();
    }
    this.wakeAt(isUnasked() ? heldSince + PROBE_WAIT : Math.min(heldSince + wait, reviewAt));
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

import { Link, type LinkMessage } from '../room/link/Link';
import { type LinkFrame, LinkKind, writeLinkFrame } from '../room/link/frame';
import type { DeliveryFailure } from './options';
import { now, sleep } from './sdk';

const ACK_DELAY = 20;
/** How long a page may be silent while we wait for it, unless a call waits longer. */
const PATIENCE = 60_000;
/** With this much unconfirmed, a send waits for a page that confirmed some within `RESPONSIVE`. */
const CONGESTED = 8 * 1024 * 1024;
const RESPONSIVE = 3000;
const POLL_INTERVAL = 10;

export interface Outgoing extends LinkMessage {
  readonly isDirected: boolean;
}

export type EndReason = DeliveryFailure['reason'];

export interface PeerPort {
  publish(identity: string, frame: Uint8Array): Promise<void>;
  ended(peer: Peer, reason: EndReason): void;
}

/** Runs the link to one page on the room and the clock. */
export class Peer {
  readonly link: Link<Outgoing>;

  /** When it counts as gone, if it has hung up. A rejoin may look the same at first. */
  leavesAt = Infinity;

  /** When the last call to it runs out of time. */
  callsEndAt = 0;

  /** The frame that is being written. */
  private writing?: Promise<void>;

  private relief?: Promise<void>;

  private timer?: NodeJS.Timeout;

  private timerAt = Infinity;

  private isEnded = false;

  constructor(
    readonly identity: string,
    id: number,
    private readonly port: PeerPort,
  ) {
    this.link = new Link(id, ACK_DELAY, now());
  }

  /** Resolves once the start is with the SDK, so that nothing can overtake it. */
  async start(streams: string[]): Promise<void> {
    this.link.start(streams);
    this.pump();
    while (!this.link.written && this.writing) await this.writing;
    // Plain copies are about to follow, and must not come first.
    if (!this.link.written) void this.end('reset');
    await this.writing;
  }

  /** The message has its place at once. The promise gives the caller's loop its pace. */
  send(message: Outgoing): Promise<void> | undefined {
    this.link.send(message, now());
    this.pump();
    return this.isCongested ? (this.relief ??= this.awaitRelief()) : this.writing;
  }

  get isCongested(): boolean {
    const { backlog, movedAt } = this.link;
    return backlog > CONGESTED && this.isResponsive && now() < movedAt + RESPONSIVE;
  }

  /** Gives the page until `deadline` to confirm all. */
  async drain(deadline: number): Promise<void> {
    if (this.isResponsive && this.link.backlog) this.link.poke(now());
    this.pump();
    while (this.isResponsive && this.link.backlog && now() < deadline) await sleep(POLL_INTERVAL);
  }

  /** Call it after anything that may have changed the link. */
  pump(): void {
    const { link } = this;
    if (link.end) return void this.end(link.end === 'overflow' ? 'overflow' : 'reset');
    if (this.writing) return;
    const frame = link.poll(now());
    if (!frame) return this.setTimer();
    this.writing = this.write(frame).then(() => {
      this.writing = undefined;
      this.pump();
    });
  }

  /** Resolves once the page has been told, if it can be. */
  async end(reason: EndReason): Promise<void> {
    if (this.isEnded) return;
    const { link } = this;
    this.isEnded = true;
    clearTimeout(this.timer);
    const isListening = !link.isSuspended && link.end !== 'closed by the peer';
    const account = link.control(LinkKind.Close, now());
    // Unless we are leaving, the SDK's packets may overtake this, so it claims no clean end.
    const close = reason === 'disconnected' ? account : { ...account, n: 0 };
    const told = isListening && reason !== 'replaced' && this.write(close);
    this.port.ended(this, reason);
    await told;
  }

  private get isResponsive(): boolean {
    const { link } = this;
    return !link.end && !link.isSuspended && now() < link.quietSince + RESPONSIVE;
  }

  private async awaitRelief(): Promise<void> {
    while (this.isCongested) await sleep(POLL_INTERVAL);
    this.relief = undefined;
  }

  /** A frame that cannot be written is one more that was lost. */
  private write(frame: LinkFrame): Promise<void> {
    return this.port.publish(this.identity, writeLinkFrame(frame)).catch(() => {});
  }

  private get givesUpAt(): number {
    const { link } = this;
    const awayAt = Math.max(link.quietSince + PATIENCE, this.callsEndAt);
    return Math.min(this.leavesAt, link.isWaiting ? awayAt : Infinity);
  }

  /** The timer is only ever brought forward, so that steady traffic does not set one per message. */
  private setTimer(): void {
    const at = Math.min(this.link.wakeAt, this.givesUpAt, now() + PATIENCE);
    if (at >= this.timerAt) return;
    clearTimeout(this.timer);
    this.timerAt = at;
    this.timer = setTimeout(() => this.wake(), at - now()).unref();
  }

  private wake(): void {
    this.timerAt = Infinity;
    if (now() >= this.leavesAt) void this.end('left');
    else if (now() >= this.givesUpAt) void this.end('away');
    else this.pump();
  }
}

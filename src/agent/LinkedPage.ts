import { Bodies } from '../room/link/Bodies';
import { type Delivered, Link, type LinkMessage } from '../room/link/Link';
import { LinkFlag, type LinkFrame, LinkKind, writeLinkFrame } from '../room/link/frame';
import type { DeliveryFailure } from './options';
import { now } from './sdk';

const ACK_DELAY = 20;
/** Node's timers take no infinite delay. */
const MAX_SLEEP = 60_000;
/**
 * Above this many unacked bytes, sends wait for the page, as long as it has acked some within the
 * time below.
 */
const CONGESTED = 8 * 1024 * 1024;
const RESPONSIVE = 3000;
/** How often a waiting caller rechecks its condition, which may depend on the time. */
const POLL_INTERVAL = 100;
/** How long a plain packet is held after either side has reconnected. */
export const CATCH_UP_WAIT = 10_000;
/** How long a plain packet is held for a page that the room does not list, and that shows no sign of life. */
export const UNLISTED_WAIT = 500;

/** Local metadata on each link message that carries app data, for failure reports. */
export interface Label {
  readonly isDirected?: boolean;
  /** Set on the first packet of a message that the app should be told of, if the page drops it. */
  readonly topic?: string;
}

export type Outgoing = LinkMessage & Label;

export type EndReason = Exclude<DeliveryFailure['reason'], 'dropped'>;

export interface LinkedPagePort {
  publish(identity: string, frame: Uint8Array): Promise<void>;
  /** How long the page may be silent before the link ends. A pending RPC can extend this. */
  readonly returnWindow: number;
  dropped(topic: string): void;
  /** Called when a message with no plain copy is sent after the link has ended. */
  missed(reason: EndReason): void;
  ended(reason: EndReason): void;
}

/**
 * Drives the `Link` (a reliable channel) to one page: publishes its frames and runs its timers. A
 * "plain" packet is one sent outside the link, which a link message may identify ("name").
 */
export class LinkedPage {
  readonly link: Link<Outgoing>;

  readonly bodies: Bodies<Label>;

  readonly startedAt = now();

  /**
   * When a page that sent a Leave counts as gone. It gets a grace period, since a rejoin may send
   * one too.
   */
  leavesAt = Infinity;

  /** The latest deadline of any RPC to this page. */
  callsEndAt = 0;

  /** Until when the link is taken to be catching up, if it is behind. */
  private activeUntil = 0;

  /** The sends for this page that the SDK has yet to finish. */
  private expected = 0;

  /** The app's sends that are not yet fully queued on the link. */
  private readonly sends = new Set<Promise<unknown>>();

  /** The frame that is being written. */
  private writing?: Promise<void>;

  private readonly waiters = new Set<() => void>();

  private timer?: NodeJS.Timeout;

  private timerAt = Infinity;

  private isReading = false;

  private endReason?: EndReason;

  constructor(
    readonly identity: string,
    id: number,
    private readonly port: LinkedPagePort,
  ) {
    this.link = new Link(id, ACK_DELAY, now(), (message, outcome) => {
      this.bodies.acked(message, outcome);
      if (outcome === 'refused' && message.topic !== undefined) port.dropped(message.topic);
    });
    this.bodies = new Bodies(this.link);
  }

  get canInflate(): boolean {
    return !!(this.link.peerFlags & LinkFlag.Inflates);
  }

  /** Whether every plain packet that we have from the page has been named, if it ever will be. */
  get isCaughtUp(): boolean {
    const { link } = this;
    return link.isCaughtUp && !link.isBehind && !link.isSuspended;
  }

  /** Until when to hold packets of unknown senders, since this link may bring earlier ones. */
  get holdsUntil(): number {
    return this.isCaughtUp ? 0 : this.activeUntil;
  }

  /** Whether the page is known to have all that was sent. */
  get hasAll(): boolean {
    return !this.expected && !this.link.backlog && !this.bodies.unconfirmed().length;
  }

  /** Extends the catch-up time, after a frame from the page or a reconnect of either side. */
  noteActivity(): void {
    this.activeUntil = now() + CATCH_UP_WAIT;
  }

  /** Stops writing frames, because the room no longer lists the page. */
  suspend(): void {
    this.link.suspend(now());
    this.activeUntil = Math.min(this.activeUntil, now() + UNLISTED_WAIT);
  }

  /** Handles a frame. Writes pause during `read`, or an ack could confirm the message too soon. */
  receive(frame: LinkFrame, read: (message: Delivered | undefined) => void): void {
    this.isReading = true;
    try {
      const message = this.link.handle(frame, now());
      this.noteActivity();
      read(message);
    } finally {
      this.isReading = false;
      this.pump();
    }
  }

  /** Counts pending sends: 1 when the app calls, and -1 when the send reaches the link. */
  expect(count: 1 | -1): void {
    this.expected += count;
    this.link.isExpecting = this.expected > 0;
  }

  /** A flush that begins before `send` has settled waits for it. */
  track(send: Promise<unknown>): void {
    this.sends.add(send);
    void Promise.allSettled([send]).then(() => this.sends.delete(send));
  }

  askForBeats(): void {
    const { link } = this;
    if (link.flags & LinkFlag.Watches) return;
    link.flags |= LinkFlag.Watches;
    link.probe(now());
  }

  send(message: Outgoing): void {
    if (this.endReason && !message.form && message.topic !== undefined)
      this.port.missed(this.endReason);
    this.link.send(message, now());
    this.pump();
  }

  /** Backpressure: waits for the current write, and while a responsive page is far behind. */
  async pace(): Promise<void> {
    const { link } = this;
    await this.writing;
    await this.waitWhile(
      () => link.backlog > CONGESTED && this.isResponsive && now() < link.movedAt + RESPONSIVE,
    );
  }

  /** Waits until the link's send window has room for a chunk, even through an outage. */
  room(): Promise<void> {
    return this.waitWhile(() => !this.link.hasRoom);
  }

  /** Resolves with whether the page has, by `deadline`, all that was sent before the call. */
  async flush(deadline: number): Promise<boolean> {
    const { link, sends } = this;
    const earlier = [...sends];
    const isSending = (): boolean => earlier.some((send) => sends.has(send));
    await this.waitWhile(() => isSending() && now() < deadline);
    if (isSending()) return false;
    this.askForAck();
    const last = link.lastNumber;
    await this.waitWhile(() => !link.hasDelivered(last) && now() < deadline);
    return link.hasDelivered(last);
  }

  /**
   * Gives the page until `deadline` to confirm all, and to answer our goodbye. The SDK may drop a
   * frame that is written just before it disconnects.
   */
  async drain(deadline: number): Promise<void> {
    const { link } = this;
    link.flags |= LinkFlag.Leaving;
    if (!link.isSuspended) link.resync(now());
    this.askForAck();
    const isDone = (): boolean => this.hasAll && !link.isResyncing;
    await this.waitWhile(() => this.isResponsive && !isDone() && now() < deadline);
  }

  /** Writes the next frame or sets the timer. Call it after any change to the link. */
  pump(): void {
    const { link } = this;
    this.waiters.forEach((wake) => wake());
    if (link.end) return void this.end(link.end === 'overflow' ? 'overflow' : 'reset');
    this.bodies.tick(now());
    if (this.writing || this.isReading) return;
    const frame = link.poll(now());
    if (!frame) return this.setTimer();
    this.writing = this.write(frame).then(() => {
      this.writing = undefined;
      this.pump();
    });
  }

  /** Ends the link. Resolves once the Close frame is written, if one is sent. */
  async end(reason: EndReason): Promise<void> {
    if (this.endReason) return;
    const { link } = this;
    this.endReason = reason;
    clearTimeout(this.timer);
    const isListening = !link.isSuspended && link.end !== 'closed by the peer';
    if (reason === 'disconnected') link.flags |= LinkFlag.Leaving;
    const close = link.control(LinkKind.Close, now());
    const told = isListening && reason !== 'replaced' && reason !== 'left' && this.write(close);
    this.waiters.forEach((wake) => wake());
    this.port.ended(reason);
    await told;
  }

  private get isResponsive(): boolean {
    const { link } = this;
    return !link.isSuspended && now() < link.quietSince + RESPONSIVE;
  }

  private askForAck(): void {
    this.bodies.tick(now(), true);
    if (!this.hasAll) this.link.probe(now());
    this.pump();
  }

  private async waitWhile(condition: () => boolean): Promise<void> {
    while (!this.link.end && condition()) {
      await new Promise<void>((resolve) => {
        const wake = (): void => {
          clearTimeout(timer);
          this.waiters.delete(wake);
          resolve();
        };
        const timer = setTimeout(wake, POLL_INTERVAL);
        this.waiters.add(wake);
      });
    }
  }

  /** A failed write is ignored: the link repairs it like any lost frame. */
  private write(frame: LinkFrame): Promise<void> {
    return this.port.publish(this.identity, writeLinkFrame(frame)).catch(() => {});
  }

  private get givesUpAt(): number {
    const { link } = this;
    const awayAt = Math.max(link.quietSince + this.port.returnWindow, this.callsEndAt);
    return Math.min(this.leavesAt, link.isWaiting ? awayAt : Infinity);
  }

  /** The timer is only ever brought forward, so that steady traffic does not set one per message. */
  private setTimer(): void {
    const at = Math.min(this.link.wakeAt, this.bodies.wakeAt, this.givesUpAt, now() + MAX_SLEEP);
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

import { type Delivered, NOTHING } from '../room/link/Link';
import { LinkForm } from '../room/link/frame';
import { type Reader, discard } from './Handlers';
import type { LinkedPage } from './LinkedPage';
import { NOWHERE, type Sink } from './readers';
import { chunksOf, now } from './sdk';

/**
 * The SDK delivers a stream's chunks slightly later than link frames that were sent after them. So
 * a plain copy counts as broken only when two checks in a row, this far apart, find bytes missing
 * and no progress.
 */
const CHECK_INTERVAL = 500;

export interface IncomingStreamPort {
  /** Whether the page's unread streams leave room for this many more bytes. */
  fits(size: number): boolean;
  /**
   * Called when the stream ends. `last` is its final message, set only if it was delivered in full.
   */
  ended(stream: IncomingStream, last?: Delivered): void;
}

/**
 * One stream from a page. Its bytes come over the link, or from the SDK's reader of its "plain"
 * copy, which was sent outside the link. If that copy breaks, the link carries the rest. The link's
 * acks tell the page how much has reached the app.
 */
export class IncomingStream {
  /** Whether the stream has yet to be passed to the app's handler. */
  isWaiting = true;

  /** The stream's final link message, once it has arrived. */
  last?: Delivered;

  /** The number of bytes received so far. */
  private size = 0;

  /** Link messages not yet confirmed to the page. Each needs the stream's first `size` bytes. */
  private readonly claims: Delivered[] = [];

  private isComplete = false;

  private isEnded = false;

  /** Whether bytes come from the plain copy; then that copy's reader, and whether it has ended. */
  private usesPlain: boolean;

  private plain?: ReadableStreamDefaultReader<{ content: Uint8Array }>;

  private hasPlainEnded = false;

  /** The reason to fail with if the plain copy breaks. Set once the link has ended. */
  private abandonedFor?: string;

  private checkTimer?: NodeJS.Timeout;

  constructor(
    private readonly peer: LinkedPage,
    /** The message with its header. */
    readonly first: Delivered,
    public sink: Sink,
    private readonly port: IncomingStreamPort,
  ) {
    this.usesPlain = first.form === LinkForm.Header;
    this.claim(first);
  }

  /** The bytes that this stream holds in memory. */
  get cost(): number {
    return this.first.packet.length + this.sink.size;
  }

  /** Marks the stream as passed to its handler. A duplicate is confirmed but not read. */
  enter(isRepeat: boolean): void {
    this.isWaiting = false;
    if (isRepeat) {
      this.sink = NOWHERE;
      this.size = Infinity;
      this.dropPlain();
    }
    this.review();
  }

  write(bytes: Uint8Array): void {
    if (this.isComplete || this.isEnded) return;
    if (!this.port.fits(bytes.length))
      return this.fail('too much of what this participant sent is unread');
    this.size += bytes.length;
    this.sink.write(bytes);
    this.review();
  }

  /** Withholds this message's confirmation until the app has the stream up to it. */
  claim(message: Delivered, isLast = false): void {
    if (this.isEnded) return this.peer.link.settle(message.n, false, now());
    if (message !== this.claims.at(-1)) this.claims.push(message);
    if (isLast) this.last = message;
    this.peer.link.hold(message.n);
    this.review();
  }

  async readPlain(reader: Reader): Promise<void> {
    if (!this.usesPlain || this.plain) return discard(reader);
    const plain = (this.plain = chunksOf(reader).getReader());
    try {
      for (let next; !(next = await plain.read()).done && this.usesPlain;)
        this.write(next.value.content);
      this.hasPlainEnded = this.usesPlain;
      this.review();
    } catch {
      this.askForRest();
    }
  }

  /** Asks for the rest over the link, because the plain copy broke or may have lost chunks. */
  askForRest(): void {
    if (!this.usesPlain) return;
    if (this.abandonedFor) return this.fail(this.abandonedFor);
    this.dropPlain();
    const { first, size } = this;
    this.peer.send({ form: LinkForm.Ask, stream: first.stream, size, packet: NOTHING });
    this.review();
  }

  fail(reason: string): void {
    if (this.isEnded) return;
    if (!this.isComplete) this.sink.fail(new Error(`stream closed abnormally: ${reason}`));
    this.end();
  }

  /**
   * Handles the link's end. A plain copy that the app is reading may still finish. Any other stream
   * fails.
   */
  abandon(reason: string): void {
    this.abandonedFor = reason;
    if (this.usesPlain && !this.isWaiting) this.review();
    else this.fail(reason);
  }

  /** Gives up waiting for a handler. An ignorable stream is confirmed, and any other fails. */
  expire(isIgnorable: boolean): void {
    if (isIgnorable) this.enter(true);
    else this.fail('no handler');
  }

  private review(): void {
    const { claims, last, peer } = this;
    if (this.isEnded) return;
    // A plain copy can end without an error and still lack its last chunks.
    if (this.hasPlainEnded && this.isShort && this.usesPlain) return this.askForRest();
    const hasAll = this.usesPlain ? this.hasPlainEnded : !this.isShort;
    if (hasAll && (last || this.abandonedFor)) this.complete();
    if (this.isWaiting) return;
    while (
      claims.length &&
      (claims[0].size ?? 0) <= this.size &&
      (claims[0] !== last || this.isComplete)
    )
      peer.link.settle(claims.shift()!.n, true, now());
    if (this.isComplete) return this.end(last);
    if (this.usesPlain && this.awaitsPlain && !this.checkTimer) this.check(0);
    peer.pump();
  }

  private complete(): void {
    if (this.isComplete) return;
    this.isComplete = true;
    this.sink.close(this.usesPlain);
    this.dropPlain();
  }

  /** Whether more of the plain copy is due. */
  private get awaitsPlain(): boolean {
    return !this.plain || this.claims.length > 0 || !!this.abandonedFor;
  }

  private get isShort(): boolean {
    return (this.claims.at(-1)?.size ?? 0) > this.size;
  }

  private check(stalls: number): void {
    const { size } = this;
    this.checkTimer = setTimeout(() => {
      this.checkTimer = undefined;
      if (!this.awaitsPlain) return;
      if (this.size > size) this.check(0);
      else if (stalls) this.askForRest();
      else this.check(1);
    }, CHECK_INTERVAL).unref();
  }

  private dropPlain(): void {
    this.usesPlain = false;
    clearTimeout(this.checkTimer);
    this.plain?.cancel().catch(() => {});
  }

  private end(last?: Delivered): void {
    this.isEnded = true;
    this.dropPlain();
    this.claims.splice(0).forEach(({ n }) => this.peer.link.settle(n, false, now()));
    this.port.ended(this, last);
    this.peer.pump();
  }
}

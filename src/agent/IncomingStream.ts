import { type Delivered, NOTHING } from '../room/link/Link';
import { LinkForm } from '../room/link/frame';
import { type Reader, discard } from './Handlers';
import type { LinkedPage } from './LinkedPage';
import { NOWHERE, type Sink } from './readers';
import { chunksOf, now } from './sdk';

/**
 * The SDK gives us a stream's chunks a little after the frames that came behind them. A plain copy
 * counts as broken when two checks in a row, this far apart, find bytes missing and none new.
 */
const CHECK_INTERVAL = 500;

export interface IncomingStreamPort {
  /** Whether the page's unread streams leave room for this many more bytes. */
  fits(size: number): boolean;
  /** `last`: the message that completed it, if the app has got all of it. */
  ended(stream: IncomingStream, last?: Delivered): void;
}

/**
 * One stream from a page. Its bytes come over the link, or, if the link only names it, from the
 * SDK's reader of its plain copy for as long as that works. The page is told what the app has got.
 */
export class IncomingStream {
  /** Whether the app's handler has yet to be given it. */
  isWaiting = true;

  /** The message that completes it, once that has come. */
  last?: Delivered;

  /** The bytes that have come. */
  private size = 0;

  /** The messages that are not confirmed yet. Each stands for the bytes up to its `size`. */
  private readonly claims: Delivered[] = [];

  private isComplete = false;

  private isEnded = false;

  /** Whether its bytes are to come from the plain copy, the reader of that, and whether it has ended. */
  private usesPlain: boolean;

  private plain?: ReadableStreamDefaultReader<{ content: Uint8Array }>;

  private hasPlainEnded = false;

  /** Set once the link has ended. */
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

  /** What it costs to keep. */
  get cost(): number {
    return this.first.packet.length + this.sink.size;
  }

  /** The app's handler has it now. A repeat is confirmed without being read. */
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

  /** The page is told when the app has the stream up to this message. */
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

  /** The plain copy is broken, or may have lost chunks unnoticed. */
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

  /** The link has ended. A plain copy stands if it comes to its end, as it would with no link. */
  abandon(reason: string): void {
    this.abandonedFor = reason;
    if (this.usesPlain && !this.isWaiting) this.review();
    else this.fail(reason);
  }

  /** Nothing in the app wants it. With `isSpare`, nothing is the worse for that. */
  turnAway(isSpare: boolean): void {
    if (isSpare) this.enter(true);
    else this.fail('no handler');
  }

  private review(): void {
    const { claims, last, peer } = this;
    if (this.isEnded) return;
    // A plain copy that ends well may still have lost its last chunks.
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

  private check(strikes: number): void {
    const { size } = this;
    this.checkTimer = setTimeout(() => {
      this.checkTimer = undefined;
      if (!this.awaitsPlain) return;
      if (this.size > size) this.check(0);
      else if (strikes) this.askForRest();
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

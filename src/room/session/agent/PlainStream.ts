import { Role } from '../../core/Message';
import { wholeLength } from '../../link/chunks';
import { join } from '../../link/Link';
import { abortTrailer } from '../Streams';
import type { Incoming, Inflater, LinkCodec, StreamHeader } from '../ports';

export interface StreamReceiver<P> {
  /** The next packet for the app. */
  emit(packet: P): void;
  /** The stream has grown, broken or ended. */
  changed(): void;
}

/**
 * One incoming stream that comes as ordinary ("plain") packets from a stock SDK. It counts the
 * bytes that the app is given, so that an agent's link can continue from there if plain packets are
 * lost.
 */
export class PlainStream<P extends Incoming> {
  readonly id: string;

  readonly header: StreamHeader;

  /** The bytes that the app has been given, after decompression. */
  size = 0;

  /** Whether a link tracks this stream. If so, a plain trailer alone does not prove it complete. */
  isNamed = false;

  /**
   * Whether further plain packets are ignored, as after a loss. `isDone`: it has ended for the app.
   */
  isBroken = false;

  isDone = false;

  /** Whether the stream ended without the app getting all the bytes that were sent. */
  isCutOff = false;

  /** Whether the app has taken the header. Unset until that is decided. */
  isTaken?: boolean;

  onSettled?: (isTaken: boolean) => void;

  /** Unset while no link tracks the stream. Its packets are then only counted here. */
  receiver?: StreamReceiver<P>;

  /** Its packets so far, until `open` is called. */
  held?: P[] = [];

  /** The indexes of the next plain chunk, and of the next for the app. */
  private plainIndex = 0;

  private index = 0;

  /** Whether it goes to the app compressed, so that its bytes cannot be counted. */
  private isOpaque: boolean;

  private inflater?: Inflater;

  /** The start of a character whose end the inflater has yet to give. */
  private partial: Uint8Array = new Uint8Array();

  private trailer?: P;

  constructor(
    /** The packet with its header. */
    readonly first: P,
    private readonly codec: LinkCodec<P>,
  ) {
    this.id = first.streamId!;
    this.header = first.header!;
    this.isOpaque = this.header.isCompressed;
    first.onSettled = (isTaken) => this.settled(isTaken);
  }

  get canResume(): boolean {
    return !this.isOpaque && !this.isDone;
  }

  /** Whether it is open, and its plain packets can take it no further. */
  get isStalled(): boolean {
    return !this.isDone && (this.isBroken || (!!this.trailer && !this.inflater));
  }

  /** Whether the trailer has arrived but the inflater has more bytes to give. */
  get isInflating(): boolean {
    return !!this.inflater && !!this.trailer;
  }

  /**
   * Decompresses the stream here, so that its bytes can be counted. Call it before the header is
   * delivered.
   */
  inflateHere(): void {
    if (!this.isOpaque || this.first.role === Role.Whole) return;
    this.isOpaque = false;
    this.codec.markInflated(this.first);
    this.inflater = this.codec.inflate(
      (bytes) => this.inflated(bytes),
      () => this.break(),
    );
  }

  /** Call it once the header has been delivered. Processes the packets that were held. */
  open(): void {
    const { held = [] } = this;
    this.held = undefined;
    this.isDone = this.first.role === Role.Whole;
    held.forEach((packet) => this.push(packet));
    this.receiver?.changed();
  }

  /** Takes a plain chunk or trailer. */
  push(packet: P): void {
    const { chunk, encryptionType, isAbort } = packet;
    if (this.held) return void this.held.push(packet);
    if (this.isBroken || this.isDone) return;
    const index = chunk ? Number(chunk.chunkIndex) : this.plainIndex;
    if (index < this.plainIndex) return;
    if (index > this.plainIndex || encryptionType !== this.first.encryptionType)
      return this.break();
    if (chunk) {
      this.plainIndex += 1;
      if (this.inflater) this.inflater.write(chunk.content);
      else this.emitChunk(packet);
    } else if (isAbort || this.isOpaque || (!this.isNamed && this.header.size === undefined)) {
      this.end(packet);
    } else {
      // A trailer does not show that the chunks just before it have come.
      this.trailer = packet;
      this.inflater?.close();
      this.endIfFull();
      this.receiver?.changed();
    }
  }

  /** Takes the next bytes from the link. */
  append(bytes: Uint8Array): void {
    if (bytes.length) this.emitChunk(this.codec.chunk(this.id, this.index, bytes, this.first));
  }

  /** Ignores all further plain packets. Only the link can continue the stream. */
  break(): void {
    this.inflater?.cancel();
    this.inflater = undefined;
    this.isBroken = true;
    this.receiver?.changed();
  }

  /** Drops this plain copy, because the link has brought the whole stream. */
  discard(): void {
    this.held = undefined;
    this.isDone = true;
  }

  end(trailer: P): void {
    if (this.isDone) return;
    this.isDone = true;
    this.receiver?.emit(trailer);
    this.break();
  }

  /**
   * Ends the stream now. Its reader gets an error, unless all of it has come up to the plain
   * trailer.
   */
  cutOff(): void {
    const { bytes: packet } = abortTrailer({ streamId: this.id, destinations: [], sentAt: 0 });
    if (this.isDone) return;
    this.isCutOff = !this.trailer || this.isBroken || !!this.inflater;
    this.end(this.isCutOff ? this.codec.unwrap({ packet }, this.first, false) : this.trailer!);
  }

  private settled(isTaken: boolean): void {
    this.isTaken = isTaken;
    this.onSettled?.(isTaken);
    if (isTaken) return;
    // The app refused the stream: there is no reader to abort, and the sender will not repair it.
    this.isCutOff = this.isDone = true;
    this.break();
  }

  private inflated(bytes: Uint8Array): void {
    const all = this.partial.length ? join([this.partial, bytes]) : bytes;
    const length = this.header.isText ? wholeLength(all) : all.length;
    this.partial = all.slice(length);
    this.append(all.subarray(0, length));
    // A few bytes can inflate to any size, so stop at the size that the header declared.
    if (this.size > this.header.size!) this.cutOff();
  }

  private emitChunk(packet: P): void {
    this.index += 1;
    if (!this.isOpaque) this.size += packet.chunk!.content.length;
    this.receiver?.emit(packet);
    this.endIfFull();
    this.receiver?.changed();
  }

  private endIfFull(): void {
    if (this.trailer && this.size === this.header.size) this.end(this.trailer);
  }
}

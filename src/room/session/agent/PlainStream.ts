import { Role } from '../../core/Message';
import { wholeLength } from '../../link/chunks';
import { join } from '../../link/Link';
import { abortTrailer } from '../Streams';
import type { Incoming, Inflater, LinkCodec, StreamHeader } from '../ports';

export interface StreamReceiver<P> {
  /** The next packet for the app. */
  emit(packet: P): void;
  /** It has grown, broken or ended. */
  changed(): void;
}

/**
 * One stream of a sender without frames, on its way to the app. It counts the bytes that the app is
 * given, so that an agent's link can go on from there if the plain packets break off.
 */
export class PlainStream<P extends Incoming> {
  readonly id: string;

  readonly header: StreamHeader;

  /** The bytes that the app has been given, after decompression. */
  size = 0;

  /** Whether a link vouches for it. It then ends at the link's word, not at its plain trailer. */
  isNamed = false;

  /** Whether its plain packets are of no more use, and whether it has ended for the app. */
  isBroken = false;

  isDone = false;

  /** Whether it has ended for want of bytes that its writer did send. */
  isCutOff = false;

  /** Whether the app has taken its header. Unset while that is open. */
  isTaken?: boolean;

  onSettled?: (isTaken: boolean) => void;

  /** Unset while nobody takes its packets, so that they go to the app as they come. */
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

  /** Whether more will come of the plain packets that have arrived. */
  get isInflating(): boolean {
    return !!this.inflater && !!this.trailer;
  }

  /** Has it decompressed here, where its bytes can be counted. Call it before its header is handed on. */
  inflateHere(): void {
    if (!this.isOpaque || this.first.role === Role.Whole) return;
    this.isOpaque = false;
    this.codec.markInflated(this.first);
    this.inflater = this.codec.inflate(
      (bytes) => this.inflated(bytes),
      () => this.break(),
    );
  }

  /** Its header has been handed on. */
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
    } else if (isAbort || this.isOpaque || !this.isNamed) {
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

  /** No more plain packets are taken. */
  break(): void {
    this.inflater?.cancel();
    this.inflater = undefined;
    this.isBroken = true;
    this.receiver?.changed();
  }

  /** The app never gets it, since the link has brought all of it. */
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

  /** Nothing more will come. Unless its plain trailer has, its reader gets an error. */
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
    // It has no reader to tell, and its writer repairs nothing that was refused.
    this.isCutOff = this.isDone = true;
    this.break();
  }

  private inflated(bytes: Uint8Array): void {
    const all = this.partial.length ? join([this.partial, bytes]) : bytes;
    const length = this.header.isText ? wholeLength(all) : all.length;
    this.partial = all.slice(length);
    this.append(all.subarray(0, length));
    // A few bytes can inflate to any size.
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

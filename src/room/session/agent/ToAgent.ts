import type { Context } from '../../core/Context';
import { type Message, type Origin, Purpose, Role } from '../../core/Message';
import { trim } from '../../core/bounded';
import { readDigest } from '../../core/wire/messageId';
import { Bodies, type Body } from '../../link/Bodies';
import type { Link, LinkMessage } from '../../link/Link';
import { LINK_CALL_PREFIX, LinkForm } from '../../link/frame';
import type { Incoming, Inflater, LinkCodec } from '../ports';
import { MAX_STREAMS } from './FromAgent';

const BYTE_ORDER_MARK = [0xef, 0xbb, 0xbf];

/** Attached to a link message: the last of our packets that an ack for it confirms. */
export interface Label {
  readonly message?: Message;
}

export type Carried = LinkMessage & Label;

/** A stream of ours whose chunks go as ordinary ("plain") packets, outside the link. */
interface PlainlySent {
  readonly id: string;
  readonly body: Body<Label>;
  readonly isText: boolean;
  /**
   * Set for a compressed stream. The agent counts decompressed bytes, so we keep those for repair.
   */
  inflater?: Inflater;
  last: Message;
}

/**
 * The send side of the link to one agent. If others need a stream too, its chunks go as ordinary
 * packets, and the link carries only its header, progress and trailer, and any repair.
 */
export class ToAgent {
  readonly bodies: Bodies<Label>;

  /** The ids of the open streams that go only over the link. `plainlySent` has the others. */
  private readonly linkOnly = new Set<string>();

  private readonly plainlySent = new Map<string, PlainlySent>();

  /** The streams whose trailer waits for their last bytes to be inflated. */
  private readonly closing = new Set<PlainlySent>();

  private readonly digests = new WeakMap<Origin, number>();

  constructor(
    private readonly link: Link<Carried>,
    private readonly context: Context,
    private readonly codec: LinkCodec<Incoming>,
    private readonly flushSoon: () => void,
  ) {
    this.bodies = new Bodies(link);
  }

  /** Whether a trailer has yet to go on the link. No other message may pass it. */
  get isClosing(): boolean {
    return this.closing.size > 0;
  }

  /** The last packet of each open stream that the link has named. */
  get openStreams(): Message[] {
    return [...this.plainlySent.values()].map(({ last }) => last);
  }

  /**
   * Whether the message goes over the link. Chunks and trailers do if their header did, and an RPC
   * ack or response does if its request came that way.
   */
  takes({ content }: Message): boolean {
    const { role, streamId = '', answers } = content!;
    if (role === Role.Chunk || role === Role.Trailer)
      return this.linkOnly.has(streamId) || this.plainlySent.has(streamId);
    return answers?.startsWith(LINK_CALL_PREFIX) ?? true;
  }

  /**
   * Whether the link's copy makes a plain copy needless. While the link is suspended another agent
   * may hold the identity, so both are sent, except for RPC, which must not run twice.
   */
  replaces(message: Message): boolean {
    const { role, streamId = '' } = message.content!;
    if (role === Role.Chunk || role === Role.Trailer) return this.linkOnly.has(streamId);
    return this.takes(message) && (!this.link.isSuspended || message.purpose === Purpose.Rpc);
  }

  /** Takes a message that `takes` accepts, once it has been written. */
  carry(message: Message): void {
    const { role, streamId = '', bytes, isUser } = message.content!;
    const { now } = this.context;
    const stream = role === Role.Header ? undefined : this.plainlySent.get(streamId);
    if (stream && role === Role.Chunk) return this.takeChunk(stream, message);
    // An ack for this message must not seem to cover chunks that the agent was never asked about.
    this.bodies.tick(now, true);
    if (stream) {
      stream.last = message;
      if (!stream.inflater) return this.close(stream);
      this.closing.add(stream);
      return stream.inflater.close();
    }
    if (role === Role.Header && !message.isLinkOnly) return this.open(message);
    if (role === Role.Header) trim(this.linkOnly.add(streamId), MAX_STREAMS);
    else if (role === Role.Trailer) this.linkOnly.delete(streamId);
    // An abort trailer comes as a message with no `streamId`, so the id is read from its bytes.
    const aborted = isUser || streamId ? undefined : this.forget(this.codec.read(bytes).streamId!);
    this.send(message, message.isLinkOnly ? LinkForm.Packet : LinkForm.Copy, aborted?.stream);
  }

  end(): void {
    this.plainlySent.forEach(({ inflater }) => inflater?.cancel());
  }

  private open(message: Message): void {
    const { bodies, codec, plainlySent } = this;
    const { streamId: id = '', header } = codec.read(message.content!.bytes);
    const stream: PlainlySent = {
      id,
      body: bodies.open(),
      isText: !!header?.isText,
      last: message,
    };
    if (header?.isCompressed) {
      stream.inflater = codec.inflate(
        (bytes) => this.keep(stream, bytes, !stream.body.size),
        () => this.closing.has(stream) && this.close(stream),
      );
    }
    this.forget(id);
    if (plainlySent.size >= MAX_STREAMS) this.forget(plainlySent.keys().next().value!);
    plainlySent.set(id, stream);
    this.send(message, LinkForm.Header, stream.body.stream);
  }

  private takeChunk(stream: PlainlySent, message: Message): void {
    const { content } = this.codec.read(message.content!.bytes).chunk!;
    stream.last = message;
    stream.body.label = { message };
    if (stream.inflater) stream.inflater.write(content);
    else this.keep(stream, content, true);
  }

  /** rtc-node drops a byte order mark where a chunk of text begins, so neither end counts one. */
  private keep({ body, isText }: PlainlySent, bytes: Uint8Array, beginsChunk: boolean): void {
    const hasMark = isText && beginsChunk && BYTE_ORDER_MARK.every((byte, i) => bytes[i] === byte);
    this.bodies.write(body, bytes.subarray(hasMark ? BYTE_ORDER_MARK.length : 0), this.context.now);
    this.flushSoon();
  }

  private close(stream: PlainlySent): void {
    const { id, body, last: message } = stream;
    this.closing.delete(stream);
    this.plainlySent.delete(id);
    body.label = { message, ...this.idOf(message) };
    this.bodies.close(body, message.content!.bytes, this.context.now);
    this.flushSoon();
  }

  private forget(streamId: string): Body<Label> | undefined {
    const stream = this.plainlySent.get(streamId);
    stream?.inflater?.cancel();
    if (stream) this.bodies.forget(stream.body);
    this.plainlySent.delete(streamId);
    this.linkOnly.delete(streamId);
    return stream?.body;
  }

  private send(message: Message, form: LinkForm, stream?: number): void {
    const { origin, createdAt } = message;
    const { role, bytes: packet } = message.content!;
    const { maxAge, isMaxAgeStrict } = this.context.config;
    const expiry = isMaxAgeStrict && role === Role.Whole ? createdAt + maxAge : undefined;
    // No spread beside the getter: the build turns it into `Object.assign`, which reads it once.
    const { id, part } = this.idOf(message);
    const carried = {
      message,
      packet,
      form,
      stream,
      id,
      part,
      get deadline(): number | undefined {
        if (origin.isWithdrawn) return -Infinity;
        return role === Role.Whole || role === Role.Trailer
          ? (origin.deadline ?? expiry)
          : undefined;
      },
    };
    this.link.send(carried, this.context.now);
  }

  private idOf({ origin, idStamp, content }: Message): Pick<LinkMessage, 'id' | 'part'> {
    if (!idStamp) return {};
    if (content!.role !== Role.Trailer) this.digests.set(origin, readDigest(content!.bytes));
    // Mix in the content's digest: the same id with other content is another message.
    return { id: Math.abs(idStamp.id - (this.digests.get(origin) ?? 0)), part: idStamp.part };
  }
}

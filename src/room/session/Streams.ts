import { type Content, Purpose, Role } from '../core/Message';
import { type IdStamp, Part, hashMessageId, withDigest } from '../core/wire/messageId';
import { Writer } from '../core/wire/protobuf';
import { PacketField, wrap } from '../core/wire/stamp';

/**
 * A trailer that ends this packet's stream with an error. It holds no app data, so is not
 * encrypted.
 */
export function abortTrailer(part: Pick<Content, 'streamId' | 'destinations' | 'sentAt'>): Content {
  const { streamId = '', destinations, sentAt } = part;
  const trailer = new Writer().string(1, streamId).string(2, 'part of it could not be delivered');
  const bytes = wrap(PacketField.Trailer, trailer);
  const kind = { role: Role.Whole, purpose: Purpose.Data, isUser: false, selfAddressed: false };
  return { bytes, destinations, sentAt, ...kind };
}

/** How far the streams of one call have got. A message of one packet counts as one. */
export class Streams {
  /** The digest of the call's content, if the call has a `messageId`. */
  digest = 0;

  /** The written headers of the streams that need a trailer, unlike those with inline content. */
  readonly headers: Content[] = [];

  /** How many have had their header queued, their trailer queued, and their last packet written. */
  private opened = 0;

  private closed = 0;

  private finished = 0;

  /** The stream and addressee of each reader that we have sent an abort trailer. */
  private readonly cut = new Set<string>();

  constructor(private readonly count: number) {}

  get isAllWritten(): boolean {
    return this.finished >= this.count;
  }

  /** Whether receivers have a header and not yet its trailer. */
  get isBeingRead(): boolean {
    return this.finished < this.headers.length;
  }

  written(content: Content): void {
    if (content.role === Role.Header) this.headers.push(content);
    else if (content.role !== Role.Chunk) this.finished += 1;
  }

  /** Says where a packet stands in the message with this id, and adds the digest where a stream begins. */
  stamp(content: Content, messageId: string): IdStamp | undefined {
    const { role, bytes, plaintext } = content;
    if (role === Role.Chunk || (role === Role.Trailer && ++this.closed < this.count))
      return undefined;
    const id = hashMessageId(messageId);
    if (role === Role.Trailer) return { id, part: Part.Last };
    content.bytes = withDigest(bytes, this.digest);
    content.plaintext = plaintext && withDigest(plaintext, this.digest);
    if (role === Role.Whole) return { id, part: Part.Whole };
    return { id, part: this.opened++ ? Part.Further : Part.First };
  }

  isCutOff({ streamId }: Content, identity: string): boolean {
    return this.cut.has(`${streamId} ${identity}`);
  }

  /**
   * Marks the packet's stream as aborted for this addressee. Returns whether it was still reading.
   */
  cutOff(content: Content, identity: string): boolean {
    if (content.role === Role.Whole || this.isCutOff(content, identity)) return false;
    this.cut.add(`${content.streamId} ${identity}`);
    return true;
  }
}

import { Writer } from '../core/wire/protobuf';
import { PacketField, wrap } from '../core/wire/stamp';
import { type Content, Role } from './ports';

/** The packets of one stream, or the one packet of a call that opens none. They fail as one. */
export class Transfer {
  /** `open`: more packets are to come. `broken`: it has ended for everyone. */
  state: 'open' | 'complete' | 'broken';

  written = 0;

  unwritten = 0;

  isReported = false;

  /** The receivers whose copy we have ended with an error. */
  readonly cutOff = new Set<string>();

  constructor(
    readonly first: Content,
    private readonly hasId: boolean,
  ) {
    this.state = this.isChunked ? 'open' : 'complete';
  }

  /** Whether its receivers wait for a trailer. */
  get isChunked(): boolean {
    return this.first.role === Role.Header;
  }

  /** Whether its receivers have its header and not yet its trailer. */
  get isBeingRead(): boolean {
    return (
      this.state !== 'broken' && this.written > 0 && (this.state === 'open' || this.unwritten > 0)
    );
  }

  /** With an id it is repaired in full, or a receiver could remember a stream that it could not read. */
  get isWithdrawn(): boolean {
    return this.state === 'broken' && !this.hasId;
  }

  /** A trailer that ends it with an error. It says nothing worth encrypting. */
  abortTrailer(): Content {
    const { streamId = '', destinations, sentAt } = this.first;
    const trailer = new Writer().string(1, streamId).string(2, 'part of it could not be delivered');
    const bytes = wrap(PacketField.Trailer, trailer);
    return { bytes, destinations, selfAddressed: false, role: Role.Whole, isUser: false, sentAt };
  }
}

import { LinkState } from '../core/Context';
import type { Delivery } from '../core/Delivery';
import { DataDeliveryErrorReason, type Failure } from '../core/Failure';
import { type Body, MessageState } from '../core/Message';
import { MAX_BROADCAST_ENVELOPE } from '../core/limits';
import { ID_STAMP_SIZE } from '../core/wire/messageId';
import { varintSize } from '../core/wire/protobuf';
import { listSize } from '../core/wire/stamp';
import type { Link } from './Link';
import { Outgoing, type Owner } from './Outgoing';
import type { Cipher, Clock, Content, Errors, Transport } from './ports';

/** The server drops, in silence, what is larger than this once it has added its own fields. */
const MAX_FORWARDED_SIZE = 65_535;
/** No SDP allows less, and asking the browser for its limit is not free. */
const ALWAYS_FITS = 1024;
/** The SID twice, the sequence, the kind, and the lengths that grow with them. */
const SERVER_FIELDS_SIZE = 48;
/** An awaited loop of sends gives the page a turn every few sends, once this many milliseconds have passed. */
const SLICE_SENDS = 16;
const SLICE_TIME = 8;

export interface OutboxPort extends Pick<Transport, 'maxPacketSize'> {
  readonly errors: Errors;
  /** A message has failed. With `isNews`, no promise will say so. */
  failed(message: Outgoing | undefined, error: Error, isNews: boolean): void;
}

type OutboxRules = Pick<
  Delivery<never>,
  'send' | 'reserve' | 'withdraw' | 'link' | 'speaks' | 'lastSequence' | 'counters'
>;

/** Takes encoded packets to the queue: encrypts them in their place, measures them, keeps the promises. */
export class Outbox implements Owner {
  /** What the server adds to a packet for our identity. */
  private identitySize = 0;

  private sliceStart = 0;

  private sends = 0;

  private breather?: Promise<void>;

  constructor(
    private readonly clock: Clock,
    private readonly rules: OutboxRules,
    private readonly link: Pick<Link, 'opening' | 'sync'>,
    private readonly cipher: Pick<Cipher<never>, 'isEnabled' | 'encrypt'>,
    private readonly port: OutboxPort,
  ) {}

  joinedAs(identity: string): void {
    this.identitySize = 2 * (listSize([identity]) + 1);
  }

  /** Not `async`: two more promises per message would cost as much as encoding it. */
  send(content: Content, message = new Outgoing(this)): Promise<void> {
    const { secret } = content;
    message.content = content;
    // Until the first connection is up, it is not settled whether we encrypt, or under what name.
    if (secret && (this.cipher.isEnabled() || this.link.opening)) {
      this.rules.reserve(message, content.bytes.length);
      void this.encrypt(message, content, secret);
    } else {
      this.submit(message, content, content.isUser);
    }
    if (secret) content.secret = undefined;
    if (this.rules.link === LinkState.Waiting) this.link.sync();
    return message.outcome() ?? this.pace();
  }

  written(): void {}

  failed(message: Outgoing, failure: Failure): void {
    const { errors } = this.port;
    const hasLeft = failure.reason === DataDeliveryErrorReason.Unconfirmed;
    const error = errors.describe(failure, { content: message.content, hasLeft });
    if (!message.released) message.reject(errors.toRejection(error));
    this.port.failed(message, error, message.released);
  }

  private async encrypt(message: Outgoing, content: Content, secret: Uint8Array): Promise<void> {
    if (this.link.opening) await this.link.opening;
    if (message.state !== MessageState.Queued) return;
    if (!this.cipher.isEnabled()) return this.submit(message, content, content.isUser);
    try {
      const bytes = await this.cipher.encrypt(secret);
      const body = {
        bytes,
        destinations: content.destinations,
        selfAddressed: false,
        isEncrypted: true,
      };
      if (message.state === MessageState.Queued) this.submit(message, body, false);
    } catch (cause) {
      this.rules.withdraw(message, { reason: DataDeliveryErrorReason.EncryptionFailed, cause });
    }
  }

  private submit(message: Outgoing, body: Body, isUser: boolean): void {
    const excess = this.excess(body, isUser, message.idStamp ? ID_STAMP_SIZE : 0);
    if (!excess) return this.rules.send(message, body);
    const cause = this.port.errors.tooLarge(`cannot publish data packet ${excess}`);
    this.rules.withdraw(message, { reason: DataDeliveryErrorReason.SendRefused, cause });
  }

  /** Says why the packet is too large, if it is. */
  private excess(body: Body, isUser: boolean, idSize: number): string | undefined {
    const { rules } = this;
    const { bytes, destinations, selfAddressed } = body;
    if (bytes.length < ALWAYS_FITS / 2 && !destinations.length) return undefined;
    const list = listSize(destinations);
    // What upstream would have measured: no frame, and no second list for a user packet.
    const size = bytes.length + (selfAddressed ? 0 : list) + 2 + varintSize(rules.lastSequence + 1);
    const limit = size > ALWAYS_FITS ? this.port.maxPacketSize() : ALWAYS_FITS;
    if (size > limit) return `larger than ${limit} bytes (got ${size})`;
    const forwarded =
      bytes.length +
      (isUser && !selfAddressed ? 2 : 1) * list +
      this.identitySize +
      SERVER_FIELDS_SIZE +
      (rules.speaks ? MAX_BROADCAST_ENVELOPE + idSize : 0);
    if (forwarded <= MAX_FORWARDED_SIZE) return undefined;
    return `that grows past ${MAX_FORWARDED_SIZE} bytes with its destinations (got ${forwarded})`;
  }

  /** A promise that is already resolved never lets an awaiting loop leave the microtask queue. */
  private pace(): Promise<void> {
    const { clock } = this;
    if (
      !this.breather &&
      ++this.sends % SLICE_SENDS === 0 &&
      clock.now() - this.sliceStart >= SLICE_TIME
    ) {
      this.breather = new Promise((resolve) =>
        clock.nextTask(() => {
          this.breather = undefined;
          this.sliceStart = clock.now();
          resolve();
        }),
      );
    }
    return this.breather ?? Promise.resolve();
  }
}

import { DataDeliveryErrorReason } from '../core/Failure';
import { type Message, MessageState } from '../core/Message';
import { UplinkState } from '../core/events';
import { ID_STAMP_SIZE } from '../core/wire/messageId';
import { varintSize } from '../core/wire/protobuf';
import { MAX_ENVELOPE, listSize } from '../core/wire/stamp';
import type { Driver } from './Driver';
import type { Uplink } from './Uplink';
import type { Cipher, Errors, Transport } from './ports';

/** The server drops, in silence, what is larger than this once it has added its own fields. */
const MAX_FORWARDED_SIZE = 65_535;
/** No SDP allows less, and asking the browser for its limit is not free. */
const ALWAYS_FITS = 1024;
/** The SID twice, the sequence, the kind, and the lengths that grow with them. */
const SERVER_FIELDS_SIZE = 48;
/**
 * A loop of awaited sends yields to the event loop once `SLICE_TIME` ms have passed, which is
 * checked every `SLICE_SENDS` sends.
 */
const SLICE_SENDS = 16;
const SLICE_TIME = 8;

/**
 * The send path before the queue: encrypts each message while it keeps its position in the queue,
 * and fails one that is too large.
 */
export class SendPipeline {
  /** What the server adds to a packet for our identity. */
  private identitySize = 0;

  private sliceStart = 0;

  private sends = 0;

  private yielding?: Promise<void>;

  constructor(
    private readonly driver: Driver,
    private readonly uplink: Uplink,
    private readonly transport: Transport,
    private readonly cipher: Cipher<unknown>,
    private readonly errors: Errors,
  ) {}

  joinedAs(identity: string): void {
    this.identitySize = 2 * (listSize([identity]) + 1);
  }

  send(message: Message): void {
    const content = message.content!;
    const { plaintext } = content;
    if (plaintext) content.plaintext = undefined;
    // Until the channel first opens, we know neither whether E2EE is on nor our own identity.
    if (plaintext && (this.cipher.isEnabled() || this.uplink.opening)) {
      this.driver.handle({ type: 'send', message });
      void this.encrypt(message, plaintext);
    } else {
      this.submit(message, content.bytes);
    }
    if (this.driver.context.uplink === UplinkState.Waiting) this.uplink.sync();
  }

  /**
   * The promise for a send that has finished at once. Now and then it waits for a new task, because
   * a loop that awaits only resolved promises would freeze the page.
   */
  pace(): Promise<void> {
    const { clock, context } = this.driver;
    const isDue = ++this.sends % SLICE_SENDS === 0 && context.now - this.sliceStart >= SLICE_TIME;
    if (isDue && !this.yielding) {
      this.yielding = new Promise((resolve) =>
        clock.nextTask(() => {
          this.yielding = undefined;
          this.sliceStart = clock.now();
          resolve();
        }),
      );
    }
    return this.yielding ?? Promise.resolve();
  }

  private async encrypt(message: Message, plaintext: Uint8Array): Promise<void> {
    if (this.uplink.opening) await this.uplink.opening;
    if (message.state !== MessageState.Queued) return;
    if (!this.cipher.isEnabled()) return this.submit(message, message.content!.bytes);
    try {
      const bytes = await this.cipher.encrypt(plaintext);
      if (message.state === MessageState.Queued) this.submit(message, bytes);
    } catch (cause) {
      const failure = { reason: DataDeliveryErrorReason.EncryptionFailed, cause };
      this.driver.handle({ type: 'withdraw', message, failure });
    }
  }

  private submit(message: Message, bytes: Uint8Array): void {
    const content = message.content!;
    message.bytes = bytes;
    message.selfAddressed = bytes === content.bytes && content.selfAddressed;
    const excess = this.excess(message, bytes);
    if (!excess) return this.driver.handle({ type: 'send', message });
    const cause = this.errors.tooLarge(`cannot publish data packet ${excess}`);
    const failure = { reason: DataDeliveryErrorReason.SendRefused, cause };
    this.driver.handle({ type: 'withdraw', message, failure });
  }

  /** Says why the packet is too large, if it is. */
  private excess(
    { content, selfAddressed, idStamp }: Message,
    bytes: Uint8Array,
  ): string | undefined {
    const { rules, context } = this.driver;
    const { destinations, isUser } = content!;
    if (bytes.length < ALWAYS_FITS / 2 && !destinations.length) return undefined;
    const list = listSize(destinations);
    // What upstream would have measured: no frame, and no second list for a user packet.
    const size = bytes.length + (selfAddressed ? 0 : list) + 2 + varintSize(rules.lastSequence + 1);
    const limit = size > ALWAYS_FITS ? this.transport.maxPacketSize() : ALWAYS_FITS;
    if (size > limit) return `larger than ${limit} bytes (got ${size})`;
    const isListRepeated = isUser && bytes === content!.bytes && !selfAddressed;
    const forwarded =
      bytes.length +
      (isListRepeated ? 2 : 1) * list +
      this.identitySize +
      SERVER_FIELDS_SIZE +
      (context.canSendFrames ? MAX_ENVELOPE + (idStamp ? ID_STAMP_SIZE : 0) : 0);
    if (forwarded <= MAX_FORWARDED_SIZE) return undefined;
    return `that grows past ${MAX_FORWARDED_SIZE} bytes with its destinations (got ${forwarded})`;
  }
}

import { DataPacket, EncryptedPacket } from '@livekit/protocol';
import { asEncryptablePacket } from '../../e2ee/utils';
import { MAX_BROADCAST_ENVELOPE } from '../delivery/limits';
import { type Bytes, Writer, varintSize } from '../delivery/protobuf';
import { Link, MessageState } from '../delivery/types';
import { Label, writeUserPacket } from '../delivery/userPacket';
import { PublishDataError } from '../errors';
import { DataDeliveryErrorReason } from './DataDeliveryError';
import type { DataSession } from './DataSession';
import { OutgoingMessage, userMessage } from './OutgoingMessage';
import { SendCall } from './SendCall';
import { WorkerWatchdog } from './WorkerWatchdog';
import { type SendOptions, checkSendOptions, toBytes } from './arguments';
import { nextTask, now } from './time';

/** The server drops, in silence, what is larger than this once it has added its own fields. */
const MAX_FORWARDED_SIZE = 65_535;
/** No SDP allows less, and asking the browser for its limit is not free. */
const ALWAYS_FITS = 1024;
/** The SID twice, the sequence, the kind, and the lengths that grow with them. */
const SERVER_FIELDS_SIZE = 48;
/** An awaited loop of sends gives the page a turn every few sends, once this many milliseconds have passed. */
const SLICE_SENDS = 16;
const SLICE_TIME = 8;

const EVERYONE: readonly string[] = [];
const scratch = /* @__PURE__ */ new Writer();

function listSize(identities: readonly string[]): number {
  scratch.reset();
  for (const identity of identities) scratch.string(1, identity);
  return scratch.length;
}

/** Turns calls into queued messages: copies, encrypts and measures them, and keeps the promises. */
export class DataSender {
  private readonly watchdog = new WorkerWatchdog();

  private label = new Label('', EVERYONE);

  private sliceStart = 0;

  private sends = 0;

  private breather?: Promise<void>;

  constructor(private readonly session: DataSession) {}

  /** Not `async`: two more promises per message would cost as much as encoding it. */
  publish(data: unknown, options: SendOptions): Promise<void> {
    try {
      checkSendOptions(options);
      const payload = toBytes(data);
      const { session } = this;
      session.assertConnected();
      const { destinationIdentities, topic, signal } = options;
      const label = (this.label = this.label.for(
        session.identity,
        destinationIdentities ?? EVERYONE,
        topic,
      ));
      const outcome =
        !signal && !session.engine.e2eeManager && session.delivery.sender.follow(payload, label);
      if (!outcome) return this.queueUserPacket(payload, label, signal);
      return outcome === true ? this.pace() : Promise.reject(outcome.error);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  send(packet: DataPacket, message = new OutgoingMessage()): Promise<void> {
    this.session.assertConnected();
    const { kind, participantIdentity, value } = packet;
    const outer = packet.destinationIdentities;
    message.selfAddressed = !outer.length && value.case === 'user';
    message.destinations = [
      ...(value.case === 'user' && !outer.length ? value.value.destinationIdentities : outer),
    ];
    // The outer list is added at write time, because a repair goes to the asker alone.
    const plain = new DataPacket({ kind, participantIdentity, value }).toBinary();
    return this.enqueue(message, plain, packet);
  }

  private queueUserPacket(payload: Uint8Array, label: Label, signal?: AbortSignal): Promise<void> {
    const { session } = this;
    const plain = writeUserPacket(payload, label);
    if (signal) {
      return new SendCall(session, signal).run((call) => call.send(DataPacket.fromBinary(plain)));
    }
    const message = userMessage(plain, label.destinations);
    return this.enqueue(message, plain, session.engine.e2eeManager && DataPacket.fromBinary(plain));
  }

  private enqueue(message: OutgoingMessage, plain: Uint8Array, packet?: DataPacket): Promise<void> {
    const { session } = this;
    const manager = session.engine.e2eeManager;
    message.plain = plain;
    const isUser = !packet || packet.value.case === 'user';
    // Until the first connection is up, it is not settled whether we encrypt, or under what name.
    const secret =
      packet &&
      manager &&
      (manager.isDataChannelEncryptionEnabled || session.opening) &&
      asEncryptablePacket(packet)?.toBinary();
    if (secret) {
      if (message.state === MessageState.New) session.delivery.reserve(message);
      session.delivery.queue.charge(message, plain.length);
      void this.encrypt(message, plain, secret as Bytes, isUser);
    } else {
      this.submit(message, plain, isUser);
    }
    if (message.error) return Promise.reject(message.error);
    if (message.released) return this.pace();
    return new Promise((resolve, reject) => {
      message.settle = (error) => (error ? reject(error) : resolve());
    });
  }

  private async encrypt(
    message: OutgoingMessage,
    plain: Uint8Array,
    secret: Bytes,
    isUser: boolean,
  ): Promise<void> {
    const { session } = this;
    const manager = session.engine.e2eeManager!;
    if (session.opening) {
      session.engine.syncLink();
      await session.opening?.promise;
    }
    if (message.state !== MessageState.Queued) return;
    if (!manager.isDataChannelEncryptionEnabled) return this.submit(message, plain, isUser);
    try {
      const { payload, iv, keyIndex } = await this.watchdog.guard(() =>
        manager.encryptData(secret),
      );
      const value = new EncryptedPacket({ encryptedValue: payload, iv, keyIndex });
      const body = new DataPacket({ value: { case: 'encryptedPacket', value } }).toBinary();
      if (message.state === MessageState.Queued) this.submit(message, body, false);
    } catch (cause) {
      session.delivery.withdraw(message, {
        reason: DataDeliveryErrorReason.EncryptionFailed,
        cause,
      });
    }
  }

  /** `isUser`: the body is a plain user packet, in which the server repeats what it adds. */
  private submit(message: OutgoingMessage, body: Uint8Array, isUser: boolean): void {
    const { session } = this;
    const { delivery } = session;
    const list = listSize(message.destinations);
    // What upstream would have measured: no envelope, and no second list for a user packet.
    const size =
      body.length +
      (message.selfAddressed ? 0 : list) +
      2 +
      varintSize(delivery.sender.lastSequence + 1);
    const forwardedSize =
      body.length +
      (isUser && !message.selfAddressed ? 2 : 1) * list +
      session.identitySize +
      SERVER_FIELDS_SIZE +
      (delivery.speaks ? MAX_BROADCAST_ENVELOPE : 0);
    const limit = size > ALWAYS_FITS ? session.engine.maxPacketSize : ALWAYS_FITS;
    if (size > limit) {
      this.refuse(message, `cannot publish data packet larger than ${limit} bytes (got ${size})`);
    } else if (forwardedSize > MAX_FORWARDED_SIZE) {
      this.refuse(
        message,
        `cannot publish data packet that grows past ${MAX_FORWARDED_SIZE} bytes with its destinations (got ${forwardedSize})`,
      );
    } else {
      message.selfAddressed &&= isUser;
      delivery.send(message, body);
      if (delivery.link === Link.Waiting) session.engine.syncLink();
    }
  }

  private refuse(message: OutgoingMessage, reason: string): void {
    const { delivery, stats } = this.session;
    delivery.withdraw(message);
    stats.failed += 1;
    message.reject(new PublishDataError(reason));
    message.call?.discard(message);
  }

  /** A promise that is already resolved never lets an awaiting loop leave the microtask queue. */
  private pace(): Promise<void> {
    if (
      !this.breather &&
      ++this.sends % SLICE_SENDS === 0 &&
      now() - this.sliceStart >= SLICE_TIME
    ) {
      this.breather = new Promise((resolve) =>
        nextTask(() => {
          this.breather = undefined;
          this.sliceStart = now();
          resolve();
        }),
      );
    }
    // One of its own, because an app may keep its pending promises in a set.
    return this.breather?.then() ?? Promise.resolve();
  }
}

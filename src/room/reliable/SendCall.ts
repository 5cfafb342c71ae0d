import { DataPacket, DataStream_Trailer } from '@livekit/protocol';
import type { Failure } from '../delivery/types';
import { type DataDeliveryError, DataDeliveryErrorReason } from './DataDeliveryError';
import type { DataSession } from './DataSession';
import { OutgoingMessage } from './OutgoingMessage';
import { onAbort } from './onAbort';

/** The packets of one stream, or the one packet of a call that opens none. They fail as one. */
export interface Transfer {
  readonly streamId?: string;
  readonly topic?: string;
  readonly destinations: string[];
  /** Whether its receivers wait for a trailer. */
  readonly isChunked: boolean;
  /** Whether more of its packets are to come. */
  isOpen: boolean;
  /** Whether any of it was written. */
  isStarted?: boolean;
  /** Whether it has ended for everyone. Nothing of it is sent again. */
  isBroken?: boolean;
  isReported?: boolean;
  /** The receivers whose copy we have ended with an error. */
  readonly cutOff: Set<string>;
}

/** Takes over the reporting for a call whose outcome the app learns in another way. */
export interface CallObserver {
  written?(): void;
  failed?(error: DataDeliveryError): void;
}

function abortTrailer({ streamId, destinations }: Transfer, isAddressed: boolean): DataPacket {
  const value = new DataStream_Trailer({ streamId, reason: 'part of it could not be delivered' });
  return new DataPacket({
    destinationIdentities: isAddressed ? destinations : [],
    value: { case: 'streamTrailer', value },
  });
}

/** One call of the app that can be aborted, or that makes several packets. */
export class SendCall {
  private readonly transfers = new Map<string | undefined, Transfer>();

  private readonly queued = new Set<OutgoingMessage>();

  /** Its place in the queue, until its first packet takes it. */
  private place?: OutgoingMessage;

  private isRunning = false;

  /** Why nothing more may be sent. */
  private stoppedBy?: Failure;

  /** The first failure, which a running call rejects with. */
  private error?: Error;

  private unwatch?: () => void;

  constructor(
    private readonly session: DataSession,
    private readonly signal?: AbortSignal,
    readonly observer?: CallObserver,
  ) {}

  /** Takes a place at once, so that compressing or reading a file does not reorder calls. */
  run<T>(work: (call: SendCall) => Promise<T>): Promise<T> {
    const { session, signal } = this;
    session.assertConnected();
    this.isRunning = true;
    session.delivery.reserve((this.place = this.newMessage()));
    this.unwatch = onAbort(signal, () =>
      this.stop({ reason: DataDeliveryErrorReason.Aborted, cause: signal!.reason }),
    );
    return session.flusher.track(this.perform(work), !this.observer);
  }

  async send(packet: DataPacket): Promise<void> {
    const message = this.place ?? this.newMessage();
    this.place = undefined;
    message.transfer = this.transferOf(packet);
    message.shallow =
      packet.value.case === 'streamChunk' || !!(this.signal ?? this.observer?.written);
    if (this.stoppedBy) {
      this.discard(message);
      message.plain = packet.toBinary();
      message.destinations = message.transfer.destinations;
      message.reject(this.error ?? message.describe(this.stoppedBy));
      throw message.error;
    }
    await this.session.sender.send(packet, message);
  }

  /** Takes back all that is queued, and keeps what was written from being sent again. */
  cancel(error: Error): void {
    this.error = error;
    this.transfers.forEach((transfer) => {
      transfer.isReported = true;
      this.break(transfer);
    });
    this.stop({ reason: DataDeliveryErrorReason.Aborted, cause: error });
  }

  written(message: OutgoingMessage): void {
    message.transfer!.isStarted = true;
    this.left(message);
    this.observer?.written?.();
  }

  /** Takes a message out of the queue without reporting it. */
  discard(message: OutgoingMessage): void {
    this.session.delivery.withdraw(message);
    this.left(message);
  }

  failed(message: OutgoingMessage, failure: Failure, error: DataDeliveryError): void {
    const { transfer } = message;
    this.left(message);
    if (!transfer) {
      this.place = undefined;
      this.stoppedBy ??= failure;
      return;
    }
    const goesOn = this.goesOnWithout(transfer, failure);
    const isAwaited =
      this.isRunning ||
      !message.released ||
      (!goesOn && [...this.queued].some(({ released }) => !released));
    if (!message.released) message.reject(this.error ?? error);
    if (!transfer.isReported) {
      transfer.isReported = true;
      if (this.observer) this.observer.failed?.(error);
      else if (!isAwaited) this.session.report(error);
    }
    // An observer decides for itself what a doubt means.
    if (!goesOn || (this.isRunning && !this.observer)) this.error ??= error;
    if (!goesOn) {
      this.break(transfer);
      this.stop(failure);
    }
  }

  private async perform<T>(work: (call: SendCall) => Promise<T>): Promise<T> {
    let result: T;
    try {
      result = await work(this);
    } catch (error) {
      // It may be a file that cannot be read, whose receivers must not wait for the rest.
      this.cancel(error as Error);
      throw error;
    } finally {
      this.isRunning = false;
      if (this.place) this.discard(this.place);
      if (!this.queued.size) this.unwatch?.();
    }
    if (this.error) throw this.error;
    return result;
  }

  private left(message: OutgoingMessage): void {
    this.queued.delete(message);
    if (!this.isRunning && !this.queued.size) this.unwatch?.();
  }

  private newMessage(): OutgoingMessage {
    const message = new OutgoingMessage();
    message.call = this;
    this.queued.add(message);
    return message;
  }

  private transferOf({ value: content, destinationIdentities }: DataPacket): Transfer {
    const { streamId } = content.value as { streamId?: string };
    let transfer = this.transfers.get(streamId);
    if (!transfer) {
      const header = content.case === 'streamHeader' ? content.value : undefined;
      const isChunked = !!header && !header.inlineContent;
      transfer = {
        streamId,
        topic: header?.topic,
        destinations: [
          ...(content.case === 'user'
            ? content.value.destinationIdentities
            : destinationIdentities),
        ],
        isChunked,
        isOpen: isChunked,
        cutOff: new Set(),
      };
      this.transfers.set(streamId, transfer);
    }
    if (content.case === 'streamTrailer') transfer.isOpen = false;
    return transfer;
  }

  /**
   * A stream that some receivers may have lost a part of is ended for those, ahead of its own
   * trailer, and goes on for the others. Returns false if it cannot go on for anyone.
   */
  private goesOnWithout(transfer: Transfer, { reason, identities }: Failure): boolean {
    if (reason !== DataDeliveryErrorReason.Unconfirmed) return false;
    if (!transfer.isChunked || identities?.length === 0) return true;
    if (!identities || transfer.isBroken) return false;
    const { cutOff, destinations } = transfer;
    const fresh = identities.filter((identity) => !cutOff.has(identity));
    if (!fresh.length) return true;
    fresh.forEach((identity) => cutOff.add(identity));
    this.session.delivery.interject(abortTrailer(transfer, false).toBinary(), fresh);
    const addressees = destinations.length ? destinations : this.session.expectedIdentities();
    return addressees.some((identity) => !cutOff.has(identity));
  }

  private stop(failure: Failure): void {
    if (this.stoppedBy) return;
    this.stoppedBy = failure;
    this.transfers.forEach((transfer) => transfer.isOpen && this.break(transfer));
    this.queued.forEach((message) => this.session.delivery.withdraw(message, failure));
  }

  private break(transfer: Transfer): void {
    if (transfer.isBroken) return;
    transfer.isBroken = true;
    if (transfer.isChunked && transfer.isStarted) {
      // Later, because we may be inside the delivery rules here.
      void Promise.resolve().then(() => this.session.insist(abortTrailer(transfer, true)));
    }
  }
}

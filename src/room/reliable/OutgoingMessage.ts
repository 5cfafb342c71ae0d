import { DataPacket } from '@livekit/protocol';
import type { Bytes } from '../delivery/protobuf';
import { type Failure, Message } from '../delivery/types';
import { UnexpectedConnectionState } from '../errors';
import { DataDeliveryError, DataDeliveryErrorReason } from './DataDeliveryError';
import type { SendCall, Transfer } from './SendCall';
import { RPC_RESPONSE_TOPIC } from './packets';

/** A message with its caller's promise, and what it takes to describe it in an error. */
export class OutgoingMessage extends Message {
  /** The packet before encryption. */
  plain?: Uint8Array = undefined;

  call?: SendCall = undefined;

  transfer?: Transfer = undefined;

  /** What its promise rejects with. */
  error?: Error = undefined;

  settle?: (error?: Error) => void = undefined;

  override get withdrawn(): boolean {
    return !!this.transfer?.isBroken;
  }

  describe({ reason, cause, identities }: Failure): DataDeliveryError {
    const error = new DataDeliveryError(reason, cause);
    const { transfer } = this;
    error.safeToResend = reason !== DataDeliveryErrorReason.Unconfirmed && !transfer?.isStarted;
    error.streamId = transfer?.streamId;
    error.topic = transfer?.topic;
    error.destinationIdentities = [...this.destinations];
    error.unconfirmedIdentities = identities ?? [];

    const content = this.plain && DataPacket.fromBinary(this.plain).value;
    if (content?.case === 'user') {
      error.payload = content.value.payload.slice() as Bytes;
      error.topic = content.value.topic;
    } else if (content?.case === 'chatMessage') {
      error.chatMessageId = content.value.id;
    } else if (content?.case === 'rpcResponse') {
      error.topic = RPC_RESPONSE_TOPIC;
    } else if (content?.case === 'sipDtmf') {
      error.dtmf = { code: content.value.code, digit: content.value.digit };
    }
    return error;
  }

  reject(error: Error): void {
    // Upstream rejects a send that the connection's end overtakes with this class.
    this.error =
      error instanceof DataDeliveryError && error.reason === DataDeliveryErrorReason.Disconnected
        ? Object.assign(new UnexpectedConnectionState(error.message), { cause: error })
        : error;
    this.settle?.(this.error);
    this.settle = undefined;
  }
}

/** The message for a user packet, which lists its destinations itself. */
export function userMessage(plain: Uint8Array, destinations: readonly string[]): OutgoingMessage {
  const message = new OutgoingMessage();
  message.plain = plain;
  message.destinations = destinations;
  message.selfAddressed = true;
  return message;
}

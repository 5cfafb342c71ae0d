import { DataPacket } from '@livekit/protocol';
import type { Failure } from '../core/Failure';
import type { Bytes } from '../core/wire/protobuf';
import { PublishDataError, UnexpectedConnectionState } from '../errors';
import type { Errors, Subject } from '../session/ports';
import { DataDeliveryError, DataDeliveryErrorReason } from './DataDeliveryError';
import { RPC_RESPONSE_TOPIC } from './codec/topics';

function describe({ reason, cause, identities }: Failure, subject?: Subject): DataDeliveryError {
  const error = new DataDeliveryError(reason, cause);
  if (!subject) return error;
  const { content } = subject;
  error.safeToResend = reason !== DataDeliveryErrorReason.Unconfirmed && !subject.hasLeft;
  error.sentAt = subject.sentAt ?? content?.sentAt;
  error.streamId = content?.streamId;
  error.topic = subject.topic ?? content?.topic;
  error.destinationIdentities = [...(content?.destinations ?? [])];
  error.unconfirmedIdentities = identities ?? [];

  const value = content && DataPacket.fromBinary(content.bytes).value;
  if (value?.case === 'user') {
    error.payload = value.value.payload.slice() as Bytes;
  } else if (value?.case === 'chatMessage') {
    error.chatMessageId = value.value.id;
  } else if (value?.case === 'rpcResponse') {
    error.topic = RPC_RESPONSE_TOPIC;
  } else if (value?.case === 'sipDtmf') {
    error.dtmf = { code: value.value.code, digit: value.value.digit };
  }
  return error;
}

/** Failures that upstream has too keep upstream's class. */
function toRejection(error: Error): Error {
  const { reason, cause } = error as DataDeliveryError;
  if (cause instanceof PublishDataError) return cause;
  if (reason !== DataDeliveryErrorReason.Disconnected) return error;
  return Object.assign(new UnexpectedConnectionState(error.message), { cause: error });
}

export const errors: Errors = {
  describe,
  toRejection,
  tooLarge: (message) => new PublishDataError(message),
};

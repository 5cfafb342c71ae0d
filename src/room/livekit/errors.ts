import { DataPacket } from '@livekit/protocol';
import type { Failure } from '../core/Failure';
import type { Bytes } from '../core/wire/protobuf';
import { PublishDataError, UnexpectedConnectionState } from '../errors';
import type { Errors, Subject } from '../session/ports';
import { DataDeliveryError, DataDeliveryErrorReason } from './DataDeliveryError';
import { RPC_RESPONSE_TOPIC } from './codec/topics';

const { Disconnected, Expired, NotPermitted } = DataDeliveryErrorReason;

/** These fail a whole queue at once. Their stack would show our teardown or timer, not the send. */
const FAILS_QUEUE = [Disconnected, Expired, NotPermitted];

/** Capturing a stack is most of an error's cost, and a queue can hold tens of thousands of messages. */
function withoutStack<T>(create: () => T): T {
  const limit: unknown = Reflect.get(Error, 'stackTraceLimit');
  // Not every engine has the limit. Where `Error` is frozen, `Reflect.set` does not throw.
  if (!limit || !Reflect.set(Error, 'stackTraceLimit', 0)) return create();
  try {
    return create();
  } finally {
    Reflect.set(Error, 'stackTraceLimit', limit);
  }
}

function describe({ reason, cause, identities }: Failure, subject?: Subject): DataDeliveryError {
  const create = (): DataDeliveryError => new DataDeliveryError(reason, cause);
  const error = subject && FAILS_QUEUE.includes(reason) ? withoutStack(create) : create();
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
  if (reason !== Disconnected) return error;
  const rejection = withoutStack(() => new UnexpectedConnectionState(error.message));
  return Object.assign(rejection, { cause: error });
}

export const errors: Errors = {
  describe,
  toRejection,
  tooLarge: (message) => new PublishDataError(message),
};

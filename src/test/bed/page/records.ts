// What a page remembers. Everything here is plain data, so that it can cross to the test.

export interface Received {
  /** The number in the payload's first four bytes, if it has as many. */
  n?: number;
  size: number;
  /** The identity of the `participant` argument. */
  participant?: string;
  /** The trailing identity argument. */
  identity?: string;
  kind?: number;
  topic?: string;
  at: number;
}

export interface Failure {
  name: string;
  message: string;
  code?: number;
  reasonName?: string;
  safeToResend?: boolean;
  /** The number in the payload that the error carries. */
  n?: number;
  topic?: string;
  streamId?: string;
  chatMessageId?: string;
  dtmf?: { code: number; digit: string };
  destinationIdentities?: string[];
  unconfirmedIdentities?: string[];
  cause?: Failure;
}

export interface Sent {
  n: number;
  /** Empty for a broadcast. */
  to: string[];
  state: 'pending' | 'resolved' | 'rejected';
  error?: Failure;
}

export interface RoomEventRecord {
  name: string;
  /** The participant that the event is about. */
  identity?: string;
  error?: Failure;
  count?: number;
  /** How many messages had been received by then. */
  received: number;
  at: number;
}

export function numbered(n: number, size = 16) {
  const payload = new Uint8Array(size);
  new DataView(payload.buffer).setUint32(0, n);
  return payload;
}

export function numberIn(payload?: Uint8Array) {
  if (!payload || payload.length < 4) return undefined;
  return new DataView(payload.buffer, payload.byteOffset).getUint32(0);
}

export function describeFailure(thrown: unknown): Failure {
  const error = Object(thrown) as Failure & { payload?: Uint8Array };
  return {
    name: error.name,
    message: error.message ?? String(thrown),
    code: error.code,
    reasonName: error.reasonName,
    safeToResend: error.safeToResend,
    n: numberIn(error.payload),
    topic: error.topic,
    streamId: error.streamId,
    chatMessageId: error.chatMessageId,
    dtmf: error.dtmf,
    destinationIdentities: error.destinationIdentities,
    unconfirmedIdentities: error.unconfirmedIdentities,
    cause: error.cause ? describeFailure(error.cause) : undefined,
  };
}

import type { Bytes } from '../delivery/protobuf';

export interface SendOptions {
  destinationIdentities?: string[];
  topic?: string;
  signal?: AbortSignal;
}

const typeOf = (value: unknown): string => Object.prototype.toString.call(value).slice(8, -1);

/** The bytes of a payload, which may share the caller's memory. */
export function toBytes(data: unknown): Bytes {
  if (data instanceof Uint8Array) return data as Bytes;
  const type = typeOf(data);
  if (type === 'DataView') {
    const { buffer, byteOffset, byteLength } = data as DataView<ArrayBuffer>;
    return new Uint8Array(buffer, byteOffset, byteLength);
  }
  // Upstream converts these the same way. It turns anything else into an empty payload.
  if (
    type.endsWith('ArrayBuffer') ||
    ArrayBuffer.isView(data) ||
    (Array.isArray(data) && data.every(Number.isInteger))
  ) {
    return new Uint8Array(data as ArrayBuffer);
  }
  throw new TypeError(`data must be a Uint8Array, got ${type}; encode text with TextEncoder`);
}

export function copyBytes(data: unknown): Bytes {
  return new Uint8Array(toBytes(data));
}

export function checkSendOptions({ destinationIdentities, topic, signal }: SendOptions): void {
  if (
    destinationIdentities != null &&
    !(
      Array.isArray(destinationIdentities) &&
      [...destinationIdentities].every((identity) => typeof identity === 'string')
    )
  ) {
    throw new TypeError('destinationIdentities must be an array of strings');
  }
  if (topic != null && typeof topic !== 'string') {
    throw new TypeError(`topic must be a string, got ${typeOf(topic)}`);
  }
  if (signal != null && typeof signal.addEventListener !== 'function') {
    throw new TypeError(`signal must be an AbortSignal, got ${typeOf(signal)}`);
  }
}

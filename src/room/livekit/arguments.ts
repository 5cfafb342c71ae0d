// Checks of the app's arguments. Any value that upstream would deliver is accepted, and converted
// as upstream's encoder converts it.
import { MAX_MESSAGE_ID_LENGTH } from '../core/limits';
import type { Bytes } from '../core/wire/protobuf';
import type { MessageOptions } from './options';

const typeOf = (value: unknown): string => Object.prototype.toString.call(value).slice(8, -1);

const isList = (value: unknown): value is ArrayLike<unknown> =>
  typeof value === 'object' && !!value && ('length' in value || Symbol.iterator in value);

/** The bytes of a payload, which may share the caller's memory. */
export function toBytes(data: unknown): Bytes {
  if (data instanceof Uint8Array) return data as Bytes;
  const type = typeOf(data);
  if (type === 'DataView') {
    const { buffer, byteOffset, byteLength } = data as DataView<ArrayBuffer>;
    return new Uint8Array(buffer, byteOffset, byteLength);
  }
  if (!data) return new Uint8Array();
  if (type.endsWith('ArrayBuffer') || isList(data)) return new Uint8Array(data as ArrayBuffer);
  // Upstream would send an empty payload or zeros in its place.
  throw new TypeError(`data must be a Uint8Array, got ${type}; encode text with TextEncoder`);
}

export function copyBytes(data: unknown): Bytes {
  return new Uint8Array(toBytes(data));
}

/** Copies a list of identities, so that the caller may change its own afterwards. */
export function toIdentities(list: unknown): string[] {
  if (!list) return [];
  // Upstream would address each letter of a string, and everyone for anything else.
  if (!isList(list))
    throw new TypeError(`destinationIdentities must be an array, got ${typeOf(list)}`);
  return Array.from(list, (identity) => {
    if (identity === undefined)
      throw new TypeError('destinationIdentities must not hold undefined');
    return String(identity);
  });
}

export function checkOptions({ signal, messageId, onDelivery }: MessageOptions): void {
  if (signal != null && typeof signal.addEventListener !== 'function') {
    throw new TypeError(`signal must be an AbortSignal, got ${typeOf(signal)}`);
  }
  if (onDelivery != null && typeof onDelivery !== 'function') {
    throw new TypeError(`onDelivery must be a function, got ${typeOf(onDelivery)}`);
  }
  if (messageId === undefined) return;
  const isString = typeof messageId === 'string';
  if (!isString || !messageId || messageId.length > MAX_MESSAGE_ID_LENGTH) {
    const got = isString ? `${messageId.length} characters` : typeOf(messageId);
    throw new TypeError(
      `messageId must be a string of 1 to ${MAX_MESSAGE_ID_LENGTH} characters, got ${got}`,
    );
  }
}

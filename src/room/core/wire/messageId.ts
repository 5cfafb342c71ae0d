import { maskTag } from './frame';
import { FIXED32, Reader, Writer } from './protobuf';
import { PacketField } from './stamp';

/** Where a packet stands in a message that has a `messageId`. Chunks need no stamp. */
export const enum Part {
  Whole,
  /** The header of its first stream. */
  First,
  /** The header of an attachment. */
  Further,
  /** The trailer that completes it. */
  Last,
}

export interface IdStamp {
  readonly id: number;
  readonly part: Part;
}

/** The most that a stamp adds to a frame. */
export const ID_STAMP_SIZE = 13;

/** A number of 53 bits, never 0. It is no secret: peers can test a guess against it. */
export function hashMessageId(messageId: string): number {
  let low = 1;
  let high = 2;
  for (let i = 0; i < messageId.length; i++) {
    const unit = messageId.charCodeAt(i);
    low = maskTag(high, low, unit + 1);
    high = maskTag(low, high, unit + 2);
  }
  return (high >>> 11) * 2 ** 32 + low || 1;
}

/** Goes on with a hash of a message's content (FNV-1a), which tells a reused id from a repeat. */
export function digestOf(bytes: Uint8Array, digest = 0x811c9dc5): number {
  for (let i = 0; i < bytes.length; i++) digest = Math.imul(digest ^ bytes[i], 0x01000193);
  return digest >>> 0;
}

/** The digest is no part of the frame, so that E2EE covers it. */
export function withDigest(body: Uint8Array, digest: number): Uint8Array {
  const field = new Writer().random(PacketField.Digest, digest);
  const bytes = new Uint8Array(body.length + field.length);
  bytes.set(body);
  field.copyTo(bytes, body.length);
  return bytes;
}

export function readDigest(body: Uint8Array): number {
  for (const reader = new Reader(body); reader.more;) {
    const tag = reader.varint();
    if (tag === PacketField.Digest * 8 + FIXED32) return reader.fixed32();
    reader.skip(tag);
  }
  return 0;
}

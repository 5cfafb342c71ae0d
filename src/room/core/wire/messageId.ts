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

/**
 * Hashes a `messageId` to 53 bits, never 0. The hash is no secret: peers can test a guess against
 * it.
 */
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

/**
 * Hashes a message's content (FNV-1a), continuing from `digest`. The result tells a reused id from
 * a true repeat.
 */
export function digestOf(bytes: Uint8Array, digest = 0x811c9dc5): number {
  for (let i = 0; i < bytes.length; i++) digest = Math.imul(digest ^ bytes[i], 0x01000193);
  return digest >>> 0;
}

/** Appends the digest to the packet's body rather than its frame, so that E2EE encrypts it. */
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

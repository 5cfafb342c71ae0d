import { maskTag } from './frame';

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

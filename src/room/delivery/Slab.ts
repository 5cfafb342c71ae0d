import type { Bytes } from './protobuf';

const SLAB_SIZE = 32 * 1024;
/** The largest piece that is cut from a shared buffer. */
export const MAX_SHARE = 1024;

/**
 * Cuts small packets from larger buffers, because a buffer of its own costs a packet more than all
 * the rest of its send. No byte is handed out twice, and packets cut together tend to die together.
 */
export class Slab {
  private buffer = new ArrayBuffer(0);

  /** All of the current buffer. What lies past `used` may be filled before it is taken. */
  bytes: Bytes = new Uint8Array(this.buffer);

  used = 0;

  /** Makes sure of `size` free bytes, at most `MAX_SHARE`. */
  reserve(size: number): void {
    // A buffer that a channel has detached has no length, so it is replaced here too.
    if (this.used + size > this.bytes.length) {
      this.bytes = new Uint8Array((this.buffer = new ArrayBuffer(SLAB_SIZE)));
      this.used = 0;
    }
  }

  /** Hands out `size` of the reserved bytes. */
  take(size: number): Bytes {
    this.used += size;
    return new Uint8Array(this.buffer, this.used - size, size);
  }

  cut(size: number): Bytes {
    if (size > MAX_SHARE) return new Uint8Array(size);
    this.reserve(size);
    return this.take(size);
  }
}

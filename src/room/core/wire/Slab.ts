import type { Bytes } from './protobuf';

const SLAB_SIZE = 32 * 1024;
/** The largest piece that is cut from a shared buffer. */
const MAX_SHARE = 1024;

/**
 * Allocates small packets from shared buffers, because allocating an `ArrayBuffer` costs more than
 * all the rest of a send. No byte is handed out twice, and packets allocated together tend to be
 * freed together.
 */
export class Slab {
  private buffer = new ArrayBuffer(0);

  private used = 0;

  cut(size: number): Bytes {
    if (size > MAX_SHARE) return new Uint8Array(size);
    // A buffer that a channel has detached has no length, so it is replaced here too.
    if (this.used + size > this.buffer.byteLength) {
      this.buffer = new ArrayBuffer(SLAB_SIZE);
      this.used = 0;
    }
    this.used += size;
    return new Uint8Array(this.buffer, this.used - size, size);
  }
}

import { MAX_BUFFERED_BYTES, MIN_SHALLOW_BYTES, SHALLOW_DRAIN_TIME } from '../limits';

/**
 * How full the channel's buffer may be for a stream chunk. Whatever is written next waits behind
 * that buffer, so it is kept as small as the link allows without going idle.
 */
export class ShallowWindow {
  size = MIN_SHALLOW_BYTES;

  private filledAt?: number;

  filled(now: number): void {
    this.filledAt ??= now;
  }

  drained(now: number): void {
    if (this.filledAt === undefined) return;
    const scale = Math.min(4, SHALLOW_DRAIN_TIME / (now - this.filledAt));
    this.size = Math.max(MIN_SHALLOW_BYTES, Math.min(MAX_BUFFERED_BYTES, this.size * scale));
    this.filledAt = undefined;
  }
}

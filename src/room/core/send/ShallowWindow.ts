import { KiB } from '../limits';
import { MAX_BUFFERED_BYTES } from './Channel';

const MIN_SHALLOW_BYTES = 128 * KiB;
/** How long the channel should take to drain a shallow buffer. */
const SHALLOW_DRAIN_TIME = 100;

/**
 * How full the channel's buffer may be for a stream chunk. Whatever is written next waits behind
 * that buffer, so it is kept as small as the uplink allows without going idle.
 */
export class ShallowWindow {
  size = MIN_SHALLOW_BYTES;

  private filledAt?: number;

  filled(now: number): void {
    this.filledAt ??= now;
    // On a slow path, each tick tops the buffer up before it can run low.
    if (now > this.filledAt + 4 * SHALLOW_DRAIN_TIME) this.size = MIN_SHALLOW_BYTES;
  }

  drained(now: number): void {
    if (this.filledAt === undefined) return;
    const scale = Math.min(4, SHALLOW_DRAIN_TIME / (now - this.filledAt));
    this.size = Math.max(MIN_SHALLOW_BYTES, Math.min(MAX_BUFFERED_BYTES, this.size * scale));
    this.filledAt = undefined;
  }
}

import { FLOOD_RATE } from './limits';

const WINDOW = 1000;

/** Tells whether packets are being published faster than `FLOOD_RATE`. */
export class FloodMeter {
  private windowEnd = -Infinity;

  private count = 0;

  private wasFlood = false;

  /** Counts a packet that was published at `at`. */
  isFlood(at: number): boolean {
    if (at >= this.windowEnd) {
      this.wasFlood = this.count > FLOOD_RATE && at < this.windowEnd + WINDOW;
      this.windowEnd = at + WINDOW;
      this.count = 0;
    }
    return ++this.count > FLOOD_RATE || this.wasFlood;
  }
}

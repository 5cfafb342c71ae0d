/** A packet that would wait longer than this for its turn at the bottleneck is dropped. */
const MAX_QUEUE_MS = 200;

/** One direction of a link. Every setting may change at any time; order is always kept. */
export class Path {
  /** Drops everything while true. */
  blocked = false;
  /** Milliseconds added to each packet. */
  delay = 0;
  /** The share of packets dropped, from 0 to 1. The seed decides which. */
  loss = 0;
  /** Bytes a second that the bottleneck passes. */
  rate = Infinity;
  /** Bytes let through so far. */
  bytes = 0;

  private inFlight: { due: number; arrive: () => void }[] = [];
  private busyUntil = 0;
  private paused = false;
  private timer?: NodeJS.Timeout;

  constructor(private seed = 1) {}

  carry(size: number, arrive: () => void) {
    if (this.blocked || (this.loss > 0 && this.random() < this.loss)) return;
    const now = performance.now();
    if (this.busyUntil - now > MAX_QUEUE_MS) return;
    this.busyUntil = Math.max(this.busyUntil, now) + (size * 1000) / this.rate;
    this.bytes += size;
    this.inFlight.push({ due: this.busyUntil + this.delay, arrive });
    if (this.inFlight.length === 1) this.release();
  }

  /** Holds everything back, losing nothing, until {@link resume}. */
  pause() {
    this.paused = true;
  }

  resume() {
    this.paused = false;
    clearTimeout(this.timer);
    this.release();
  }

  /** Drops what is still in flight. */
  clear() {
    clearTimeout(this.timer);
    this.inFlight = [];
  }

  private release() {
    while (!this.paused && this.inFlight.length > 0) {
      const wait = this.inFlight[0].due - performance.now();
      if (wait > 0) {
        this.timer = setTimeout(() => this.release(), wait);
        return;
      }
      this.inFlight.shift()!.arrive();
    }
  }

  private random() {
    this.seed = (Math.imul(this.seed, 1664525) + 1013904223) >>> 0;
    return this.seed / 2 ** 32;
  }
}

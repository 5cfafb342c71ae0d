import type { Clock } from './Clock';

const IN_FLIGHT_BYTES = 100_000;
const LOW_WATER_MARK = 64 * 1024;

/** One direction of an SCTP association: ordered and lossless for as long as it lives. */
export class Pipe<T extends { size: number }> {
  onDrained = () => {};

  private packets: T[] = [];

  private bytes = 0;

  private stalledUntil = 0;

  private isFlying = false;

  constructor(
    private readonly clock: Clock,
    private readonly latency: number,
    private readonly arrive: (packet: T) => void,
  ) {}

  /** As in a browser, what is in flight no longer counts, whether or not it will ever arrive. */
  get bufferedAmount() {
    return Math.max(0, this.bytes - IN_FLIGHT_BYTES);
  }

  get isEmpty() {
    return !this.packets.length;
  }

  push(packet: T) {
    this.packets.push(packet);
    this.bytes += packet.size;
    this.fly();
  }

  stall(duration: number) {
    this.stalledUntil = Math.max(this.stalledUntil, this.clock.now + duration);
  }

  /** Loses what it holds, and returns it. */
  clear() {
    const lost = this.packets;
    this.packets = [];
    this.bytes = 0;
    return lost;
  }

  private fly() {
    if (this.isFlying || this.isEmpty) return;
    this.isFlying = true;
    this.clock.after(Math.max(this.latency, this.stalledUntil - this.clock.now), () => {
      const wasHigh = this.bufferedAmount > LOW_WATER_MARK;
      const canCarry = this.clock.now >= this.stalledUntil;
      for (let flown = 0; canCarry && !this.isEmpty && flown < IN_FLIGHT_BYTES;) {
        const packet = this.packets.shift()!;
        this.bytes -= packet.size;
        flown += packet.size;
        this.arrive(packet);
      }
      this.isFlying = false;
      if (wasHigh && this.bufferedAmount <= LOW_WATER_MARK) this.onDrained();
      this.fly();
    });
  }
}

import type { Clock } from './Clock';

const IN_FLIGHT_BYTES = 100_000;
const LOW_WATER_MARK = 64 * 1024;

interface Piece {
  size: number;
  sentAt: number;
  due: number;
  arrive(): void;
}

/** One direction of an SCTP association: ordered and lossless for as long as it lives. */
export class Pipe<T extends { size: number }> {
  onDrained = () => {};

  /** Something that was sent at this time has been held up until now. */
  onLate = (_sentAt: number) => {};

  /** As in a browser, what is in flight no longer counts, whether or not it will ever arrive. */
  bufferedAmount = 0;

  /** All bytes that were put in flight. */
  transmitted = 0;

  /** Bytes a millisecond. */
  rate = Infinity;

  private waiting: Piece[] = [];

  private flying: Piece[] = [];

  private flyingBytes = 0;

  private stalledUntil = 0;

  private isScheduled = false;

  private isLaunching = false;

  constructor(
    private readonly clock: Clock,
    private readonly latency: number,
    private readonly arrive: (packet: T) => void,
  ) {}

  push(packet: T) {
    this.append(packet.size, () => this.arrive(packet));
  }

  /** Calls back when all that it holds has arrived. */
  afterAll(arrive: () => void) {
    this.append(0, arrive);
  }

  /** Calls back when all that is in flight has arrived, as a packet on another stream would. */
  afterTransmitted(arrive: () => void) {
    this.fly({ size: 0, sentAt: this.clock.now(), due: 0, arrive });
  }

  stall(duration: number) {
    this.stalledUntil = Math.max(this.stalledUntil, this.clock.now() + duration);
  }

  /** Loses what it holds. */
  clear() {
    this.notice(this.flying[0]);
    this.waiting = [];
    this.flying = [];
    this.bufferedAmount = this.flyingBytes = 0;
  }

  private append(size: number, arrive: () => void) {
    this.waiting.push({ size, sentAt: this.clock.now(), due: 0, arrive });
    this.bufferedAmount += size;
    if (this.isLaunching) return;
    this.isLaunching = true;
    this.clock.nextTask(() => {
      this.isLaunching = false;
      this.launch();
    });
  }

  private notice(piece: Piece | undefined) {
    if (piece && this.clock.now() > piece.sentAt + this.latency + 2) this.onLate(piece.sentAt);
  }

  private launch() {
    const wasHigh = this.bufferedAmount > LOW_WATER_MARK;
    while (this.waiting.length && this.flyingBytes < IN_FLIGHT_BYTES) {
      const piece = this.waiting.shift()!;
      this.bufferedAmount -= piece.size;
      this.fly(piece);
    }
    if (wasHigh && this.bufferedAmount <= LOW_WATER_MARK) this.onDrained();
  }

  private fly(piece: Piece) {
    const earliest = Math.max(this.clock.now() + this.latency, this.flying.at(-1)?.due ?? 0);
    piece.due = earliest + piece.size / this.rate;
    this.flying.push(piece);
    this.flyingBytes += piece.size;
    this.transmitted += piece.size;
    this.schedule();
  }

  private schedule() {
    const { clock } = this;
    if (this.isScheduled || !this.flying.length) return;
    this.isScheduled = true;
    clock.after(Math.ceil(Math.max(this.flying[0].due, this.stalledUntil) - clock.now()), () => {
      while (this.flying[0]?.due <= clock.now() && this.stalledUntil <= clock.now()) {
        const piece = this.flying.shift()!;
        this.flyingBytes -= piece.size;
        this.notice(piece);
        piece.arrive();
      }
      this.isScheduled = false;
      this.launch();
      this.schedule();
    });
  }
}

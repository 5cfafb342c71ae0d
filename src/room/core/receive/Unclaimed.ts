import { HANDLER_WAIT, MAX_UNCLAIMED_BYTES, PACKET_OVERHEAD } from '../limits';

export interface WaitingStream<T> {
  readonly id: string;
  readonly identity: string;
  /** Names the handler that it waits for. */
  readonly handler: string;
  readonly deadline: number;
  readonly items: T[];
  bytes: number;
}

/** Streams that arrived before the app registered a handler for them, in their order. */
export class Unclaimed<T> {
  private readonly streams = new Set<WaitingStream<T>>();

  private readonly byId = new Map<string, WaitingStream<T>>();

  private bytes = 0;

  /** `onOverflow` hears of each stream that is dropped for want of room. */
  constructor(private readonly onOverflow: (stream: WaitingStream<T>) => void) {}

  /** When the oldest stream has waited long enough. */
  get deadline(): number | undefined {
    const [oldest] = this.streams;
    return oldest?.deadline;
  }

  open(id: string, identity: string, handler: string, now: number): void {
    const stream = { id, identity, handler, deadline: now + HANDLER_WAIT, items: [], bytes: 0 };
    this.streams.add(stream);
    this.byId.set(id, stream);
  }

  has(id: string): boolean {
    return this.byId.has(id);
  }

  idsFrom(identity: string): string[] {
    return [...this.streams].filter((stream) => stream.identity === identity).map(({ id }) => id);
  }

  /** Adds to a waiting stream. Past the bound the largest goes, so a file cannot cost a greeting. */
  add(id: string, item: T, size: number): void {
    const stream = this.byId.get(id);
    if (!stream) return;
    stream.items.push(item);
    stream.bytes += size + PACKET_OVERHEAD;
    this.bytes += size + PACKET_OVERHEAD;
    while (this.bytes > MAX_UNCLAIMED_BYTES) {
      let largest = stream;
      this.streams.forEach((each) => {
        if (each.bytes > largest.bytes || !this.streams.has(largest)) largest = each;
      });
      this.remove(largest);
      this.onOverflow(largest);
    }
  }

  /** Takes out the streams that waited for this handler. */
  claim(handler: string): WaitingStream<T>[] {
    const claimed = [...this.streams].filter((stream) => stream.handler === handler);
    claimed.forEach((stream) => this.remove(stream));
    return claimed;
  }

  expire(now: number): void {
    for (const stream of this.streams) {
      if (stream.deadline > now) break;
      this.remove(stream);
    }
  }

  private remove(stream: WaitingStream<T>): void {
    this.streams.delete(stream);
    if (this.byId.get(stream.id) === stream) this.byId.delete(stream.id);
    this.bytes -= stream.bytes;
  }
}

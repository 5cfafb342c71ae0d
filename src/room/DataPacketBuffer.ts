import { Fifo } from './core/Fifo';
import { MAX_RETAINED_BYTES, PACKET_OVERHEAD } from './core/limits';

export interface BufferedPacket {
  /**
   * A private copy of the packet. It is never passed to a channel, which might keep or detach it.
   */
  readonly bytes?: Uint8Array;
}

/** Written packets by their consecutive numbers, counted from 1. Every operation is O(1). */
export class DataPacketBuffer<T extends BufferedPacket> {
  /** The number of the oldest packet, or of the next one if empty. */
  first = 1;

  /** The memory in use, with each packet's overhead. */
  bytes = 0;

  private readonly packets = new Fifo<T>();

  constructor(private readonly maxBytes = MAX_RETAINED_BYTES) {}

  get length(): number {
    return this.packets.length;
  }

  hasRoomFor(size: number): boolean {
    return this.bytes + size + PACKET_OVERHEAD <= this.maxBytes;
  }

  get(n: number): T | undefined {
    return n < this.first ? undefined : this.packets.at(n - this.first);
  }

  push(packet: T): void {
    this.packets.push(packet);
    this.bytes += packet.bytes!.length + PACKET_OVERHEAD;
  }

  shift(): void {
    const packet = this.packets.shift();
    if (packet) {
      this.first += 1;
      this.bytes -= packet.bytes!.length + PACKET_OVERHEAD;
    }
  }
}

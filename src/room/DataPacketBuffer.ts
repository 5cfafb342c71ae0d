import { Fifo } from './delivery/Fifo';
import { MAX_RETAINED_BYTES, PACKET_OVERHEAD } from './delivery/limits';

export interface BufferedPacket {
  /** Our own copy. It is never handed to a channel, which might keep or empty it. */
  readonly body: Uint8Array;
}

/** Stands for several packets, and makes each one when it is first needed. */
export interface PacketSource<T> {
  packet(n: number): T;
}

/** Written packets by their consecutive numbers, counted from 1. Every operation is O(1). */
export class DataPacketBuffer<T extends BufferedPacket> {
  /** The number of the oldest packet, or of the next one if empty. */
  first = 1;

  /** The memory in use, with each packet's overhead. */
  bytes = 0;

  private readonly packets = new Fifo<T | PacketSource<T>>();

  constructor(private readonly maxBytes = MAX_RETAINED_BYTES) {}

  get length(): number {
    return this.packets.length;
  }

  hasRoomFor(size: number): boolean {
    return this.bytes + size + PACKET_OVERHEAD <= this.maxBytes;
  }

  get(n: number): T | undefined {
    const index = n - this.first;
    const entry = index < 0 ? undefined : this.packets.at(index);
    if (!entry || 'body' in entry) return entry;
    const packet = entry.packet(n);
    this.packets.set(index, packet);
    return packet;
  }

  /** `size` is that of the packet's body. */
  push(entry: T | PacketSource<T>, size: number): void {
    this.packets.push(entry);
    this.bytes += size + PACKET_OVERHEAD;
  }

  shift(): void {
    const packet = this.get(this.first);
    if (packet) {
      this.packets.shift();
      this.first += 1;
      this.bytes -= packet.body.length + PACKET_OVERHEAD;
    }
  }
}

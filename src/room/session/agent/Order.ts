import { Fifo } from '../../core/Fifo';
import { MAX_HELD_BYTES_PER_SENDER, PACKET_OVERHEAD } from '../../core/limits';
import type { Incoming } from '../ports';

/** A position in the order of delivery. */
export interface Slot<P> {
  packet?: P;
  /** While it is kept for a stream's header: the size of that stream. */
  keptFor?: number;
}

/** Delivers packets in order. Nothing passes a slot that is kept, unless too much waits behind it. */
export class Order<P extends Pick<Incoming, 'size'>> {
  private readonly slots = new Fifo<Slot<P>>();

  private bytes = 0;

  constructor(private readonly deliver: (packet: P) => void) {}

  get isBlocked(): boolean {
    return this.slots.length > 0;
  }

  put(packet: P): void {
    if (!this.isBlocked) return this.deliver(packet);
    this.slots.push({ packet });
    this.bytes += packet.size + PACKET_OVERHEAD;
    if (this.bytes > MAX_HELD_BYTES_PER_SENDER) this.fill(this.slots.at(0)!);
  }

  keep(size: number): Slot<P> {
    const slot = { keptFor: size };
    this.slots.push(slot);
    return slot;
  }

  /** Without a packet, the slot is given up. If it is no longer kept, the packet goes last. */
  fill(slot: Slot<P> | undefined, packet?: P): void {
    const { slots } = this;
    if (slot?.keptFor === undefined) return packet && this.put(packet);
    Object.assign(slot, { packet, keptFor: undefined });
    if (packet) this.bytes += packet.size + PACKET_OVERHEAD;
    while (slots.length && slots.at(0)!.keptFor === undefined) {
      const next = slots.shift()!.packet;
      if (!next) continue;
      this.bytes -= next.size + PACKET_OVERHEAD;
      this.deliver(next);
    }
  }
}

import { Fifo } from '../../core/Fifo';
import { MAX_HELD_BYTES_PER_SENDER, PACKET_OVERHEAD } from '../../core/limits';
import type { Incoming } from '../ports';

/** A position in the order of delivery. */
export interface Slot<P> {
  packet?: P;
  /** While the slot is reserved for a stream's header: the size of that stream. */
  keptFor?: number;
}

/** Delivers packets in order. A reserved slot blocks those behind it, until too many bytes wait. */
export class Order<P extends Pick<Incoming, 'size'>> {
  private readonly slots = new Fifo<Slot<P>>();

  private bytes = 0;

  constructor(private readonly deliver: (packet: P) => void) {}

  get isBlocked(): boolean {
    return this.slots.length > 0;
  }

  put(packet: P): void {
    if (this.isBlocked) this.add({ packet });
    else this.deliver(packet);
  }

  keep(size: number): Slot<P> {
    return this.add({ keptFor: size });
  }

  /**
   * Fills a reserved slot, or frees it if there is no packet. If the reservation has lapsed, the
   * packet goes to the end.
   */
  fill(slot: Slot<P> | undefined, packet?: P): void {
    if (slot?.keptFor === undefined) return packet && this.put(packet);
    Object.assign(slot, { packet, keptFor: undefined });
    this.bytes += packet?.size ?? 0;
    this.release();
  }

  private add(slot: Slot<P>): Slot<P> {
    this.slots.push(slot);
    this.bytes += (slot.packet?.size ?? 0) + PACKET_OVERHEAD;
    this.release();
    return slot;
  }

  private release(): void {
    for (let slot; (slot = this.slots.at(0));) {
      if (slot.keptFor !== undefined && this.bytes <= MAX_HELD_BYTES_PER_SENDER) return;
      this.slots.shift();
      slot.keptFor = undefined;
      this.bytes -= (slot.packet?.size ?? 0) + PACKET_OVERHEAD;
      if (slot.packet) this.deliver(slot.packet);
    }
  }
}

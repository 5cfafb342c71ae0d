import { type BufferedPacket, DataPacketBuffer } from '../../DataPacketBuffer';
import type { Context } from '../Context';
import type { Message } from '../Message';
import { EXPIRY_SLACK, MAX_BYTES_IN_FLIGHT } from '../limits';
import type { Audience, Peer } from '../peers/Peer';
import type { Frame } from '../wire/frame';
import type { Channel } from './Channel';

export interface Written extends BufferedPacket {
  /** Unset for a Mark. */
  readonly message?: Message;
  readonly frame: Frame;
  /** Whether `frame` went out with it. If not, forks took it as a stock packet. */
  readonly framed: boolean;
  readonly selfAddressed: boolean;
  readonly isEncrypted: boolean;
  readonly audience: Audience;
  readonly writtenAt: number;
  readonly expiresAt: number;
  /** All bytes written to the channel before it. */
  readonly offset: number;
}

/** Keeps written packets until the server has them and, for repair, until they expire. */
export class History {
  private readonly packets = new DataPacketBuffer<Written>();

  private acceptedUpTo = 0;

  private expiredUpTo = 0;

  private lastExpiredBroadcast?: Frame;

  private readonly lastExpiredDirected = new WeakMap<Peer, Frame>();

  constructor(
    private readonly context: Context,
    private readonly channel: Pick<Channel, 'drained'>,
  ) {}

  /** The server has everything up to here, or its loss has been dealt with. */
  get accepted(): number {
    return this.acceptedUpTo;
  }

  /** Nothing up to here may be repaired. */
  get expired(): number {
    return this.expiredUpTo;
  }

  get size(): { retained: number; retainedBytes: number } {
    return { retained: this.packets.length, retainedBytes: this.packets.bytes };
  }

  get(n: number): Written | undefined {
    return this.packets.get(n);
  }

  add(packet: Written): void {
    this.packets.push(packet);
    this.context.alarm(packet.expiresAt + EXPIRY_SLACK);
  }

  accept(n: number): void {
    if (n <= this.acceptedUpTo) return;
    this.acceptedUpTo = n;
    this.context.alarm();
  }

  /** The server's own word, which overrides a presumption as far back as packets are kept. */
  acceptExactly(n: number): void {
    this.acceptedUpTo = Math.max(n, this.packets.first - 1);
  }

  /** The last message for `peer` that can no longer be repaired. */
  lastExpiredFor(peer: Peer): Frame | undefined {
    const broadcast = this.lastExpiredBroadcast;
    const directed = this.lastExpiredDirected.get(peer);
    return (directed?.n ?? 0) > (broadcast?.n ?? 0) ? directed : broadcast;
  }

  /** The retained messages above `n`. */
  after(n: number): Written[] {
    const list: Written[] = [];
    let packet: Written | undefined;
    for (let next = Math.max(n + 1, this.packets.first); (packet = this.get(next)); next++) {
      if (packet.message) list.push(packet);
    }
    return list;
  }

  /** Evicts the oldest packets until `size` more bytes fit, but none that may still be in flight. */
  makeRoom(size: number): boolean {
    const { packets } = this;
    while (!packets.hasRoomFor(size)) {
      const oldest = packets.get(packets.first)!;
      if (packets.first > this.acceptedUpTo) {
        if (oldest.offset + oldest.bytes.length + MAX_BYTES_IN_FLIGHT > this.channel.drained)
          return false;
        this.acceptedUpTo = packets.first;
      }
      if (packets.first > this.expiredUpTo) this.expire(oldest);
      packets.shift();
    }
    return true;
  }

  /** With `isFinal`, nothing is kept for repair. */
  prune(isFinal = false): void {
    const { packets, context } = this;
    for (let packet; (packet = packets.get(this.expiredUpTo + 1)); this.expire(packet)) {
      if (packet.framed && !isFinal && context.now() < packet.expiresAt) {
        context.alarm(packet.expiresAt + EXPIRY_SLACK);
        break;
      }
    }
    while (packets.first <= Math.min(this.expiredUpTo, this.acceptedUpTo)) packets.shift();
  }

  private expire({ frame, framed, audience }: Written): void {
    this.expiredUpTo = frame.n;
    if (!framed) return;
    if (!audience.length) this.lastExpiredBroadcast = frame;
    for (const peer of audience) this.lastExpiredDirected.set(peer, frame);
  }
}

import { type BufferedPacket, DataPacketBuffer } from '../DataPacketBuffer';
import type { Audience } from './Numbering';
import type { Peer } from './Peer';
import type { Frame } from './frame';
import { MAX_BYTES_IN_FLIGHT } from './limits';
import type { Context, Message } from './types';

export interface Written<M> extends BufferedPacket {
  /** Unset for a Mark. */
  readonly message?: M;
  readonly frame: Frame;
  /** Whether `frame` went out with it. If not, forks took it as a stock packet. */
  readonly framed: boolean;
  /** Without a wire sequence the server would not drop a second copy, so it is never replayed. */
  readonly sequenced: boolean;
  readonly audience: Audience;
  readonly createdAt: number;
  /** All bytes written to the channel up to and including it, or the burst that it is part of. */
  readonly offset: number;
}

/** Expiry may run this late, so that steady traffic does not cost a timer per packet. */
const EXPIRY_SLACK = 500;

/** Keeps written packets until the server has them and, for repair, until they expire. */
export class History<M extends Message> {
  readonly packets = new DataPacketBuffer<Written<M>>();

  /** The server has everything up to here, or its loss has been dealt with. */
  accepted = 0;

  /** Nothing up to here may be repaired. */
  expired = 0;

  private lastExpiredBroadcast?: Frame;

  constructor(private readonly context: Context<M>) {}

  add(packet: Written<M>): void {
    this.packets.push(packet, packet.body.length);
    this.context.alarm(packet.createdAt + this.context.config.maxAge + EXPIRY_SLACK);
  }

  /** The last message for `peer` that can no longer be repaired. */
  lastExpiredFor({ lastExpired }: Peer): Frame | undefined {
    const broadcast = this.lastExpiredBroadcast;
    return (lastExpired?.n ?? 0) > (broadcast?.n ?? 0) ? lastExpired : broadcast;
  }

  /** The messages after `accepted`, which the server may lack. */
  unaccepted(): Written<M>[] {
    const list: Written<M>[] = [];
    let packet: Written<M> | undefined;
    for (let n = this.accepted + 1; (packet = this.packets.get(n)); n++) {
      if (packet.message) list.push(packet);
    }
    return list;
  }

  /**
   * Evicts the oldest packets until `size` more bytes fit. Fails rather than evict one that may still
   * be in flight: `drained` is how many of the bytes written have left the channel's buffer.
   */
  makeRoom(size: number, drained: number): boolean {
    const { packets } = this;
    while (!packets.hasRoomFor(size)) {
      const oldest = packets.get(packets.first)!;
      if (packets.first > this.accepted) {
        if (oldest.offset + MAX_BYTES_IN_FLIGHT > drained) return false;
        this.accepted = packets.first;
      }
      if (packets.first > this.expired) this.expire(oldest);
      packets.shift();
    }
    return true;
  }

  prune(): void {
    const { packets, context } = this;
    let packet: Written<M> | undefined;
    while ((packet = packets.get(this.expired + 1))) {
      const deadline = packet.createdAt + context.config.maxAge;
      if (context.speaks && context.now() < deadline) {
        context.alarm(deadline + EXPIRY_SLACK);
        break;
      }
      this.expire(packet);
    }
    while (packets.first <= Math.min(this.expired, this.accepted)) packets.shift();
  }

  private expire({ frame, audience }: Written<M>): void {
    this.expired = frame.n;
    if (!audience.length) this.lastExpiredBroadcast = frame;
    for (const peer of audience) peer.lastExpired = frame;
  }
}

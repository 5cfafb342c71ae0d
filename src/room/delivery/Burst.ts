import type { PacketSource } from '../DataPacketBuffer';
import type { Written } from './History';
import type { Slab } from './Slab';
import { Kind, putRunStamp } from './frame';
import type { Bytes } from './protobuf';
import { type Host, type Message, MessageState } from './types';
import { type Label, putUserPacket } from './userPacket';

/** More than the lengths, the sequence and the frame can add to a payload and its label. */
export const BURST_OVERHEAD = 64;

export interface Slabs {
  /** For what the channel gets, which it may keep or empty. */
  readonly wire: Slab;
  /** For the bodies of bursts, back to back. */
  readonly kept: Slab;
}

/**
 * Small user packets that closely follow a leader to the same addressees. They are written on the
 * leader's terms and kept as bare bytes, until a replay, a repair or a report needs their messages.
 */
export class Burst<M extends Message> implements PacketSource<Written<M>> {
  /** All bytes written to the channel up to its last packet. */
  offset = 0;

  /** The id of its last message. */
  lastId: number;

  readonly destinations: readonly string[];

  private bodies?: Uint8Array = undefined;

  /** Where each body begins, and where the last one ends. */
  private readonly bounds: number[] = [];

  constructor(
    private readonly host: Pick<Host<M, never>, 'messageOf'>,
    private readonly slabs: Slabs,
    readonly leader: Written<M>,
  ) {
    this.lastId = leader.message!.id;
    this.destinations = leader.message!.destinations;
  }

  /** The size of the body last encoded. */
  get lastSize(): number {
    const { bounds } = this;
    return bounds[bounds.length - 1] - bounds[bounds.length - 2];
  }

  /** Returns false if the slab that holds its bodies cannot take `maxSize` more bytes. */
  reserve(maxSize: number): boolean {
    const { wire, kept } = this.slabs;
    wire.reserve(maxSize);
    kept.reserve(maxSize);
    if (!this.bodies) {
      this.bodies = kept.bytes;
      this.bounds.push(kept.used);
    }
    return this.bodies === kept.bytes;
  }

  /** Keeps the body of packet `n`, and returns it stamped. If that is not written, the burst must end. */
  encode(payload: Uint8Array, label: Label, n: number, sequence: number): Bytes {
    const { wire, kept } = this.slabs;
    const { frame, framed, sequenced } = this.leader;
    const { bytes, used } = wire;
    const bodyEnd = putUserPacket(bytes, used, payload, label);
    const stream = framed ? frame.stream : 0;
    const run = frame.run! + n - frame.n;
    const end = putRunStamp(bytes, bodyEnd, sequenced ? sequence : 0, stream, n, run);
    const packet = wire.take(end - used);
    // The stamp comes along, and the next body overwrites it.
    kept.bytes.set(packet, kept.used);
    this.bounds.push((kept.used += bodyEnd - used));
    return packet;
  }

  packet(n: number): Written<M> {
    const { bounds, offset } = this;
    const { frame, framed, sequenced, audience, createdAt } = this.leader;
    const position = n - frame.n;
    const body = this.bodies!.subarray(bounds[position - 1], bounds[position]);
    const message = this.host.messageOf(body, this.destinations);
    message.state = MessageState.Written;
    message.released = true;
    message.id = this.leader.message!.id + position;
    return {
      message,
      body,
      frame: { kind: Kind.Data, stream: frame.stream, n, skip: 0, run: frame.run! + position },
      framed,
      sequenced,
      audience,
      createdAt,
      offset,
    };
  }
}

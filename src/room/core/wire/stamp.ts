// The fields of a DataPacket that are known only when it is written.
import { Slab } from './Slab';
import { type Frame, writeFrame } from './frame';
import { type Bytes, DELIMITED, Writer, varintSize } from './protobuf';

export const enum PacketField {
  Kind = 1,
  User = 2,
  Identity = 4,
  Destination = 5,
  RpcRequest = 10,
  RpcAck = 11,
  RpcResponse = 12,
  Trailer = 15,
  Sequence = 16,
  Sid = 17,
  Frame = 50001,
  Digest,
}

/** The most that a frame adds to a message, apart from an id or a deadline. */
export const MAX_ENVELOPE = 32;

/** A DataPacket holding a stream trailer with no id, which servers and other SDKs pass over. */
export const CARRIER: Uint8Array = /* @__PURE__ */ Uint8Array.of(
  PacketField.Trailer * 8 + DELIMITED,
  0,
);

const inner = /* @__PURE__ */ new Writer();
const outer = /* @__PURE__ */ new Writer();
const slab = /* @__PURE__ */ new Slab();

/** A DataPacket that holds `content` and nothing else. */
export function wrap(field: PacketField, content: Writer): Bytes {
  const head = new Writer().tag(field, DELIMITED).varint(content.length);
  const packet = new Uint8Array(head.length + content.length);
  content.copyTo(packet, head.copyTo(packet, 0));
  return packet;
}

/** The bytes that `frame` adds to a packet. */
export function frameSize(frame: Frame): number {
  const { length } = writeFrame(inner.reset(), frame);
  return varintSize(PacketField.Frame * 8) + varintSize(length) + length;
}

/** The bytes that a list of identities adds to a packet. */
export function listSize(identities: readonly string[]): number {
  outer.reset();
  for (const identity of identities) outer.string(PacketField.Destination, identity);
  return outer.length;
}

/** Appends the write-time fields. The result is always fresh memory. */
export function stamp(
  body: Uint8Array,
  destinations: readonly string[],
  sequence: number,
  frame: Frame | undefined,
): Bytes {
  listSize(destinations);
  outer.uint(PacketField.Sequence, sequence);
  inner.reset();
  if (frame) outer.tag(PacketField.Frame, DELIMITED).varint(writeFrame(inner, frame).length);
  const packet = slab.cut(body.length + outer.length + inner.length);
  packet.set(body);
  inner.copyTo(packet, outer.copyTo(packet, body.length));
  return packet;
}

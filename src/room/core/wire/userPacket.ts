// A hand-written encoder for user packets, because the reflective codec costs more than the rest of
// a send.
import { Slab } from './Slab';
import { DELIMITED, Writer, putVarint, varintSize } from './protobuf';
import { PacketField } from './stamp';

export const enum UserField {
  Sid = 1,
  Payload = 2,
  Topic = 4,
  Identity = 5,
  Destination = 6,
}

export interface UserFields {
  readonly payload: Uint8Array;
  readonly topic?: string;
  readonly participantIdentity: string;
}

const rest = /* @__PURE__ */ new Writer();
const slab = /* @__PURE__ */ new Slab();

/** Writes a reliable DataPacket with a UserPacket in it, byte for byte as upstream does. */
export function writeUserPacket(user: UserFields, destinations: readonly string[]): Uint8Array {
  const { payload, topic, participantIdentity } = user;
  rest.reset();
  if (topic != null) rest.string(UserField.Topic, topic);
  if (participantIdentity) rest.string(UserField.Identity, participantIdentity);
  for (const identity of destinations) rest.string(UserField.Destination, identity);

  const { length } = payload;
  const size = (length && 1 + varintSize(length) + length) + rest.length;
  const packet = slab.cut(1 + varintSize(size) + size);
  packet[0] = PacketField.User * 8 + DELIMITED;
  let at = putVarint(packet, 1, size);
  if (length) {
    packet[at] = UserField.Payload * 8 + DELIMITED;
    at = putVarint(packet, at + 1, length);
    packet.set(payload, at);
  }
  rest.copyTo(packet, at + length);
  return packet;
}

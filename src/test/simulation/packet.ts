import { FRAME_FIELD, type Frame, readFrame } from '../../room/delivery/frame';
import { Reader, putFixed32 } from '../../room/delivery/protobuf';
import { USER_TAG, User } from '../../room/delivery/userPacket';

/** A DataPacket as the server and its receivers see it. */
export interface Packet {
  size: number;
  /** The id of the message that it carries. Unset for a control packet. */
  id?: number;
  destinations: string[];
  sequence: number;
  frame?: Frame;
  identity: string;
  sid: string;
}

export function payloadOf(id: number, size: number) {
  const payload = new Uint8Array(4 + size);
  putFixed32(payload, 0, id);
  return payload;
}

export function parse(bytes: Uint8Array): Packet {
  const packet: Packet = {
    size: bytes.length,
    destinations: [],
    sequence: 0,
    identity: '',
    sid: '',
  };
  const innerDestinations: string[] = [];
  const parseUser = (reader: Reader) => {
    while (reader.more) {
      const field = Math.floor(reader.varint() / 8);
      if (field === User.Payload) packet.id = reader.nested().fixed32();
      else innerDestinations.push(reader.string());
    }
  };
  for (const reader = new Reader(bytes); reader.more;) {
    const tag = reader.varint();
    const field = Math.floor(tag / 8);
    if (tag === USER_TAG) parseUser(reader.nested());
    else if (field === 5) packet.destinations.push(reader.string());
    else if (field === 16) packet.sequence = reader.varint();
    else if (field === FRAME_FIELD) packet.frame = readFrame(reader.nested());
    else reader.skip(tag);
  }
  // As at the server, the outer list wins.
  if (!packet.destinations.length) packet.destinations = innerDestinations;
  return packet;
}

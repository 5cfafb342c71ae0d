import { FRAME_FIELD, type Frame, readFrame } from '../../room/delivery/frame';
import { DELIMITED, Reader, Writer } from '../../room/delivery/protobuf';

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

const USER_FIELD = 2;

export function bodyOf(id: number, size: number) {
  const writer = new Writer()
    .tag(USER_FIELD, DELIMITED)
    .varint(4 + size)
    .fixed32(id);
  const body = new Uint8Array(writer.length + size);
  writer.copyTo(body, 0);
  return body;
}

export function parse(bytes: Uint8Array): Packet {
  const packet: Packet = {
    size: bytes.length,
    destinations: [],
    sequence: 0,
    identity: '',
    sid: '',
  };
  for (const reader = new Reader(bytes); reader.more;) {
    const tag = reader.varint();
    const field = Math.floor(tag / 8);
    if (field === USER_FIELD) packet.id = reader.nested().fixed32();
    else if (field === 5) packet.destinations.push(reader.string());
    else if (field === 16) packet.sequence = reader.varint();
    else if (field === FRAME_FIELD) packet.frame = readFrame(reader.nested());
    else reader.skip(tag);
  }
  return packet;
}

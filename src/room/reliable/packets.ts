// Reads user packets by hand, because the reflective codec costs more than the rest of a delivery.
import { DataPacket, UserPacket } from '@livekit/protocol';
import { FRAME_FIELD, type Frame, readFrame } from '../delivery/frame';
import { DELIMITED, Reader, VARINT } from '../delivery/protobuf';
import { USER_TAG, User } from '../delivery/userPacket';

// Not imported from the RPC extension, which a room from `./core` must be able to leave out.
export const RPC_REQUEST_TOPIC = 'lk.rpc_request';
export const RPC_RESPONSE_TOPIC = 'lk.rpc_response';

const enum Packet {
  Kind = 1 * 8 + VARINT,
  Identity = 4 * 8 + DELIMITED,
  Destination = 5 * 8 + DELIMITED,
  Sequence = 16 * 8 + VARINT,
  Sid = 17 * 8 + DELIMITED,
}

const NO_BYTES = /* @__PURE__ */ new Uint8Array();

// The constructors find these defaults by reflection.
function newDataPacket(): DataPacket {
  const packet: DataPacket = Object.create(DataPacket.prototype);
  packet.kind = packet.sequence = 0;
  packet.participantIdentity = packet.participantSid = '';
  packet.destinationIdentities = [];
  packet.value = { case: undefined };
  return packet;
}

function newUserPacket(): UserPacket {
  const user: UserPacket = Object.create(UserPacket.prototype);
  user.participantIdentity = user.participantSid = '';
  user.payload = user.nonce = NO_BYTES;
  user.destinationIdentities = [];
  user.destinationSids = [];
  return user;
}

/** Returns nothing if it has a field that only the full codec knows. */
function readUser(reader: Reader): UserPacket | undefined {
  const user = newUserPacket();
  while (reader.more) {
    const field = (reader.varint() - DELIMITED) / 8;
    if (field === User.Payload) user.payload = reader.bytes();
    else if (field === User.Sid) user.participantSid = reader.string();
    else if (field === User.Identity) user.participantIdentity = reader.string();
    else if (field === User.Topic) user.topic = reader.string();
    else if (field === User.Destination) user.destinationIdentities.push(reader.string());
    else return undefined;
  }
  // The app may transfer a payload's buffer, so it cannot be a shared one.
  if (user.payload === NO_BYTES) user.payload = new Uint8Array();
  return user;
}

/** Throws if the packet is malformed. A malformed frame is left out. */
export function readPacket(bytes: Uint8Array): { packet: DataPacket; frame?: Frame } {
  const packet = newDataPacket();
  let frame: Frame | undefined;
  let isComplete = true;
  for (const reader = new Reader(bytes); reader.more;) {
    const tag = reader.varint();
    if (tag === FRAME_FIELD * 8 + DELIMITED) frame = readFrame(reader.nested());
    else if (tag === Packet.Kind) packet.kind = reader.varint();
    else if (tag === Packet.Identity) packet.participantIdentity = reader.string();
    else if (tag === Packet.Destination) packet.destinationIdentities.push(reader.string());
    else if (tag === Packet.Sequence) packet.sequence = reader.varint();
    else if (tag === Packet.Sid) packet.participantSid = reader.string();
    else if (tag === USER_TAG && !packet.value.case) {
      const value = readUser(reader.nested());
      if (value) packet.value = { case: 'user', value };
      else isComplete = false;
    } else {
      reader.skip(tag);
      isComplete = false;
    }
  }
  return { packet: isComplete ? packet : DataPacket.fromBinary(bytes), frame };
}

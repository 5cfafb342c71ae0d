// Builds the same objects as the protobuf constructors, without their slow reflection. See "Small
// messages" in docs/performance.md.
import { DataPacket, UserPacket } from '@livekit/protocol';

const NO_BYTES = /* @__PURE__ */ new Uint8Array();

export function blankDataPacket(): DataPacket {
  const packet: DataPacket = Object.create(DataPacket.prototype);
  packet.kind = 0;
  packet.participantIdentity = '';
  packet.destinationIdentities = [];
  packet.value = { case: undefined };
  packet.sequence = 0;
  packet.participantSid = '';
  return packet;
}

export function blankUserPacket(): UserPacket {
  const user: UserPacket = Object.create(UserPacket.prototype);
  user.participantSid = '';
  user.participantIdentity = '';
  user.payload = NO_BYTES;
  user.destinationSids = [];
  user.destinationIdentities = [];
  user.nonce = NO_BYTES;
  return user;
}

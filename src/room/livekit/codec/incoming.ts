import { DataPacket, Encryption_Type, type UserPacket } from '@livekit/protocol';
import { type Frame, readFrame } from '../../core/wire/frame';
import { readDigest } from '../../core/wire/messageId';
import { PING_PREFIX, type Ping } from '../../core/wire/ping';
import { DELIMITED, Reader, VARINT } from '../../core/wire/protobuf';
import { PacketField } from '../../core/wire/stamp';
import { UserField } from '../../core/wire/userPacket';
import { LINK_TOPIC, LinkForm, readGreeting, readLinkFrame } from '../../link/frame';
import type { Incoming, StreamHeader } from '../../session/ports';
import { blankDataPacket, blankUserPacket } from './blank';
import { requestIn, roleOf } from './kinds';
import { RPC_REQUEST_TOPIC, RPC_RESPONSE_TOPIC, TRANSCRIPTION_TOPIC } from './topics';

/**
 * Streams on these topics do not wait for their sender to be announced: their handlers get only an
 * identity, and delay matters.
 */
const UNHELD_TOPICS = [RPC_REQUEST_TOPIC, RPC_RESPONSE_TOPIC, TRANSCRIPTION_TOPIC];

type Value = DataPacket['value'];

export interface Received extends Incoming {
  readonly packet: DataPacket;
  readonly encryptionType: Encryption_Type;
}

function needsSender(content: Value): boolean {
  if (content.case === 'streamHeader') return !UNHELD_TOPICS.includes(content.value.topic);
  return content.case === 'user' || content.case === 'chatMessage' || content.case === 'sipDtmf';
}

/** Whether the packet inside an agent link's frame must wait for its sender to be announced. */
function contentNeedsName(linkFrame: Uint8Array): boolean {
  try {
    const { piece, form } = readLinkFrame(linkFrame);
    if (!piece || form === LinkForm.Rest) return false;
    const { participantIdentity, value } = DataPacket.fromBinary(piece);
    // Only an agent may send on another's behalf, and only its announcement shows that it is one.
    return !!participantIdentity || needsSender(value);
  } catch {
    // The frame holds one piece of a longer message, which cannot be decoded alone.
    return true;
  }
}

function isOnBehalf(content: Value): boolean {
  if (content.case === 'chatMessage') return content.value.generated;
  const header = content.case === 'streamHeader' ? content.value.contentHeader : undefined;
  return header?.case === 'textHeader' && header.value.generated;
}

function pingOf(content: Value): Ping | undefined {
  const isAnswer = content.case === 'rpcAck' || content.case === 'rpcResponse';
  if (!isAnswer && content.case !== 'rpcRequest') return undefined;
  const id = isAnswer ? content.value.requestId : content.value.id;
  return id.startsWith(PING_PREFIX) ? { id, isAnswer } : undefined;
}

function greetingIn(content: Value): Incoming['greeting'] {
  const request = requestIn(content);
  const greeting = request && readGreeting(request.method);
  return greeting && { ...greeting, requestId: request!.id ?? '' };
}

function headerIn(content: Value): StreamHeader | undefined {
  if (content.case !== 'streamHeader') return undefined;
  const { topic, timestamp, totalLength, contentHeader, compression } = content.value;
  if (topic === RPC_REQUEST_TOPIC || topic === RPC_RESPONSE_TOPIC) return undefined;
  return {
    topic,
    timestamp: Number(timestamp),
    size: totalLength === undefined ? undefined : Number(totalLength),
    isText: contentHeader.case === 'textHeader',
    isCompressed: !!compression,
  };
}

/**
 * Describes a packet for the session. `plain`: the unencrypted bytes that its content was read
 * from.
 */
export function toReceived(
  packet: DataPacket,
  plain: Uint8Array,
  size: number,
  frame?: Frame,
  encryptionType = Encryption_Type.NONE,
): Received {
  const content = packet.value;
  const user = content.case === 'user' ? content.value : undefined;
  const linkFrame = user?.topic === LINK_TOPIC ? user.payload : undefined;
  return {
    packet,
    size,
    frame,
    encryptionType,
    identity: packet.participantIdentity,
    sid: packet.participantSid,
    sequence: packet.sequence,
    role: roleOf(content),
    streamId: (content.value as { streamId?: string } | undefined)?.streamId,
    digest: frame?.id ? readDigest(plain) : 0,
    isEncrypted: content.case === 'encryptedPacket',
    isOnBehalf: isOnBehalf(content),
    isAbort: content.case === 'streamTrailer' && !!content.value.reason,
    needsSender: linkFrame ? contentNeedsName(linkFrame) : needsSender(content),
    ping: pingOf(content),
    linkFrame,
    greeting: greetingIn(content),
    data: user,
    header: headerIn(content),
    chunk: content.case === 'streamChunk' ? content.value : undefined,
  };
}

/** Reads a `UserPacket`. Returns nothing if it has a field that only the full codec knows. */
function readUser(reader: Reader): UserPacket | undefined {
  const user = blankUserPacket();
  while (reader.more) {
    const field = (reader.varint() - DELIMITED) / 8;
    if (field === UserField.Payload) user.payload = reader.bytes();
    else if (field === UserField.Sid) user.participantSid = reader.string();
    else if (field === UserField.Identity) user.participantIdentity = reader.string();
    else if (field === UserField.Topic) user.topic = reader.string();
    else if (field === UserField.Destination) user.destinationIdentities.push(reader.string());
    else return undefined;
  }
  // An app may transfer the payload's buffer, so even an empty payload must not be shared.
  if (!user.payload.length) user.payload = new Uint8Array();
  return user;
}

/**
 * Reads a user packet by hand, because the reflective codec costs more than the rest of a delivery.
 * Throws if the packet is malformed. A malformed frame is left out.
 */
export function readPacket(bytes: Uint8Array): Received {
  let packet = blankDataPacket();
  let frame: Frame | undefined;
  let isComplete = true;
  for (const reader = new Reader(bytes); reader.more;) {
    const tag = reader.varint();
    const field = (tag - DELIMITED) / 8;
    if (field === PacketField.Frame) frame = readFrame(reader.nested());
    else if (field === PacketField.Identity) packet.participantIdentity = reader.string();
    else if (field === PacketField.Destination) packet.destinationIdentities.push(reader.string());
    else if (field === PacketField.Sid) packet.participantSid = reader.string();
    else if (tag === PacketField.Kind * 8 + VARINT) packet.kind = reader.varint();
    else if (tag === PacketField.Sequence * 8 + VARINT) packet.sequence = reader.varint();
    else if (field === PacketField.User && !packet.value.case) {
      const value = readUser(reader.nested());
      if (value) packet.value = { case: 'user', value };
      else isComplete = false;
    } else {
      reader.skip(tag);
      isComplete &&= Math.floor(tag / 8) === PacketField.Digest;
    }
  }
  if (!isComplete) packet = DataPacket.fromBinary(bytes);
  // Old servers fill in only the inner fields.
  if (packet.value.case === 'user')
    packet.participantIdentity ||= packet.value.value.participantIdentity;
  return toReceived(packet, bytes, bytes.length, frame);
}

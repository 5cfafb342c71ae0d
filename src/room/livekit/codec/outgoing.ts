import { DataPacket, EncryptedPacketPayload, type UserPacket } from '@livekit/protocol';
import type { Content } from '../../core/Message';
import { DELIMITED } from '../../core/wire/protobuf';
import { writeUserPacket } from '../../core/wire/userPacket';
import { answeredBy, purposeOf, roleOf } from './kinds';

const EVERYONE: readonly string[] = [];

/** Whether it has only the fields that `publishData` sets. */
function hasOnlyBasicFields(user: UserPacket): boolean {
  const { topic, participantSid, destinationSids, nonce, id, startTime, endTime } = user;
  const hasMore = participantSid || destinationSids.length || nonce.length;
  return (
    !hasMore && (id ?? startTime ?? endTime) === undefined && typeof (topic ?? '') === 'string'
  );
}

/**
 * The plaintext to encrypt: the same bytes with the field number that `EncryptedPacketPayload`
 * uses. Nothing if that message has no field for this type of packet.
 */
function toPlaintext(name: string | undefined, bytes: Uint8Array): Uint8Array | undefined {
  const field = name && EncryptedPacketPayload.fields.findJsonName(name);
  if (!field) return undefined;
  const plaintext = bytes.slice();
  plaintext[0] = field.no * 8 + DELIMITED;
  return plaintext;
}

/** Encodes a packet, so that nothing of the caller's is kept. */
export function toContent(packet: DataPacket, mayEncrypt: boolean): Content {
  const { value, participantIdentity, destinationIdentities: outer } = packet;
  const user = value.case === 'user' ? value.value : undefined;
  const selfAddressed = !!user && !outer.length;
  const list = selfAddressed ? user.destinationIdentities : outer;
  const destinations = list.length ? Array.from(list, String) : EVERYONE;
  // The outer destination list is added at write time, because a repair goes only to the peer that
  // asked.
  const bytes =
    selfAddressed && hasOnlyBasicFields(user)
      ? writeUserPacket(user, destinations)
      : new DataPacket({ value }).toBinary();
  const { streamId, topic } = (value.value ?? {}) as { streamId?: string; topic?: string };
  return {
    bytes: participantIdentity ? new DataPacket({ participantIdentity, value }).toBinary() : bytes,
    destinations,
    selfAddressed,
    role: roleOf(value),
    purpose: purposeOf(topic, value.case),
    streamId,
    topic,
    answers: answeredBy(value),
    isUser: !!user,
    sentAt: Date.now(),
    plaintext: mayEncrypt ? toPlaintext(value.case, bytes) : undefined,
  };
}

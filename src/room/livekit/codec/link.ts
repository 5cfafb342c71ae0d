import { DataPacket, DataStream_Chunk, DataStream_CompressionType } from '@livekit/protocol';
import { Kind } from '../../core/wire/frame';
import { LINK_TOPIC } from '../../link/frame';
import type { LinkCodec } from '../../session/ports';
import { blankDataPacket, blankUserPacket } from './blank';
import { type Received, readPacket, toReceived } from './incoming';
import { canInflate, inflate } from './inflate';
import { toContent } from './outgoing';

/**
 * The packet types that a link may carry. Others must come from the server, or be checked by it.
 */
const CARRIED = /^(user|stream(Header|Chunk|Trailer)|rpc(Request|Ack|Response))$/;

export const linkCodec: LinkCodec<Received> = {
  wrap(payload) {
    const packet = blankDataPacket();
    const value = Object.assign(blankUserPacket(), { payload, topic: LINK_TOPIC });
    packet.value = { case: 'user', value };
    return toContent(packet, true);
  },

  /**
   * Decodes a packet from the link and stamps its sender on it, as the server does for other
   * packets.
   */
  unwrap({ packet: bytes, deadline }, { identity, sid, encryptionType }, mayImpersonate) {
    const packet = DataPacket.fromBinary(bytes);
    const { value, participantIdentity: claimed } = packet;
    if (!CARRIED.test(`${value.case}`)) throw new RangeError(`a link carries no ${value.case}`);
    const header = value.case === 'streamHeader' ? value.value.contentHeader : undefined;
    const isOnBehalf = mayImpersonate && header?.case === 'textHeader' && !!claimed;
    if (header?.case === 'textHeader') header.value.generated = isOnBehalf;
    packet.participantIdentity = isOnBehalf ? claimed : identity;
    packet.participantSid = sid;
    const frame = deadline ? { kind: Kind.Data, epoch: 0, n: 0, deadline } : undefined;
    return toReceived(packet, bytes, bytes.length, frame, encryptionType);
  },

  read: readPacket,

  chunk(streamId, index, content, { identity, sid, encryptionType }) {
    const value = new DataStream_Chunk({ streamId, chunkIndex: BigInt(index), content });
    const packet = Object.assign(blankDataPacket(), {
      participantIdentity: identity,
      participantSid: sid,
      value: { case: 'streamChunk', value },
    });
    return toReceived(packet, content, content.length, undefined, encryptionType);
  },

  withStreamId(trailer, streamId) {
    Object.assign(trailer.packet.value.value!, { streamId });
    return { ...trailer, streamId };
  },

  markInflated({ packet: { value } }) {
    if (value.case === 'streamHeader') value.value.compression = DataStream_CompressionType.NONE;
  },

  get canInflate() {
    return canInflate();
  },

  inflate,
};

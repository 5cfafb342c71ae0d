// The `DataPacket`s that the companion puts on a link.
import { deflateRawSync } from 'node:zlib';
import { DataPacket, DataStream_CompressionType, DataStream_Header } from '@livekit/protocol';
import type * as rtc from '@livekit/rtc-node';

const { DEFLATE_RAW } = DataStream_CompressionType;
/** Shorter content is not worth compressing. */
const MIN_COMPRESSED = 200;

type Fields = NonNullable<ConstructorParameters<typeof DataPacket>[0]>;

export const encode = (value: Fields['value'], participantIdentity?: string): Uint8Array =>
  new DataPacket({ value, participantIdentity }).toBinary();

/**
 * Builds a stream header. Only a byte stream's info has a `name`, which tells the two kinds apart.
 */
export function toHeader(info: rtc.TextStreamInfo | rtc.ByteStreamInfo): DataStream_Header {
  const { streamId, topic, attributes, mimeType, timestamp, totalSize } = info;
  return new DataStream_Header({
    streamId,
    topic,
    attributes,
    mimeType,
    timestamp: BigInt(timestamp),
    totalLength: totalSize === undefined ? undefined : BigInt(totalSize),
    contentHeader:
      'name' in info
        ? { case: 'byteHeader', value: { name: info.name } }
        : { case: 'textHeader', value: {} },
  });
}

export const encodeHeader = (value: DataStream_Header, onBehalfOf?: string): Uint8Array =>
  encode({ case: 'streamHeader', value }, onBehalfOf);

/** A whole stream in one packet. */
export function encodeInline(
  header: DataStream_Header,
  content: Uint8Array,
  mayCompress: boolean,
): Uint8Array {
  const packed =
    mayCompress && content.length >= MIN_COMPRESSED ? deflateRawSync(content) : content;
  const inline =
    packed.length < content.length
      ? { inlineContent: packed, compression: DEFLATE_RAW }
      : { inlineContent: content };
  return encodeHeader(new DataStream_Header({ ...header, ...inline }));
}

export const encodeChunk = (streamId: string, index: number, content: Uint8Array): Uint8Array =>
  encode({ case: 'streamChunk', value: { streamId, chunkIndex: BigInt(index), content } });

export const encodeTrailer = (streamId: string, reason = ''): Uint8Array =>
  encode({ case: 'streamTrailer', value: { streamId, reason } });

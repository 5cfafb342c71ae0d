// Turns the packets of a stream into one of the SDK's readers, or into an RPC's payload.
import { inflateRawSync } from 'node:zlib';
import type { DataStream_Header } from '@livekit/protocol';
import * as rtc from '@livekit/rtc-node';
import { MAX_LINK_MESSAGE } from '../room/link/Link';
import type { Reader } from './Handlers';

/** What a chunk that is kept costs beyond its bytes. */
export const OVERHEAD = 256;

/** Where the chunks of an open stream go. */
export interface Sink {
  /** The bytes that it holds. */
  readonly size: number;
  write(content: Uint8Array): void;
  close(attributes: Record<string, string>): void;
  fail(error: Error): void;
}

export function openReader(header: DataStream_Header): [Reader, Sink] {
  const { streamId, mimeType, topic, attributes, contentHeader, compression } = header;
  const totalSize = header.totalLength === undefined ? undefined : Number(header.totalLength);
  const timestamp = Number(header.timestamp);
  const info = { streamId, mimeType, topic, timestamp, totalSize, attributes };
  const isText = contentHeader.case === 'textHeader';

  let source: ReadableStreamDefaultController | undefined;
  let failure: Error | undefined;
  const raw = new ReadableStream(
    {
      start: (controller) => void (source = controller),
      // An error would wipe out the chunks that have yet to be read.
      pull: (controller) => failure && controller.error(failure),
      cancel: () => (source = undefined),
    },
    { highWaterMark: 0, size: (chunk) => (chunk.content ?? chunk).length + OVERHEAD },
  );
  let chunkIndex = 0n;
  const toChunk = (content: Uint8Array): object => ({ content, chunkIndex: chunkIndex++ });
  const chunks = compression ? inflate(raw, isText, toChunk) : raw;
  const sink: Sink = {
    get size() {
      return -(source?.desiredSize ?? 0);
    },
    write: (content) => content.length && source?.enqueue(compression ? content : toChunk(content)),
    close: (more) => {
      Object.assign(attributes, more);
      source?.close();
    },
    fail: (error) => (sink.size ? (failure = error) : source?.error(error)),
  };
  const name = contentHeader.case === 'byteHeader' ? contentHeader.value.name : '';
  const reader = isText
    ? new rtc.TextStreamReader(info, chunks as never, totalSize)
    : new rtc.ByteStreamReader({ ...info, name }, chunks as never, totalSize);
  return [reader, sink];
}

/** Only as fast as the app reads. The SDK's text reader needs whole characters in each chunk. */
function inflate(
  raw: ReadableStream,
  isText: boolean,
  toChunk: (content: Uint8Array) => object,
): ReadableStream {
  const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
  const whole = (bytes: Uint8Array): Uint8Array =>
    isText ? Buffer.from(decoder.decode(bytes, { stream: true })) : bytes;
  return raw.pipeThrough(new DecompressionStream('deflate-raw')).pipeThrough(
    new TransformStream({
      transform: (bytes, controller) => controller.enqueue(toChunk(whole(bytes))),
    }),
  );
}

/** Hands over the text in the turn in which it is complete, so that an RPC keeps its place. */
export function collectText(
  { compression }: DataStream_Header,
  done: (text: string) => void,
): Sink {
  const chunks: Uint8Array[] = [];
  const sink = {
    size: 0,
    write(content: Uint8Array) {
      sink.size += content.length + OVERHEAD;
      chunks.push(content);
    },
    close() {
      const bytes = Buffer.concat(chunks);
      const limit = { maxOutputLength: 8 * MAX_LINK_MESSAGE };
      done((compression ? inflateRawSync(bytes, limit) : bytes).toString());
    },
    fail() {},
  };
  return sink;
}

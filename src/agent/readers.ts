// Turns the bytes of a stream into one of the SDK's readers, or into an RPC's payload.
import { inflateRawSync } from 'node:zlib';
import type { DataStream_Header } from '@livekit/protocol';
import * as rtc from '@livekit/rtc-node';
import { MAX_LINK_MESSAGE, OVERHEAD, join } from '../room/link/Link';
import { wholeLength } from '../room/link/chunks';
import type { Reader } from './Handlers';

/** Where the chunks of an open stream go. */
export interface Sink {
  /** The number of bytes buffered in the sink. */
  readonly size: number;
  write(content: Uint8Array): void;
  /** `isChecked`: the SDK has read all of it, and found its size right. */
  close(isChecked: boolean): void;
  fail(error: Error): void;
}

export const NOWHERE: Sink = { size: 0, write() {}, close() {}, fail() {} };

/** Makes the checks that the SDK makes of a stream's content, and throws its errors. */
class Content {
  private size = 0;

  private index = 0n;

  /**
   * The bytes of an incomplete UTF-8 character. The SDK's text reader needs whole ones in each
   * chunk.
   */
  private partial: Uint8Array = new Uint8Array();

  constructor(
    private readonly isText: boolean,
    private readonly totalSize: number | undefined,
    private readonly maxSize: number,
  ) {}

  /** Returns the next chunk for a reader, if these bytes make one. */
  take(bytes: Uint8Array): object | undefined {
    this.size += bytes.length;
    if (Math.max(this.size, this.totalSize ?? 0) > this.maxSize)
      throw new Error('stream payload exceeds maximum size');
    if (this.size > (this.totalSize ?? Infinity))
      throw new Error('read length exceeded total length specified in stream header');
    const all = this.partial.length ? join([this.partial, bytes]) : bytes;
    const length = this.isText ? wholeLength(all) : all.length;
    this.partial = all.slice(length);
    return length ? { content: all.subarray(0, length), chunkIndex: this.index++ } : undefined;
  }

  end(): void {
    if (this.size < (this.totalSize ?? 0)) throw new Error('stream data is incomplete');
  }
}

/** Makes an SDK reader and the sink that feeds it. `isCompressed`: the sink gets deflated bytes. */
export function openReader(
  header: DataStream_Header,
  isCompressed: boolean,
  maxSize: number,
): [Reader, Sink] {
  const { streamId, mimeType, topic, attributes, contentHeader } = header;
  const totalSize = header.totalLength === undefined ? undefined : Number(header.totalLength);
  const timestamp = Number(header.timestamp);
  const info = { streamId, mimeType, topic, timestamp, totalSize, attributes };
  const isText = contentHeader.case === 'textHeader';
  const content = new Content(isText, totalSize, maxSize);

  let source: ReadableStreamDefaultController | undefined;
  let failure: Error | undefined;
  const raw = new ReadableStream(
    {
      start: (controller) => void (source = controller),
      // Fail only once the queue is empty, because an error discards unread chunks.
      pull: (controller) => failure && controller.error(failure),
      cancel: () => (source = undefined),
    },
    { highWaterMark: 0, size: (chunk) => (chunk.content ?? chunk).length + OVERHEAD },
  );
  const attempt = (step: () => void): void => {
    try {
      if (!failure) step();
    } catch (error) {
      sink.fail(error as Error);
    }
  };
  const sink: Sink = {
    get size() {
      return -(source?.desiredSize ?? 0);
    },
    write: (bytes) =>
      attempt(() => {
        const chunk = isCompressed ? bytes : content.take(bytes);
        if (chunk) source?.enqueue(chunk);
      }),
    close: (isChecked) =>
      attempt(() => {
        if (!isCompressed && !isChecked) content.end();
        source?.close();
      }),
    fail(error) {
      failure ??= error;
      if (!sink.size) source?.error(failure);
    },
  };
  const chunks = isCompressed ? inflate(raw, content) : raw;
  const name = contentHeader.case === 'byteHeader' ? contentHeader.value.name : '';
  const reader = isText
    ? new rtc.TextStreamReader(
        { ...info, totalSize: totalSize || undefined },
        chunks as never,
        totalSize,
      )
    : new rtc.ByteStreamReader({ ...info, name }, chunks as never, totalSize);
  return [reader, sink];
}

/** Decompresses lazily, as the app reads. */
function inflate(raw: ReadableStream, content: Content): ReadableStream {
  return raw.pipeThrough(new DecompressionStream('deflate-raw')).pipeThrough(
    new TransformStream({
      transform(bytes, controller) {
        const chunk = content.take(bytes);
        if (chunk) controller.enqueue(chunk);
      },
      flush: () => content.end(),
    }),
  );
}

/** Collects an RPC payload, and delivers it synchronously so that nothing overtakes it. */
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
      done(new TextDecoder().decode(compression ? inflateRawSync(bytes, limit) : bytes));
    },
    fail() {},
  };
  return sink;
}

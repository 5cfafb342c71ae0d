import { DataPacket, DataStream_Chunk, DataStream_Trailer } from '@livekit/protocol';
import type RTCEngine from '../../RTCEngine';
import { STREAM_CHUNK_SIZE_BYTES } from '../../data-stream/constants';
import type { ByteStreamWriter, TextStreamWriter } from '../../data-stream/outgoing/StreamWriter';
import type { Call } from '../../session/Call';
import { numberToBigInt, splitUtf8 } from '../../utils';
import { copyBytes } from '../arguments';
import { sendInCall } from '../publish';

/** Past this many queued bytes a writer lets other messages in between, as a file does. */
const MAX_QUEUED_AHEAD = 1 << 20;
const ENDS_IN_HALF_A_CHARACTER = /[\ud800-\udbff]$/;

type Value = DataPacket['value'];

/**
 * Queues a stream writer's chunks as soon as `write()` is called, which keeps them in order with
 * other sends. Upstream's writer would wait for the previous write.
 * @mirrors room/data-stream/outgoing/OutgoingDataStreamManager.ts OutgoingDataStreamManager.streamText
 * @mirrors room/data-stream/outgoing/OutgoingDataStreamManager.ts OutgoingDataStreamManager.streamBytes
 */
export class Writes {
  private index = 0;

  private isClosed = false;

  /** How many writes are not wholly in the queue yet, and when the last will be. */
  private waiting = 0;

  private queued?: Promise<unknown>;

  /** Set while our last packet is in the queue. */
  private unsent?: Promise<unknown>;

  constructor(
    private readonly engine: RTCEngine,
    private readonly call: Call,
    private readonly streamId: string,
    private readonly destinationIdentities: string[],
  ) {}

  /** With `isLast`, closes the stream. */
  put(contents: Uint8Array[], isLast = false): Promise<void> {
    const { streamId } = this;
    if (this.isClosed) throw new TypeError('the stream has been closed');
    this.isClosed = isLast;
    const values = contents.map((content): Value => {
      const value = new DataStream_Chunk({
        streamId,
        content,
        chunkIndex: numberToBigInt(this.index++),
      });
      return { case: 'streamChunk', value };
    });
    if (isLast) values.push({ case: 'streamTrailer', value: new DataStream_Trailer({ streamId }) });

    const queued = (this.queued = this.queue(values, this.waiting ? this.queued : undefined));
    return this.call.track(queued.then(({ sent }) => sent));
  }

  /** Resolves once all the packets are queued. That is at once, unless the send queue is long. */
  private async queue(
    values: Value[],
    before?: Promise<unknown>,
  ): Promise<{ sent?: Promise<void> }> {
    const { engine, call, destinationIdentities } = this;
    const { counters } = engine.reliableData().session.context;
    let sent: Promise<void> | undefined;
    this.waiting += 1;
    if (before) await before;
    for (const value of values) {
      if (this.unsent && counters.queuedBytes > MAX_QUEUED_AHEAD) await this.unsent;
      sent = sendInCall(engine, call, new DataPacket({ destinationIdentities, value }));
      // A failed packet stops the whole call, so the last packet's promise covers them all.
      const clear = (): unknown => this.unsent === unsent && (this.unsent = undefined);
      const unsent: Promise<unknown> = (this.unsent = sent.then(clear, clear));
    }
    this.waiting -= 1;
    return { sent };
  }
}

export function writeTextWith(writer: TextStreamWriter, writes: Writes): TextStreamWriter {
  // The first half of a surrogate pair waits for the second. Encoded alone, it would be lost.
  let half = '';
  writer.write = async (chunk = '') => {
    const text = half + chunk;
    half = ENDS_IN_HALF_A_CHARACTER.test(text.slice(-1)) ? text.slice(-1) : '';
    return writes.put(splitUtf8(half ? text.slice(0, -1) : text, STREAM_CHUNK_SIZE_BYTES));
  };
  writer.close = async () => writes.put(splitUtf8(half, STREAM_CHUNK_SIZE_BYTES), true);
  return writer;
}

export function writeBytesWith(writer: ByteStreamWriter, writes: Writes): ByteStreamWriter {
  writer.write = async (chunk) => {
    const bytes = copyBytes(chunk);
    const contents: Uint8Array[] = [];
    for (let at = 0; at < bytes.length; at += STREAM_CHUNK_SIZE_BYTES) {
      contents.push(bytes.subarray(at, at + STREAM_CHUNK_SIZE_BYTES));
    }
    return writes.put(contents);
  };
  writer.close = async () => writes.put([], true);
  return writer;
}

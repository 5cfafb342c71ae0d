import { DataPacket, DataStream_Chunk, DataStream_Trailer } from '@livekit/protocol';
import type RTCEngine from '../../RTCEngine';
import { STREAM_CHUNK_SIZE_BYTES } from '../../data-stream/constants';
import type { ByteStreamWriter, TextStreamWriter } from '../../data-stream/outgoing/StreamWriter';
import type { Call } from '../../session/Call';
import { numberToBigInt, splitUtf8 } from '../../utils';
import { copyBytes } from '../arguments';
import { sendInCall } from '../publish';

/** About a megabyte. A longer write lets other messages in between, as a file does. */
const CHUNKS_AT_ONCE = 70;
const ENDS_IN_HALF_A_CHARACTER = /[\ud800-\udbff]$/;

type Value = DataPacket['value'];

/**
 * Queues what a writer is given at the call, where upstream's would wait for the write before.
 * @mirrors room/data-stream/outgoing/OutgoingDataStreamManager.ts OutgoingDataStreamManager.streamText
 * @mirrors room/data-stream/outgoing/OutgoingDataStreamManager.ts OutgoingDataStreamManager.streamBytes
 */
export class Writes {
  private index = 0;

  private isClosed = false;

  /** Set while a long write has chunks left that must go first. */
  private ahead?: Promise<void>;

  constructor(
    private readonly engine: RTCEngine,
    private readonly call: Call,
    private readonly streamId: string,
    private readonly destinationIdentities: string[],
  ) {}

  /** With `isLast`, closes the stream. */
  put(contents: Uint8Array[], isLast = false): Promise<void> {
    const { streamId, ahead } = this;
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

    const sent = this.send(values, ahead);
    if (ahead || values.length > CHUNKS_AT_ONCE) {
      const clear = (): void => {
        if (this.ahead === mine) this.ahead = undefined;
      };
      const mine = (this.ahead = sent.then(clear, clear));
    }
    return this.call.track(sent);
  }

  private async send(values: Value[], ahead?: Promise<void>): Promise<void> {
    const { engine, call, destinationIdentities } = this;
    if (ahead) await ahead;
    while (values.length) {
      const packets = values
        .splice(0, CHUNKS_AT_ONCE)
        .map((value) => new DataPacket({ destinationIdentities, value }));
      await Promise.all(packets.map((packet) => sendInCall(engine, call, packet)));
    }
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

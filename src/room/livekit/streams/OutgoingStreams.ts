import type { DataPacket } from '@livekit/protocol';
import type RTCEngine from '../../RTCEngine';
import OutgoingDataStreamManager from '../../data-stream/outgoing/OutgoingDataStreamManager';
import type { ByteStreamWriter, TextStreamWriter } from '../../data-stream/outgoing/StreamWriter';
import type { Call } from '../../session/Call';
import type {
  ByteStreamInfo,
  SendBytesOptions,
  SendFileOptions,
  SendTextOptions,
  StreamBytesOptions,
  StreamTextOptions,
  TextStreamInfo,
} from '../../types';
import { checkOptions, copyBytes, toIdentities } from '../arguments';
import { digestOfFiles, digestOfMessage } from '../digest';
import type { MessageOptions } from '../options';
import { sendInCall, startCall } from '../publish';
import { Writes, writeBytesWith, writeTextWith } from './Writes';

type Options = MessageOptions & SendBytesOptions & Pick<SendTextOptions, 'attachments'>;

/** What a stream is made of, beside its options. */
type Source = string | Uint8Array | { file: File };

type Work<O, T> = (
  stock: OutgoingDataStreamManager,
  options: O,
  writes: (id: string) => Writes,
) => Promise<T>;

/**
 * Removes `messageId` and `onDelivery`, which need a message whose whole content is known at the
 * call.
 */
const forWriter = <O>(options: O): O => ({
  ...options,
  messageId: undefined,
  onDelivery: undefined,
});

async function identify(
  call: Call,
  options: Options,
  source: Source,
  attachments: File[],
): Promise<void> {
  const { topic, name, mimeType, attributes } = options;
  const labels = [typeof source, topic, name, mimeType, Object.entries(attributes ?? {}).sort()];
  const isFile = typeof source === 'object' && 'file' in source;
  const digest = digestOfMessage(labels, isFile ? '' : source);
  call.identify(await digestOfFiles(isFile ? [source.file] : attachments, digest));
  await call.followEarlierTry();
}

/** Runs each of upstream's stream methods as one `Call`. */
export class OutgoingStreams extends OutgoingDataStreamManager {
  override sendText(text: string, options?: SendTextOptions): Promise<TextStreamInfo> {
    return this.run(options, (stock, copy) => stock.sendText(text, copy), `${text}`);
  }

  override async sendBytes(bytes: Uint8Array, options?: SendBytesOptions): Promise<ByteStreamInfo> {
    const ours = copyBytes(bytes);
    return this.run(options, (stock, copy) => stock.sendBytes(ours, copy), ours);
  }

  override sendFile(file: File, options?: SendFileOptions): Promise<{ id: string }> {
    return this.run(options, (stock, copy) => stock.sendFile(file, copy), { file });
  }

  override streamText(options?: StreamTextOptions): Promise<TextStreamWriter> {
    return this.run(forWriter(options), async (stock, copy, writes) => {
      const writer = await stock.streamText(copy);
      return writeTextWith(writer, writes(writer.info.id));
    });
  }

  override streamBytes(options?: StreamBytesOptions): Promise<ByteStreamWriter> {
    return this.run(forWriter(options), async (stock, copy, writes) => {
      const writer = await stock.streamBytes(copy);
      return writeBytesWith(writer, writes(writer.info.id));
    });
  }

  /** Upstream's manager, with every packet that it makes belonging to `call`. */
  through(call: Call): OutgoingDataStreamManager {
    const { engine } = this;
    // Upstream's writer listens for the engine's close only to send a trailer, which could not be
    // sent by then.
    const ignore = (): void => {};
    const standIn = {
      e2eeManager: engine.e2eeManager,
      sendDataPacket: (packet: DataPacket) => sendInCall(engine, call, packet),
      once: ignore,
      off: ignore,
    };
    return new OutgoingDataStreamManager(
      standIn as unknown as RTCEngine,
      this.log,
      this.getRemoteParticipantClientProtocol,
      this.getRemoteParticipantCapabilities,
      this.getAllRemoteParticipantIdentities,
    );
  }

  private async run<O extends Options, T>(
    options: O | undefined,
    work: Work<O, T>,
    source?: Source,
  ): Promise<T> {
    const { engine } = this;
    const copy = { ...options } as O;
    checkOptions(copy);
    const destinations = (copy.destinationIdentities = toIdentities(copy.destinationIdentities));
    const attachments = (typeof source === 'string' && copy.attachments) || [];
    return startCall(engine, copy, destinations, 1 + attachments.length).run(async (call) => {
      if (copy.messageId) await identify(call, copy, source!, attachments);
      return work(this.through(call), copy, (id) => new Writes(engine, call, id, destinations));
    });
  }
}

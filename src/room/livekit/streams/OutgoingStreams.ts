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
import type { MessageOptions } from '../options';
import { sendInCall, startCall } from '../publish';
import { Writes, writeBytesWith, writeTextWith } from './Writes';

type Options = MessageOptions & { destinationIdentities?: string[] };

type Work<O, T> = (
  stock: OutgoingDataStreamManager,
  options: O,
  writes: (id: string) => Writes,
) => Promise<T>;

/** A writer's stream has no one end to follow or to repeat. */
const forWriter = <O>(options: O): O => ({
  ...options,
  messageId: undefined,
  onDelivery: undefined,
});

/** Runs each of upstream's stream methods as one `Call`. */
export class OutgoingStreams extends OutgoingDataStreamManager {
  override sendText(text: string, options?: SendTextOptions): Promise<TextStreamInfo> {
    const streams = 1 + (options?.attachments?.length ?? 0);
    return this.run(options, (stock, copy) => stock.sendText(text, copy), streams);
  }

  override async sendBytes(bytes: Uint8Array, options?: SendBytesOptions): Promise<ByteStreamInfo> {
    const ours = copyBytes(bytes);
    return this.run(options, (stock, copy) => stock.sendBytes(ours, copy));
  }

  override sendFile(file: File, options?: SendFileOptions): Promise<{ id: string }> {
    return this.run(options, (stock, copy) => stock.sendFile(file, copy));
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
    // A writer listens for the engine's end only to send a trailer that could not leave any more.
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
    streams?: number,
  ): Promise<T> {
    const { engine } = this;
    const copy = { ...options } as O;
    checkOptions(copy);
    const destinations = (copy.destinationIdentities = toIdentities(copy.destinationIdentities));
    return startCall(engine, copy, destinations, streams).run((call) =>
      work(this.through(call), copy, (id) => new Writes(engine, call, id, destinations)),
    );
  }
}

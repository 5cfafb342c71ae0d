import type { DataPacket } from '@livekit/protocol';
import type RTCEngine from '../RTCEngine';
import OutgoingDataStreamManager from '../data-stream/outgoing/OutgoingDataStreamManager';
import type { ByteStreamWriter, TextStreamWriter } from '../data-stream/outgoing/StreamWriter';
import type {
  ByteStreamInfo,
  SendBytesOptions,
  SendFileOptions,
  SendTextOptions,
  StreamBytesOptions,
  StreamTextOptions,
  TextStreamInfo,
} from '../types';
import { SendCall } from './SendCall';
import { type SendOptions, checkSendOptions, copyBytes } from './arguments';

/** Runs each of upstream's stream methods as one `SendCall`. */
export class OutgoingStreams extends OutgoingDataStreamManager {
  override sendText(text: string, options?: SendTextOptions): Promise<TextStreamInfo> {
    return this.run(options, (stock, copy) => stock.sendText(text, copy));
  }

  override sendBytes(bytes: Uint8Array, options?: SendBytesOptions): Promise<ByteStreamInfo> {
    return this.run(options, (stock, copy) => stock.sendBytes(copyBytes(bytes), copy));
  }

  override sendFile(file: File, options?: SendFileOptions): Promise<{ id: string }> {
    return this.run(options, (stock, copy) => stock.sendFile(file, copy));
  }

  override streamText(options?: StreamTextOptions): Promise<TextStreamWriter> {
    return this.run(options, (stock, copy) => stock.streamText(copy));
  }

  override async streamBytes(options?: StreamBytesOptions): Promise<ByteStreamWriter> {
    const writer = await this.run(options, (stock, copy) => stock.streamBytes(copy));
    const write = writer.write.bind(writer);
    writer.write = async (chunk) => write(copyBytes(chunk));
    return writer;
  }

  /** Upstream's manager, with every packet that it makes going through `call`. */
  through(call: SendCall): OutgoingDataStreamManager {
    // A writer listens for the engine's end only to send a trailer that could not leave any more.
    const ignore = (): void => {};
    const engine = {
      e2eeManager: this.engine.e2eeManager,
      sendDataPacket: (packet: DataPacket) => call.send(packet),
      once: ignore,
      off: ignore,
    };
    return new OutgoingDataStreamManager(
      engine as unknown as RTCEngine,
      this.log,
      this.getRemoteParticipantClientProtocol,
      this.getRemoteParticipantCapabilities,
      this.getAllRemoteParticipantIdentities,
    );
  }

  private async run<O extends SendOptions, T>(
    options: O | undefined,
    work: (stock: OutgoingDataStreamManager, options: O) => Promise<T>,
  ): Promise<T> {
    const copy = { ...options } as O;
    checkSendOptions(copy);
    copy.destinationIdentities &&= [...copy.destinationIdentities];
    return new SendCall(this.engine.data, copy.signal).run((call) =>
      work(this.through(call), copy),
    );
  }
}

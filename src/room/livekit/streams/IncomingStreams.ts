import {
  type DataPacket,
  DataStream_CompressionType,
  type DataStream_Header,
  type Encryption_Type,
} from '@livekit/protocol';
import type { RoomDataStreamOptions } from '../../../options';
import IncomingDataStreamManager from '../../data-stream/incoming/IncomingDataStreamManager';
import type { ByteStreamHandler, TextStreamHandler } from '../../data-stream/incoming/StreamReader';
import { DataStreamError, DataStreamErrorReason } from '../../errors';
import { Readiness } from '../../session/ports';
import { isDeflateRawCompressionSupported } from '../../utils';
import type { Received } from '../codec/incoming';
import { TRANSCRIPTION_TOPIC } from '../codec/topics';
import type { Cause, PacketConsumer, RoomData } from '../room/RoomData';

/** @mirrors room/data-stream/incoming/IncomingDataStreamManager.ts IncomingDataStreamManager.validateParticipantHasNoActiveDataStreams */
function fail(manager: IncomingDataStreamManager, identity: string, cause: Cause): void {
  for (const streams of [manager['byteStreamControllers'], manager['textStreamControllers']]) {
    for (const [id, stream] of streams) {
      if (stream.sendingParticipantIdentity !== identity) continue;
      streams.delete(id);
      const error =
        cause === 'gap'
          ? new DataStreamError(
              `Part of data stream ${id} was lost`,
              DataStreamErrorReason.Incomplete,
            )
          : new DataStreamError(
              `Participant ${identity} unexpectedly disconnected in the middle of sending data`,
              DataStreamErrorReason.AbnormalEnd,
            );
      const controllers = 'controller' in stream ? [stream.controller] : stream.controllers;
      controllers.forEach((controller) => controller.error(error));
    }
  }
}

/**
 * Upstream's manager of incoming streams, which also tells the session whether a packet has a
 * handler. It fails a stream only when that cannot complete, and not at every reconnect.
 */
export class IncomingStreams extends IncomingDataStreamManager implements PacketConsumer {
  /** Serves the SDK's own reader of transcriptions, which does not wait for the app's handler. */
  readonly tap: IncomingDataStreamManager;

  /** The packets that `tap` saw while they waited for a handler, and whether it took each. */
  private readonly tapped = new WeakMap<DataPacket, boolean>();

  constructor(
    private readonly data: RoomData,
    options?: RoomDataStreamOptions,
  ) {
    super(options);
    this.tap = new IncomingDataStreamManager(options);
    data.streams = this;
  }

  /** Holding streams back during a reconnect would let other packets overtake them. */
  override setConnected(connected: boolean): void {
    if (!connected) return;
    super.setConnected(true);
    this.tap.setConnected(true);
    this.data.wake();
  }

  override clearControllers(): void {
    super.clearControllers();
    super.setConnected(false);
    this.tap.clearControllers();
    this.tap.setConnected(false);
  }

  override registerTextStreamHandler(topic: string, callback: TextStreamHandler): void {
    super.registerTextStreamHandler(topic, callback);
    this.data.wake();
  }

  override registerByteStreamHandler(topic: string, callback: ByteStreamHandler): void {
    super.registerByteStreamHandler(topic, callback);
    this.data.wake();
  }

  override handleDataStreamPacket(packet: DataPacket, encryptionType: Encryption_Type): void {
    if (!this.tapped.has(packet)) this.showTap(packet, encryptionType);
    super.handleDataStreamPacket(packet, encryptionType);
  }

  /** @mirrors room/data-stream/incoming/IncomingDataStreamManager.ts IncomingDataStreamManager.handleStreamHeader */
  readiness({ packet, streamId = '', encryptionType }: Received, mayWait = true): Readiness {
    const { value, participantIdentity } = packet;
    if (!mayWait && (this.tapped.get(packet) ?? this.isForTap(packet))) return Readiness.Now;
    const open =
      this['textStreamControllers'].get(streamId) ?? this['byteStreamControllers'].get(streamId);
    if (value.case !== 'streamHeader')
      return open?.info.encryptionType === encryptionType ? Readiness.Now : Readiness.Never;
    const { contentHeader, topic } = value.value;
    const handlers =
      contentHeader.case === 'textHeader' ? 'textStreamHandlers' : 'byteStreamHandlers';
    if (!contentHeader.case || !this.canInflate(value.value)) return Readiness.Never;
    if (!this['isConnected'] || !this[handlers].has(topic)) return Readiness.Later;
    return open || this['hasTooManyOpenStreams'](participantIdentity)
      ? Readiness.Never
      : Readiness.Now;
  }

  preview({ packet, encryptionType }: Received): void {
    this.tapped.set(packet, this.isForTap(packet));
    this.showTap(packet, encryptionType);
  }

  /**
   * Fails this sender's open streams. Upstream does that on `ParticipantDisconnected`, which also
   * fires for a rejoin and can overtake packets that are still held.
   */
  interrupt(identity: string, cause: Cause): void {
    for (const manager of [this, this.tap]) fail(manager, identity, cause);
  }

  private showTap(packet: DataPacket, encryptionType: Encryption_Type): void {
    if (packet.value.case !== 'streamHeader' || this.isForTap(packet))
      this.tap.handleDataStreamPacket(packet, encryptionType);
  }

  private isForTap({ value }: DataPacket): boolean {
    if (value.case !== 'streamHeader')
      return this.tap['textStreamControllers'].has((value.value as { streamId: string }).streamId);
    const { topic, contentHeader } = value.value;
    return topic === TRANSCRIPTION_TOPIC && contentHeader.case === 'textHeader';
  }

  private canInflate({ compression, totalLength }: DataStream_Header): boolean {
    if (compression === DataStream_CompressionType.NONE) return true;
    return (
      compression === DataStream_CompressionType.DEFLATE_RAW &&
      isDeflateRawCompressionSupported() &&
      Number(totalLength ?? 0) <= this['maxPayloadByteLength']
    );
  }
}

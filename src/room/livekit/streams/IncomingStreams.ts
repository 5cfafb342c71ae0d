import type { DataPacket, Encryption_Type } from '@livekit/protocol';
import type { RoomDataStreamOptions } from '../../../options';
import { Unclaimed } from '../../core/receive/Unclaimed';
import IncomingDataStreamManager from '../../data-stream/incoming/IncomingDataStreamManager';
import type { ByteStreamHandler, TextStreamHandler } from '../../data-stream/incoming/StreamReader';
import { DataStreamError, DataStreamErrorReason } from '../../errors';
import { Timer } from '../../session/Timer';
import { clock } from '../platform/clock';
import type { RoomData } from '../room/RoomData';
import { runApp } from '../runApp';

type Cause = 'gap' | 'departure';

type HeaderKind = 'textHeader' | 'byteHeader' | undefined;

/** @mirrors room/data-stream/incoming/IncomingDataStreamManager.ts IncomingDataStreamManager.validateParticipantHasNoActiveDataStreams */
function fail(
  manager: IncomingDataStreamManager,
  identity: string,
  cause: Cause,
  onlyId?: string,
): boolean {
  let hasFailed = false;
  for (const streams of [manager['byteStreamControllers'], manager['textStreamControllers']]) {
    for (const [id, stream] of streams) {
      if (stream.sendingParticipantIdentity !== identity || id !== (onlyId ?? id)) continue;
      hasFailed = streams.delete(id);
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
  return hasFailed;
}

/** Keeps a stream until it has a handler, and ends it when it cannot complete, no sooner. */
export class IncomingStreams extends IncomingDataStreamManager {
  /** Each item replays one step of its stream. */
  private readonly unclaimed: Unclaimed<() => void>;

  /** Serves the streams that waited. This manager has already shown them to the SDK's own readers. */
  private readonly late: IncomingDataStreamManager;

  private readonly expiry = new Timer(clock, () => this.expire());

  constructor(data: RoomData, options?: RoomDataStreamOptions) {
    super(options);
    this.late = new IncomingDataStreamManager(options);
    this.late.setConnected(true);
    this.late['textStreamHandlers'] = this['textStreamHandlers'];
    this.late['byteStreamHandlers'] = this['byteStreamHandlers'];
    this.unclaimed = new Unclaimed(({ handler, identity }) =>
      data.engine.log.warn('dropping a stream: too much is waiting for a handler', {
        handler,
        identity,
      }),
    );
    // In place of `ParticipantDisconnected`, which also fires for a rejoin and overtakes held packets.
    data.onStreamsBroken = (identity, cause) => {
      const waiting = this.unclaimed.idsFrom(identity);
      for (const id of waiting)
        this.unclaimed.add(id, () => fail(this.late, identity, cause, id), 0);
      return [this, this.late].map((manager) => fail(manager, identity, cause)).includes(true);
    };
  }

  /** Holding streams back during a reconnect would let other packets overtake them. */
  override setConnected(connected: boolean): void {
    if (connected) super.setConnected(true);
  }

  override clearControllers(): void {
    super.clearControllers();
    super.setConnected(false);
    this.late.clearControllers();
    this.unclaimed.expire(Infinity);
    this.expiry.clear();
  }

  override registerTextStreamHandler(topic: string, callback: TextStreamHandler): void {
    super.registerTextStreamHandler(topic, callback);
    this.claim('textHeader', topic);
  }

  override registerByteStreamHandler(topic: string, callback: ByteStreamHandler): void {
    super.registerByteStreamHandler(topic, callback);
    this.claim('byteHeader', topic);
  }

  override handleDataStreamPacket(packet: DataPacket, encryptionType: Encryption_Type): void {
    if (this['isConnected']) this.holdIfUnclaimed(packet, encryptionType);
    super.handleDataStreamPacket(packet, encryptionType);
  }

  private holdIfUnclaimed(packet: DataPacket, encryptionType: Encryption_Type): void {
    const { unclaimed, late } = this;
    const { value, participantIdentity } = packet;
    const { streamId } = value.value as { streamId: string };
    const replay = (): void => late.handleDataStreamPacket(packet, encryptionType);
    if (value.case === 'streamHeader') {
      const { contentHeader, topic } = value.value;
      if (this.hasHandler(contentHeader.case, topic)) return;
      unclaimed.open(streamId, participantIdentity, `${contentHeader.case} ${topic}`, clock.now());
      this.expire();
    } else if (!unclaimed.has(streamId)) {
      return replay();
    }
    unclaimed.add(streamId, replay, packet.toBinary().length);
  }

  private hasHandler(kind: HeaderKind, topic: string): boolean {
    return this[kind === 'textHeader' ? 'textStreamHandlers' : 'byteStreamHandlers'].has(topic);
  }

  /** Not at once: the code that registers a handler does not expect it to run before it goes on. */
  private claim(kind: HeaderKind, topic: string): void {
    void Promise.resolve().then(() => {
      if (!this.hasHandler(kind, topic)) return;
      for (const { items } of this.unclaimed.claim(`${kind} ${topic}`)) items.forEach(runApp);
    });
  }

  private expire(): void {
    this.unclaimed.expire(clock.now());
    const { deadline } = this.unclaimed;
    if (deadline !== undefined) this.expiry.ensure(deadline - clock.now());
  }
}

import type { DataPacket, Encryption_Type } from '@livekit/protocol';
import type { RoomDataStreamOptions } from '../../options';
import IncomingDataStreamManager from '../data-stream/incoming/IncomingDataStreamManager';
import { DataStreamError, DataStreamErrorReason } from '../errors';
import type { BaseStreamInfo } from '../types';
import type { RoomDelivery } from './RoomDelivery';
import { Timer, now } from './time';

/** A stream that has declared its size and gets nothing for this long has lost its end. */
const STALL_TIMEOUT = 30_000;
const STALL_CHECK_INTERVAL = 5000;

interface OpenStream {
  readonly info: BaseStreamInfo;
  readonly sendingParticipantIdentity: string;
}

/** Ends incoming streams when delivery says that they cannot complete, and no sooner. */
export class IncomingStreams extends IncomingDataStreamManager {
  private readonly lastHeard = new WeakMap<OpenStream, number>();

  private readonly stallCheck = new Timer(() => this.failStalled());

  constructor(
    private readonly delivery: RoomDelivery,
    options?: RoomDataStreamOptions,
  ) {
    super(options);
    // In place of `ParticipantDisconnected`, which also fires for a rejoin and overtakes held packets.
    delivery.onStreamsBroken = (identity, cause) => {
      if (cause === 'departure') this.validateParticipantHasNoActiveDataStreams(identity);
      else this.fail((stream) => stream.sendingParticipantIdentity === identity);
    };
  }

  /** Holding streams back during a reconnect would let other packets overtake them. */
  override setConnected(connected: boolean): void {
    if (connected) super.setConnected(true);
  }

  override clearControllers(): void {
    super.clearControllers();
    super.setConnected(false);
    this.stallCheck.clear();
  }

  override handleDataStreamPacket(packet: DataPacket, encryptionType: Encryption_Type): void {
    super.handleDataStreamPacket(packet, encryptionType);
    const { streamId } = packet.value.value as { streamId: string };
    const stream =
      this['byteStreamControllers'].get(streamId) ?? this['textStreamControllers'].get(streamId);
    if (stream?.info.size) {
      this.lastHeard.set(stream, now());
      if (!this.stallCheck.isSet) this.stallCheck.set(STALL_CHECK_INTERVAL);
    }
  }

  /** Only for stock senders: a fork's stream is repaired or reported, however long it rests. */
  private failStalled(): void {
    const { peers } = this.delivery.session.delivery.roster;
    this.fail((stream) => {
      const heardAt = this.lastHeard.get(stream);
      if (heardAt === undefined || peers.get(stream.sendingParticipantIdentity)?.stream)
        return false;
      this.stallCheck.set(STALL_CHECK_INTERVAL);
      return now() > heardAt + STALL_TIMEOUT;
    });
  }

  private fail(isLost: (stream: OpenStream) => boolean): void {
    for (const streams of [this['byteStreamControllers'], this['textStreamControllers']]) {
      for (const [id, stream] of streams) {
        if (!isLost(stream)) continue;
        streams.delete(id);
        const error = new DataStreamError(
          `Part of data stream ${id} was lost`,
          DataStreamErrorReason.Incomplete,
        );
        const controllers = 'controller' in stream ? [stream.controller] : stream.controllers;
        controllers.forEach((controller) => controller.error(error));
      }
    }
  }
}

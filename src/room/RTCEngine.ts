import type { AddTrackRequest, DataPacket, ReconnectReason, TrackInfo } from '@livekit/protocol';
import type { InternalRoomOptions } from '../options';
import StockRTCEngine, { DataChannelKind, type EngineEventCallbacks } from './StockRTCEngine';
import { ConnectionError, ConnectionErrorReason } from './errors';
import { EngineEvent } from './events';
import { EngineData, type RoomPort } from './livekit/engine/EngineData';
import { PublicationOvertaken } from './livekit/engine/PublicationOvertaken';
import { afterRejoin, afterResume } from './livekit/engine/reconnected';
import { resolveOptions } from './livekit/options';

export * from './StockRTCEngine';

/** Upstream's engine, with its reliable channel driven by a `Session`. */
export default class RTCEngine extends StockRTCEngine {
  /**
   * A function, because neither reactive proxies nor `JSON.stringify` look into one.
   * @internal
   */
  readonly reliableData: () => EngineData;

  private awaitTransports = afterRejoin;

  constructor(options: InternalRoomOptions, room?: RoomPort) {
    super(options);
    const data = new EngineData(this, this['log'], resolveOptions(options.dataDelivery), room);
    this.reliableData = () => data;
  }

  /**
   * Not `async`: another promise per message would cost as much as encoding it.
   * @internal
   */
  override sendDataPacket(
    packet: DataPacket,
    kind: Exclude<DataChannelKind, DataChannelKind.DATA_TRACK_LOSSY>,
  ): Promise<void> {
    if (kind === DataChannelKind.RELIABLE) return this.reliableData().send(packet);
    // The server routes by the outer list, and cannot read the inner one once it is encrypted.
    if (this.e2eeManager && packet.value.case === 'user' && !packet.destinationIdentities.length) {
      packet.destinationIdentities = packet.value.value.destinationIdentities;
    }
    return super.sendDataPacket(packet, kind);
  }

  /** Upstream publishes again after a rejoin if told of a failed negotiation, and otherwise loses the track. */
  override addTrack(request: AddTrackRequest): Promise<TrackInfo> {
    const { pcManager } = this;
    return super.addTrack(request).catch((error) => {
      const isRejoining = this.pcManager !== pcManager && !this.isClosed;
      throw isRejoining ? new PublicationOvertaken() : error;
    });
  }

  override close(reason?: string): Promise<void> {
    this.reliableData().end();
    return super.close(reason);
  }

  override emit<E extends keyof EngineEventCallbacks>(
    event: E,
    ...args: Parameters<EngineEventCallbacks[E]>
  ): boolean {
    if (event !== EngineEvent.Disconnected) return super.emit(event, ...args);
    const data = this.reliableData();
    const isDraining = data.room?.isDraining;
    const wasBusy = data.end();
    // The app asked first, so its disconnect() decides the reason and what becomes of its tracks.
    if (isDraining) return true;
    if (!wasBusy || !data.room) return super.emit(event, ...args);
    // Taken now, because `close()` is about to remove them.
    const listeners = this.listeners(event) as Array<(...values: typeof args) => void>;
    data.room.disconnectSoon(() => listeners.forEach((listener) => listener(...args)));
    return true;
  }

  protected override handleDataMessage = ({ data }: MessageEvent): Promise<void> =>
    this.reliableData().downlink.handle(data);

  /** Upstream remembers a failure here for good, and every later lossy send rejects with it. */
  protected override async ensurePublisherConnected(kind: DataChannelKind): Promise<void> {
    try {
      await super.ensurePublisherConnected(kind);
    } catch (error) {
      this['publisherConnectionPromise'] = undefined;
      throw error;
    }
  }

  override async cleanupPeerConnections(): Promise<void> {
    await super.cleanupPeerConnections();
    this['publisherConnectionPromise'] = undefined;
  }

  protected override createDataChannels(negotiated?: boolean): void {
    super.createDataChannels(negotiated);
    this.reliableData().channelReplaced();
  }

  /** Called as soon as the server has answered a resume, with 0 if it has accepted nothing. */
  protected override async resendReliableMessagesForResume(lastMessageSeq: number): Promise<void> {
    this.reliableData().session.handle({ type: 'resumed', lastSequence: lastMessageSeq });
  }

  /** A server that refuses a resume is there, so the same attempt goes on to rejoin. */
  protected override async resumeConnection(reason?: ReconnectReason): Promise<void> {
    const signal = this['reconnectAbortController']?.signal;
    this.awaitTransports = afterResume;
    try {
      await super.resumeConnection(reason);
    } catch (error) {
      const isRefused =
        error instanceof ConnectionError && error.reason === ConnectionErrorReason.LeaveRequest;
      if (!isRefused || !signal) throw error;
      this.fullReconnectOnNext = false;
      await this.restartConnection(signal).catch((restartError) => {
        this.fullReconnectOnNext = true;
        throw restartError;
      });
    }
  }

  protected override async restartConnection(
    abortSignal: AbortSignal,
    regionUrl?: string,
  ): Promise<void> {
    this.awaitTransports = afterRejoin;
    await this.reliableData().live?.prepareRejoin();
    // Upstream sends a Leave on an open socket, and agents take that for a hang-up.
    if (this['options'].seamlessReconnect && !abortSignal.aborted && !this.client.isDisconnected)
      await this.client.close();
    return super.restartConnection(abortSignal, regionUrl);
  }

  protected override waitForPCReconnected(): Promise<void> {
    return super.waitForPCReconnected(this.awaitTransports(this));
  }
}

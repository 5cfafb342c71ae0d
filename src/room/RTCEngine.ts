import type { AddTrackRequest, DataPacket, ReconnectReason, TrackInfo } from '@livekit/protocol';
import type { InternalRoomOptions } from '../options';
import type { NonSharedUint8Array } from '../type-polyfills/non-shared-typed-arrays';
import StockRTCEngine, {
  DataChannelKind,
  type EngineEventCallbacks,
  type RegionStrategy,
} from './StockRTCEngine';
import { ConnectionError, ConnectionErrorReason, SignalReconnectError } from './errors';
import { EngineEvent } from './events';
import { EngineData, type RoomPort } from './livekit/engine/EngineData';
import { PublicationOvertaken } from './livekit/engine/PublicationOvertaken';
import { afterRejoin, isSignalDown } from './livekit/engine/reconnected';
import { resolveOptions } from './livekit/options';
import { clock } from './livekit/platform/clock';
import { Reconnector } from './livekit/reconnect/Reconnector';
import { Resume } from './livekit/reconnect/Resume';

export * from './StockRTCEngine';

/** Upstream's engine, with its reliable channel driven by a `Session`, and its retries by a `Reconnector`. */
export default class RTCEngine extends StockRTCEngine {
  /**
   * A function, because neither reactive proxies nor `JSON.stringify` look into one.
   * @internal
   */
  readonly reliableData: () => EngineData;

  /** @internal */
  readonly reconnector: () => Reconnector;

  /**
   * Set by the room.
   * @internal
   */
  rejoinsWithoutLeave?: () => boolean;

  /**
   * The current resume, unset during a rejoin. A function for the same reason as `reliableData`.
   */
  private resume?: () => Resume;

  constructor(options: InternalRoomOptions, room?: RoomPort) {
    super(options);
    const data = new EngineData(this, this['log'], resolveOptions(options.dataDelivery), room);
    this.reliableData = () => data;
    const reconnector = new Reconnector(this);
    this.reconnector = () => reconnector;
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
    if (this.dropsLossy(kind)) return Promise.resolve();
    // The server routes by the outer list, and cannot read the inner one once it is encrypted.
    if (this.e2eeManager && packet.value.case === 'user' && !packet.destinationIdentities.length) {
      packet.destinationIdentities = packet.value.value.destinationIdentities;
    }
    return super.sendDataPacket(packet, kind);
  }

  /** @internal */
  override async sendDataTrackFrame(bytes: NonSharedUint8Array): Promise<void> {
    if (!this.dropsLossy(DataChannelKind.DATA_TRACK_LOSSY)) await super.sendDataTrackFrame(bytes);
  }

  /**
   * Also resolves when a rejoin begins. Upstream would go on polling the closed transport.
   * @internal
   */
  override ensureDataTransportConnected(
    kind: DataChannelKind,
    subscriber?: boolean,
  ): Promise<void> {
    return new Promise((resolve, reject) => {
      this.once(EngineEvent.Restarting, resolve);
      super
        .ensureDataTransportConnected(kind, subscriber)
        .then(resolve, reject)
        .finally(() => this.off(EngineEvent.Restarting, resolve));
    });
  }

  /** @internal */
  override setRegionStrategy(strategy: RegionStrategy | undefined): void {
    this.reconnector().regions = strategy;
    super.setRegionStrategy(strategy);
  }

  override updateMuteStatus(trackSid: string, muted: boolean): void {
    if (muted) this.reconnector().mutes.mutedByUs(trackSid);
    super.updateMuteStatus(trackSid, muted);
  }

  /**
   * Turns a failure that a rejoin caused into a `NegotiationError`. After that error upstream
   * publishes the track again, and after any other it loses the track.
   */
  override addTrack(request: AddTrackRequest): Promise<TrackInfo> {
    const { pcManager } = this;
    return super.addTrack(request).catch((error) => {
      const isRejoining = this.pcManager !== pcManager && !this.isClosed;
      throw isRejoining ? new PublicationOvertaken() : error;
    });
  }

  override close(reason?: string): Promise<void> {
    this.reliableData().end();
    // An engine that has not joined yet can still be used.
    if (!this.isClosed) this.reconnector().close();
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
    // The app's `disconnect()` is under way, and decides the reason and what becomes of its tracks.
    if (isDraining) return true;
    if (!wasBusy || !data.room) return super.emit(event, ...args);
    // Copy the listeners now, because `close()` is about to remove them.
    const listeners = this.listeners(event) as Array<(...values: typeof args) => void>;
    data.room.disconnectSoon(() => listeners.forEach((listener) => listener(...args)));
    return true;
  }

  protected override handleDataMessage = ({ data }: MessageEvent): Promise<void> => {
    this.reconnector().heardData();
    return this.reliableData().downlink.handle(data);
  };

  /**
   * Clears upstream's cached promise after a failure, or every later lossy send would reject with
   * it.
   */
  protected override async ensurePublisherConnected(kind: DataChannelKind): Promise<void> {
    // During a reconnect upstream would negotiate without signalling, and that failure forces a
    // rejoin.
    if (this.reconnector().isAway) return;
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

  protected override attemptReconnect(reason?: ReconnectReason): Promise<void> {
    const run = (): Promise<void> => super.attemptReconnect(reason);
    return this.isClosed || this['attemptingReconnect'] ? run() : this.reconnector().attempt(run);
  }

  /** If the server refuses the resume it is reachable, so the same attempt goes on to rejoin. */
  protected override async resumeConnection(reason?: ReconnectReason): Promise<void> {
    const signal = this['reconnectAbortController']?.signal;
    const regionUrl = this.reconnector().takeRegionUrl();
    if (regionUrl && signal) return this.rejoinInstead(signal, regionUrl);
    const resume = new Resume(this);
    this.resume = () => resume;
    try {
      await super.resumeConnection(reason);
    } catch (error) {
      const isRefused =
        error instanceof ConnectionError && error.reason === ConnectionErrorReason.LeaveRequest;
      if (!isRefused || !signal) throw error;
      await this.rejoinInstead(signal);
    }
  }

  protected override negotiateResume(): Promise<void> {
    return this.resume!().negotiate();
  }

  protected override async restartConnection(
    abortSignal: AbortSignal,
    regionUrl?: string,
  ): Promise<void> {
    this.resume = undefined;
    await this.reliableData().live?.prepareRejoin();
    // Close the socket first, or upstream would send a Leave on it.
    if (this.rejoinsWithoutLeave?.() && !abortSignal.aborted && !this.client.isDisconnected)
      await this.client.close();
    return super.restartConnection(abortSignal, regionUrl);
  }

  protected override async waitForPCReconnected(): Promise<void> {
    if (!this.resume) return super.waitForPCReconnected(afterRejoin(this));
    const reconnector = this.reconnector();
    const start = clock.now();
    try {
      await super.waitForPCReconnected(this.resume().connected(reconnector.transportWait));
    } catch (error) {
      reconnector.transportWait += clock.now() - start;
      // After this error upstream resumes again, and after any other it rejoins.
      const mayResume =
        isSignalDown(this) && reconnector.transportWait < this.peerConnectionTimeout;
      throw mayResume ? new SignalReconnectError('signalling was lost during a resume') : error;
    }
  }

  private async rejoinInstead(signal: AbortSignal, regionUrl?: string): Promise<void> {
    this.fullReconnectOnNext = false;
    await this.restartConnection(signal, regionUrl).catch((error) => {
      this.fullReconnectOnNext = true;
      throw error;
    });
  }

  /** During a reconnect, lossy data is dropped rather than kept until its channel is open again. */
  private dropsLossy(kind: DataChannelKind): boolean {
    return this.reconnector().isAway && this.dataChannelForKind(kind)?.readyState !== 'open';
  }
}

import type { DataPacket } from '@livekit/protocol';
import type { InternalRoomOptions } from '../options';
import StockRTCEngine, { DataChannelKind, type EngineEventCallbacks } from './StockRTCEngine';
import type { Bytes } from './delivery/protobuf';
import { Link } from './delivery/types';
import { EngineEvent } from './events';
import { DataSession } from './reliable/DataSession';
import type { RoomDelivery } from './reliable/RoomDelivery';
import { ServerReceipts } from './reliable/ServerReceipts';
import { closeBarrier, isAlive } from './reliable/barrier';
import { resolveOptions } from './reliable/options';
import { Timer, nextTask, now, withDeadline } from './reliable/time';

export * from './StockRTCEngine';

/** Upstream's limit, whatever the SDP allows. */
const MAX_PACKET_SIZE = 64_000;
const REJOIN_BARRIER_TIMEOUT = 1000;
/** The share of `drainTimeout` for the queue and for forks. The close barrier gets the rest. */
const DRAIN_FLUSH_SHARE = 0.75;
/** How long a channel may stay closed before we change sessions. */
const CLOSED_CHANNEL_TIMEOUT = 3000;
/** A channel that closes again this soon is not worth reopening. */
const MIN_REOPEN_INTERVAL = 1000;

const isClosed = (channel?: RTCDataChannel): boolean => !!channel?.readyState?.startsWith('clos');

/** Upstream's engine, with its reliable channel driven by the delivery rules. */
export default class RTCEngine extends StockRTCEngine {
  /** @internal */
  data: DataSession;

  /** What the server is doing with our session. Reliable data flows only while it is `live`. */
  private phase: 'joining' | 'live' | 'resuming' | 'leaving' = 'joining';

  /** Ends a drain or a barrier that is no longer of use. */
  private readonly left = new AbortController();

  private receipts?: ServerReceipts;

  private reopenedAt = -Infinity;

  /** Set while a Blob is being read, so that later messages wait their turn. */
  private reading?: Promise<void>;

  private readonly closedChannelTimer = new Timer(() => this.handleClosedChannel());

  constructor(
    options: InternalRoomOptions,
    private readonly room?: RoomDelivery,
  ) {
    super(options);
    this.data = this.createSession(resolveOptions(options.dataDelivery));
    // These run before the room's listeners, so delivery hears of a peer before the app does.
    this.on(EngineEvent.Joined, ({ participant, otherParticipants, room: info }) =>
      this.data.join(participant, otherParticipants, info?.sid),
    )
      .on(EngineEvent.ParticipantUpdate, (infos) => {
        this.data.update(infos);
        this.syncLink();
      })
      .on(EngineEvent.SignalConnected, () => this.setPhase('live'))
      .on(EngineEvent.Resuming, () => this.setPhase('resuming'))
      .on(EngineEvent.Restarting, () => {
        this.setPhase('joining');
        this.data.delivery.loseSession();
      })
      .on(EngineEvent.RoomMoved, ({ participant, otherParticipants, room: info }) => {
        const { lastSequence } = this.data.delivery.sender;
        this.data.end(true);
        this.receipts?.stop();
        this.data = this.createSession(this.data.options);
        this.data.delivery.sender.restart(lastSequence);
        this.data.join(
          participant ?? this.latestJoinResponse?.participant,
          otherParticipants,
          info?.sid,
        );
        this.syncLink();
      })
      .on(EngineEvent.TransportsCreated, (publisher, subscriber) => {
        publisher['_pc']?.addEventListener?.('connectionstatechange', this.syncLink);
        subscriber?.['_pc']?.addEventListener?.('connectionstatechange', this.syncLink);
        subscriber?.['_pc']?.addEventListener?.('datachannel', ({ channel }) => {
          channel.addEventListener('open', this.syncLink);
          channel.addEventListener('close', this.syncLink);
          nextTask(this.syncLink);
        });
      });
  }

  /** @internal */
  get maxPacketSize(): number {
    const negotiated = this.pcManager?.getMaxPublisherMessageSize() ?? MAX_PACKET_SIZE;
    return negotiated === 0 ? Infinity : Math.min(negotiated, MAX_PACKET_SIZE);
  }

  /** @internal */
  get needsDrain(): boolean {
    const { options, delivery, flusher } = this.data;
    return (
      this.phase !== 'leaving' && options.drainTimeout > 0 && (!delivery.isIdle || flusher.hasCalls)
    );
  }

  private get channel(): RTCDataChannel | undefined {
    return this.dataChannels.reliable.channelHandle;
  }

  private get connection(): RTCPeerConnection | undefined {
    return this.pcManager?.publisher?.['_pc'] ?? undefined;
  }

  /** @internal */
  override async sendDataPacket(
    packet: DataPacket,
    kind: Exclude<DataChannelKind, DataChannelKind.DATA_TRACK_LOSSY>,
  ): Promise<void> {
    if (kind === DataChannelKind.RELIABLE) return this.data.sender.send(packet);
    this.data.assertConnected();
    // The server routes by the outer list, and cannot read the inner one once it is encrypted.
    if (this.e2eeManager && packet.value.case === 'user' && !packet.destinationIdentities.length) {
      packet.destinationIdentities = packet.value.value.destinationIdentities;
    }
    return super.sendDataPacket(packet, kind);
  }

  /**
   * Upstream's filter on the wire sequence.
   * @internal
   */
  isRepeat({ sequence, participantSid }: DataPacket): boolean {
    if (!sequence || !participantSid) return false;
    if (sequence <= (this.reliableReceivedState.get(participantSid) ?? 0)) return true;
    this.reliableReceivedState.set(participantSid, sequence);
    return false;
  }

  /**
   * Gives what was published up to `drainTimeout` to arrive, and stops sending.
   * @internal
   */
  async drain(): Promise<void> {
    const { drainTimeout } = this.data.options;
    const { signal } = this.left;
    await withDeadline(drainTimeout, signal, async (deadline) => {
      await withDeadline(drainTimeout * DRAIN_FLUSH_SHARE, signal, (flushDeadline) =>
        this.data.flusher.flush({ signal: flushDeadline }, true).catch(() => {}),
      );
      this.data.delivery.sayBye();
      await this.closeChannel(deadline, 'leaving');
    });
  }

  /** @internal */
  stopSending(): void {
    this.data.delivery.sayBye();
    this.setPhase('leaving');
    this.left.abort();
  }

  override close(reason?: string): Promise<void> {
    this.endSession();
    return super.close(reason);
  }

  override emit<E extends keyof EngineEventCallbacks>(
    event: E,
    ...args: Parameters<EngineEventCallbacks[E]>
  ): boolean {
    if (event !== EngineEvent.Disconnected || !this.endSession() || !this.room) {
      return super.emit(event, ...args);
    }
    // Taken now, because `close()` is about to remove them.
    const listeners = this.listeners(event) as Array<(...values: typeof args) => void>;
    this.room.disconnectSoon(() => listeners.forEach((listener) => listener(...args)));
    return true;
  }

  override async cleanupPeerConnections(): Promise<void> {
    await super.cleanupPeerConnections();
    this.publisherConnectionPromise = undefined;
  }

  protected override handleDataMessage = async ({ data }: MessageEvent): Promise<void> => {
    if (data instanceof ArrayBuffer && !this.reading) return this.receive(data);
    const reading = (this.reading = Promise.resolve(this.reading)
      .then(async () => this.receive(data instanceof ArrayBuffer ? data : await data.arrayBuffer()))
      .catch((error) => this.log.error('unsupported data type', { data, error })));
    await reading;
    if (this.reading === reading) this.reading = undefined;
  };

  /** Upstream remembers a failure here for good, and every later send rejects with it. */
  protected override async ensurePublisherConnected(kind: DataChannelKind): Promise<void> {
    try {
      await super.ensurePublisherConnected(kind);
    } catch (error) {
      this.publisherConnectionPromise = undefined;
      throw error;
    }
  }

  protected override createDataChannels(negotiated?: boolean): void {
    super.createDataChannels(negotiated);
    const { channel } = this;
    channel?.addEventListener('open', this.syncLink);
    channel?.addEventListener('close', this.syncLink);
    channel?.addEventListener('bufferedamountlow', () => this.data.delivery.drained());
    // What the channel before it still held is lost. The server drops what it already has.
    this.data.delivery.resume(0);
    this.syncLink();
  }

  /** Called as soon as the server has answered a resume, with 0 if it has accepted nothing. */
  protected override async resendReliableMessagesForResume(lastMessageSeq: number): Promise<void> {
    this.data.delivery.resume(lastMessageSeq);
    if (this.phase === 'resuming') this.setPhase('live');
  }

  protected override async restartConnection(
    abortSignal: AbortSignal,
    regionUrl?: string,
  ): Promise<void> {
    // After a resume that the server did not answer, there is nobody to answer a barrier either.
    if (this.phase === 'live' && this.data.delivery.hasUnaccepted) {
      await withDeadline(REJOIN_BARRIER_TIMEOUT, this.left.signal, (deadline) =>
        this.closeChannel(deadline, 'joining'),
      );
    }
    return super.restartConnection(abortSignal, regionUrl);
  }

  private createSession(options: DataSession['options']): DataSession {
    this.room?.reset();
    return new DataSession(this, this.room, options, this.log, {
      send: (packet) => {
        // Native wrappers return false where browsers throw.
        if ((this.channel!.send as (data: Bytes) => unknown)(packet) === false) {
          throw new Error('send() returned false');
        }
      },
      bufferedAmount: () => {
        const { channel } = this;
        if (channel?.readyState === 'open') return channel.bufferedAmount;
        // A local close() fires no event until it completes.
        nextTask(this.syncLink);
        return Infinity;
      },
      written: () => {
        this.receipts?.watch();
        const { reliable } = this.dataChannels;
        if (reliable['bufferStatusLow'] && this.channel!.bufferedAmount > reliable.lowWaterMark) {
          // Later, because the app's listener must not run inside the delivery rules.
          void Promise.resolve().then(() => reliable.refreshBufferStatus());
        }
      },
      barrier: () => {
        // Servers with negotiated channels have not been tried with an in-band one.
        if (this.dataChannels.publisherChannelsNegotiated) return;
        this.receipts?.prove().catch((error) => this.log.debug('no receipt', { error }));
      },
      rejoin: () => nextTask(() => this.isReconnecting || this.reconnect()),
    });
  }

  private get isReconnecting(): boolean {
    return this.attemptingReconnect || this.pendingReconnect;
  }

  private endSession(): boolean {
    this.setPhase('leaving');
    this.left.abort();
    return this.data.end();
  }

  private receive(data: ArrayBuffer): void {
    if (!this.data.isEnded) this.data.receiver.receive(new Uint8Array(data));
  }

  private setPhase(phase: RTCEngine['phase']): void {
    if (this.phase !== 'leaving') this.phase = phase;
    this.syncLink();
  }

  /** Stops writing, and closes the reliable channel if that can prove what the server has. */
  private async closeChannel(signal: AbortSignal, phase: RTCEngine['phase']): Promise<void> {
    const { channel, connection } = this;
    const { delivery } = this.data;
    const canProve = delivery.isCaughtUp && channel?.readyState === 'open';
    this.setPhase(phase);
    if (canProve && delivery.hasUnaccepted && (await closeBarrier(channel, connection!, signal))) {
      delivery.accept(delivery.numbering.last);
    }
  }

  /**
   * Tells the delivery rules whether the channel can be written, and sees to it that it can.
   * @internal
   */
  readonly syncLink = (): void => {
    const { data, channel, connection } = this;
    const { delivery } = data;
    const subscriber = this.subscriberPrimary ? this.pcManager?.subscriber : undefined;
    const downlink = subscriber && this.dataChannelForKind(DataChannelKind.RELIABLE, true);
    const isLive =
      this.phase === 'live' &&
      (!subscriber ||
        (downlink?.readyState === 'open' && subscriber.getConnectionState() === 'connected'));
    const isNeeded = delivery.speaks || data.stats.queued > 0;

    const isReconnect =
      !data.opening && this.phase !== 'leaving' && (!isLive || channel || isNeeded);
    let link = isReconnect ? Link.Down : Link.Waiting;
    if (isLive && channel?.readyState === 'open' && connection?.connectionState === 'connected') {
      link = Link.Open;
    }
    if (link !== delivery.link && !data.isEnded) {
      this.receipts?.stop();
      this.receipts = link === Link.Open ? new ServerReceipts(delivery, connection!) : undefined;
      this.receipts?.watch();
      if (link === Link.Open) data.opened();
      delivery.setLink(link);
    }

    if (this.phase !== 'live' || !(isClosed(channel) || isClosed(downlink))) {
      this.closedChannelTimer.clear();
    } else if (!this.closedChannelTimer.isSet) {
      this.closedChannelTimer.set(CLOSED_CHANNEL_TIMEOUT);
    }
    if (isLive && !channel && isNeeded) {
      // With two peer connections, the publishing one is negotiated on demand.
      this.ensurePublisherConnected(DataChannelKind.RELIABLE).catch((error) =>
        this.log.debug('could not open the reliable channel', { error }),
      );
    } else if (
      isLive &&
      channel?.readyState === 'closed' &&
      connection &&
      this.mayReopen(connection)
    ) {
      this.reopenedAt = now();
      this.createDataChannels();
    }
  };

  private mayReopen(connection: RTCPeerConnection): boolean {
    return (
      isAlive(connection) &&
      !this.dataChannels.publisherChannelsNegotiated &&
      now() > this.reopenedAt + MIN_REOPEN_INTERVAL
    );
  }

  private handleClosedChannel(): void {
    if (this.isReconnecting) this.closedChannelTimer.set(CLOSED_CHANNEL_TIMEOUT);
    else this.reconnect();
  }
}

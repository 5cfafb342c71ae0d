import type { StructuredLogger } from '../../../logger';
import type StockRTCEngine from '../../StockRTCEngine';
import type { TransportSample } from '../../core/events';
import type { Bytes } from '../../core/wire/protobuf';
import { DataChannelKind } from '../../data-channel/types';
import { EngineEvent } from '../../events';
import { ChannelState, type Transport } from '../../session/ports';
import { clock } from '../platform/clock';
import { closeBarrier, isAlive } from './barrier';
import { sampleTransport } from './transportStats';

/** Upstream's limit, whatever the SDP allows. */
const MAX_PACKET_SIZE = 64_000;
const SCRATCH_LABEL = '_flush';

const isClosed = (channel?: RTCDataChannel): boolean => !!channel?.readyState?.startsWith('clos');

/** The engine's reliable channel and the connection under it. */
export class RtcTransport implements Transport {
  private isBufferHigh = false;

  private readonly changed = (): void => this.onEvent('channelChanged');

  constructor(
    private readonly engine: StockRTCEngine,
    private readonly log: StructuredLogger,
    private readonly onEvent: (type: 'channelChanged' | 'bufferLow') => void,
  ) {
    const { changed } = this;
    engine.on(EngineEvent.TransportsCreated, (publisher, subscriber) => {
      publisher['_pc']?.addEventListener?.('connectionstatechange', changed);
      subscriber?.['_pc']?.addEventListener?.('connectionstatechange', changed);
      subscriber?.['_pc']?.addEventListener?.('datachannel', ({ channel }) => {
        channel.addEventListener('open', changed);
        channel.addEventListener('close', changed);
        clock.nextTask(changed);
      });
    });
  }

  /** Call it when the engine has made a new channel. */
  watchChannel(): void {
    const { channel, changed } = this;
    this.isBufferHigh = false;
    channel?.addEventListener('open', changed);
    channel?.addEventListener('close', changed);
    channel?.addEventListener('bufferedamountlow', () => {
      this.isBufferHigh = false;
      this.onEvent('bufferLow');
    });
  }

  state(): ChannelState {
    const { engine, channel, connection } = this;
    const { pcManager } = engine;
    const subscriber = pcManager?.mode === 'subscriber-primary' ? pcManager.subscriber : undefined;
    const downlink = subscriber && engine.dataChannelForKind(DataChannelKind.RELIABLE, true);
    const canReceive =
      !subscriber ||
      (downlink?.readyState === 'open' && subscriber.getConnectionState() === 'connected');
    if (isClosed(channel) || isClosed(downlink)) {
      const canReopen =
        canReceive && channel?.readyState === 'closed' && connection && isAlive(connection);
      return canReopen ? ChannelState.Closed : ChannelState.Broken;
    }
    if (!canReceive || !connection) return ChannelState.Connecting;
    if (!channel) return ChannelState.Absent;
    const isOpen = channel.readyState === 'open' && connection.connectionState === 'connected';
    return isOpen ? ChannelState.Open : ChannelState.Connecting;
  }

  open(): void {
    // Reopen in-band even if the first channel was pre-negotiated: the server creates its end of a
    // pre-negotiated channel only once.
    if (this.channel) return this.engine['createDataChannels'](false);
    this.engine
      .ensureDataTransportConnected(DataChannelKind.RELIABLE, false)
      .catch((error) => this.log.debug('could not open the reliable channel', { error }));
  }

  send(packet: Bytes): void {
    // Native wrappers return false where browsers throw.
    if ((this.channel!.send as (data: Bytes) => unknown)(packet) === false) {
      throw new Error('send() returned false');
    }
    if (!this.isBufferHigh) this.watchBuffer();
  }

  bufferedAmount(): number {
    const { channel } = this;
    if (channel?.readyState === 'open') return channel.bufferedAmount;
    // A local close() fires no event until it completes.
    clock.nextTask(this.changed);
    return Infinity;
  }

  async barrier(signal: AbortSignal): Promise<boolean> {
    try {
      return await this.closeBarrier(this.connection!.createDataChannel(SCRATCH_LABEL), signal);
    } catch (error) {
      this.log.debug('could not open a scratch channel', { error });
      return false;
    }
  }

  close(signal: AbortSignal): Promise<boolean> {
    return this.closeBarrier(this.channel!, signal);
  }

  async sample(): Promise<TransportSample | undefined> {
    const { connection } = this;
    const sample = connection && (await sampleTransport(this.engine.pcManager!.publisher));
    return connection && isAlive(connection) ? sample : undefined;
  }

  rejoin(): void {
    const { engine } = this;
    if (!engine['attemptingReconnect'] && !engine.pendingReconnect) engine.reconnect();
  }

  maxPacketSize(): number {
    const negotiated = this.engine.pcManager?.getMaxPublisherMessageSize() ?? MAX_PACKET_SIZE;
    return negotiated === 0 ? Infinity : Math.min(negotiated, MAX_PACKET_SIZE);
  }

  private closeBarrier(channel: RTCDataChannel, signal: AbortSignal): Promise<boolean> {
    const sibling = this.engine.dataChannelForKind(DataChannelKind.LOSSY);
    return closeBarrier(channel, this.connection!, sibling, signal);
  }

  /** Keeps `DCBufferStatusChanged` as it is upstream. */
  private watchBuffer(): void {
    const { reliable } = this.engine['dataChannels'];
    this.isBufferHigh = this.channel!.bufferedAmount > reliable.lowWaterMark;
    // Deferred, because the app's listener must not run in the middle of the session's write.
    if (this.isBufferHigh) void Promise.resolve().then(() => reliable.refreshBufferStatus());
  }

  private get channel(): RTCDataChannel | undefined {
    return this.engine['dataChannels'].reliable.channelHandle;
  }

  private get connection(): RTCPeerConnection | undefined {
    return this.engine.pcManager?.publisher?.['_pc'] ?? undefined;
  }
}

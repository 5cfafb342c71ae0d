import { Ping, ReconnectReason, protoInt64 } from '@livekit/protocol';
import { SignalConnectionState } from '../../../api/SignalClient';
import type StockRTCEngine from '../../StockRTCEngine';
import { EngineEvent } from '../../events';
import { Fallback } from '../../reconnect/Fallback';
import { type Finding, Liveness } from '../../reconnect/Liveness';
import { Timer } from '../../session/Timer';
import { inboundStatsOf, requiredTransports } from '../engine/transportStats';
import { clock } from '../platform/clock';
import { StalledSocket } from './StalledSocket';
import { httpProbe } from './httpProbe';

/** Runs `Liveness` on an engine while its signalling is connected, and starts the reconnect. */
export class Watchdog {
  readonly liveness = new Liveness();

  private readonly timer = new Timer(clock, () => void this.check());

  /** The socket that went silent, until another has taken its place at the server. */
  stalled?: StalledSocket;

  private fallback = new Fallback(0);

  constructor(
    private readonly engine: StockRTCEngine,
    private readonly closed: AbortSignal,
    private readonly onDead: (reason: ReconnectReason) => void,
  ) {
    const start = (): void => {
      this.closeStalled();
      this.fallback.resumed();
      this.liveness.start(clock.now());
      this.schedule();
    };
    // The first connect() has its own deadlines, and reports its own failure.
    engine
      .on(EngineEvent.Connected, start)
      .on(EngineEvent.SignalResumed, start)
      .on(EngineEvent.SignalRestarted, start)
      .on(EngineEvent.TransportsCreated, () => (this.fallback = new Fallback(clock.now())));
    closed.addEventListener('abort', () => {
      this.timer.clear();
      this.closeStalled();
    });
  }

  private get isWatching(): boolean {
    const { currentState } = this.engine.client;
    return !this.closed.aborted && currentState === SignalConnectionState.CONNECTED;
  }

  private closeStalled(): void {
    this.stalled?.close();
    this.stalled = undefined;
  }

  private schedule(): void {
    if (this.isWatching) this.timer.set(this.liveness.dueAt - clock.now());
  }

  private async check(): Promise<void> {
    const { engine, liveness } = this;
    const transports = requiredTransports(engine);
    if (liveness.needsInboundStats(clock.now())) {
      const inbound = await inboundStatsOf(transports);
      liveness.received(clock.now(), inbound);
    }
    if (!this.isWatching) return;
    // A reconnect under way has its own deadline for the transports.
    const isDisconnected =
      !engine['attemptingReconnect'] &&
      !engine.pendingReconnect &&
      !this.fallback.isWaiting(clock.now()) &&
      transports.some((transport) => transport.getConnectionState() === 'disconnected');
    const finding = liveness.check(clock.now(), isDisconnected);
    this.schedule();
    if (finding) await this.act(finding);
  }

  private async act(finding: Finding): Promise<void> {
    const { engine, liveness } = this;
    const { client } = engine;
    if (finding === 'ping') {
      const [timestamp, rtt] = [Date.now(), client.rtt].map((each) => protoInt64.parse(each));
      // Bypass the signal client's queue, which holds requests until a resume is complete.
      return client['sendRequest']({ case: 'pingReq', value: new Ping({ timestamp, rtt }) }, true);
    }
    if (finding === 'httpProbe') {
      const startedAt = clock.now();
      if (!(await httpProbe(engine['url']!, this.closed))) return;
      liveness.httpProbeAnswered(startedAt);
      if (this.isWatching) this.timer.set(0);
      return;
    }
    const isSignal = finding === 'signalDead';
    const reason = isSignal ? ReconnectReason.RR_SIGNAL_DISCONNECTED : this.reasonToRestart();
    if (reason === undefined) return;
    // Emit now, so that the app sees the reconnect and sends are queued during the policy's first
    // delay.
    if (!engine['attemptingReconnect'] && !engine.pendingReconnect)
      engine.emit(EngineEvent.Resuming);
    if (isSignal) {
      this.stalled = client.ws && new StalledSocket(client.ws);
      // Upstream would tell the engine only after waiting for the dead socket to close.
      client.onClose = undefined;
      void client['handleOnClose']('the server has gone silent');
    }
    engine['handleDisconnect'](isSignal ? 'signal' : 'peerconnection', reason);
    this.onDead(reason);
  }

  /** The reason to give for an ICE restart, or nothing to wait for the server's fallback to TCP. */
  private reasonToRestart(): ReconnectReason | undefined {
    const action = this.fallback.died(clock.now());
    if (action === 'wait') return undefined;
    if (action === 'restart') return ReconnectReason.RR_UNKNOWN;
    return this.engine.pcManager?.subscriber?.getConnectionState() === 'disconnected'
      ? ReconnectReason.RR_SUBSCRIBER_FAILED
      : ReconnectReason.RR_PUBLISHER_FAILED;
  }
}

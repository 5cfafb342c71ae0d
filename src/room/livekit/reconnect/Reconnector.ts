import { ReconnectReason } from '@livekit/protocol';
import type { ReconnectContext, ReconnectPolicy } from '../../ReconnectPolicy';
import type StockRTCEngine from '../../StockRTCEngine';
import type { RegionStrategy } from '../../StockRTCEngine';
import { roomConnectOptionDefaults } from '../../defaults';
import { EngineEvent } from '../../events';
import { RetryBudget, TRIES } from '../../reconnect/RetryBudget';
import { type RetryAction, RetryScheduler } from '../../reconnect/RetryScheduler';
import { DROPPED_AFTER } from '../../reconnect/lifetime';
import { Timer } from '../../session/Timer';
import { clock } from '../platform/clock';
import { Mutes } from './Mutes';
import { OwnUpdates } from './OwnUpdates';
import { UnsetPolicy } from './UnsetPolicy';
import { Watchdog } from './Watchdog';
import { departureTimeoutOf } from './departureTimeout';
import { findRegion } from './findRegion';
import { httpProbe } from './httpProbe';

interface Outage {
  readonly startedAt: number;
  readonly scheduler: RetryScheduler;
  readonly budget: RetryBudget;
  readonly ending: AbortController;
  /** What the watchdog found, for the first attempt to tell the server. */
  reason?: ReconnectReason;
  isSeekingRegion?: boolean;
  /** Another region that has answered. */
  regionUrl?: string;
}

/**
 * Drives an engine's reconnects. A `Watchdog` detects a dead connection, and a `RetryScheduler` starts
 * attempts sooner than upstream's back-off would.
 */
export class Reconnector {
  /** True from `Resuming` or `Restarting` until the engine has reconnected. */
  isAway = false;

  /** How long the resumes of this outage have waited for the transports. */
  transportWait = 0;

  /** Set on LiveKit Cloud. */
  regions?: RegionStrategy;

  readonly mutes = new Mutes(() => this.isAway);

  readonly updates: OwnUpdates;

  private readonly closing = new AbortController();

  private readonly watchdog: Watchdog;

  private readonly timer = new Timer(clock, () => this.poll());

  /** False under an app's own policy, which decides every wait and the end. */
  private readonly usesDefaultPolicy: boolean;

  private outage?: Outage;

  /** Aborts the WebSocket that a reconnect is opening. Unset if there is none. */
  private abandon?: () => void;

  constructor(private readonly engine: StockRTCEngine) {
    this.updates = new OwnUpdates(engine);
    const policy: ReconnectPolicy = engine['reconnectPolicy'];
    this.usesDefaultPolicy = policy instanceof UnsetPolicy;
    if (this.usesDefaultPolicy)
      engine['reconnectPolicy'] = { nextRetryDelayInMs: (at) => this.nextWait(policy, at) };
    // Skip the first back-off delay: detecting the silence took time, and has already spread the
    // clients out.
    this.watchdog = new Watchdog(
      engine,
      this.closing.signal,
      (reason) => this.usesDefaultPolicy && this.retryNow(reason),
    );
    const { liveness } = this.watchdog;
    engine.client.watcher = {
      dialled: (opened, abandon) => this.dialled(opened, abandon),
      wrote: (kind) => kind === 'pingReq' && liveness.pinged(clock.now()),
      heard: (kind) => {
        liveness.heardSignal(clock.now());
        if (kind === 'pongResp') liveness.measured(engine.client.rtt);
      },
    };
    // Upstream would resume a working connection on the browser's `offline` and `online` events.
    // Here only silence starts a reconnect, and `online` just speeds up one that is under way.
    engine['handleBrowserOffline'] = async () => {};
    engine['handleBrowserOnLine'] = async () => this.retryNow();
    const leave = (): void => void (this.isAway = true);
    const arrive = (): void => void (this.isAway = false);
    engine
      .on(EngineEvent.Resuming, leave)
      .on(EngineEvent.Restarting, leave)
      .on(EngineEvent.Resumed, arrive)
      .on(EngineEvent.Restarted, arrive);
  }

  heardData(): void {
    this.watchdog.liveness.heardData(clock.now());
  }

  /**
   * Wraps each of upstream's attempts. When `run` returns from a failed one, upstream has already
   * scheduled the next.
   */
  async attempt(run: () => Promise<void>): Promise<void> {
    const outage = this.ensureOutage();
    const { scheduler, budget } = outage;
    outage.reason = undefined;
    scheduler.attempted();
    budget.attempted(clock.now());
    await run();
    if (this.engine['reconnectAttempts'] > 0) {
      scheduler.failed(clock.now());
      budget.failed(clock.now());
      void this.seekRegion(outage);
    } else {
      this.endOutage();
    }
    this.poll();
  }

  /** Where to rejoin in place of a resume, if another region has answered. */
  takeRegionUrl(): string | undefined {
    const { outage } = this;
    const url = outage?.regionUrl;
    if (url) outage.regionUrl = undefined;
    return url;
  }

  /** The app has called `disconnect()`. Upstream sends the Leave if signalling is connected. */
  hangUp(): void {
    this.watchdog.stalled?.sendLeave();
  }

  close(): void {
    this.isAway = false;
    this.endOutage();
    this.closing.abort();
    this.abandon?.();
  }

  /**
   * The delay before the next attempt. Upstream's last back-off step repeats until the budget ends.
   */
  private nextWait(backOff: ReconnectPolicy, context: ReconnectContext): number | null {
    const { retryCount } = context;
    const step = Math.min(retryCount, TRIES - 1);
    const wait = backOff.nextRetryDelayInMs({ ...context, retryCount: step })!;
    return this.outage ? this.outage.budget.limit(clock.now(), retryCount, wait) : wait;
  }

  private ensureOutage(): Outage {
    if (this.outage) return this.outage;
    const { engine, usesDefaultPolicy } = this;
    const { isServerReachable, roundTrip } = this.watchdog.liveness;
    const { websocketTimeout } = engine.client.connectOptions ?? roomConnectOptionDefaults;
    const departureTimeout = departureTimeoutOf(engine.latestJoinResponse?.room);
    const startedAt = clock.now();
    return (this.outage = {
      startedAt,
      scheduler: new RetryScheduler(startedAt, {
        usesDefaultPolicy,
        isServerReachable,
        roundTrip,
        random: Math.random,
      }),
      budget: new RetryBudget(startedAt, { departureTimeout, dialTimeout: websocketTimeout }),
      ending: new AbortController(),
    });
  }

  private endOutage(): void {
    this.outage?.ending.abort();
    this.outage = undefined;
    this.transportWait = 0;
    this.timer.clear();
  }

  private retryNow(reason?: ReconnectReason): void {
    if (this.engine.pendingReconnect && !this.closing.signal.aborted)
      this.ensureOutage().reason ??= reason;
    this.outage?.scheduler.retryNow(clock.now());
    this.poll();
  }

  /** Upstream asks for another region only in a rejoin, and a resume that fails at the socket never becomes one. */
  private async seekRegion(outage: Outage): Promise<void> {
    const { engine, regions } = this;
    const isDropped = clock.now() >= outage.startedAt + DROPPED_AFTER;
    if (!regions || !isDropped || engine.fullReconnectOnNext || outage.isSeekingRegion) return;
    outage.isSeekingRegion = true;
    outage.regionUrl = await findRegion(regions, engine['url']!, outage.ending.signal);
    outage.isSeekingRegion = !!outage.regionUrl;
    if (outage.regionUrl && this.usesDefaultPolicy && outage === this.outage) this.retryNow();
  }

  private dialled(opened: Promise<unknown>, abandon: () => void): void {
    const scheduler = this.outage?.scheduler;
    const end = (isOpen: boolean): void => {
      if (this.abandon !== abandon) return;
      this.abandon = undefined;
      scheduler?.dialEnded(clock.now(), isOpen);
      this.poll();
    };
    if (!this.engine['attemptingReconnect']) return;
    this.abandon = abandon;
    opened.then(
      () => end(true),
      () => end(false),
    );
    // A resume that was being prepared when the engine closed would leave its socket open.
    if (this.closing.signal.aborted) void Promise.resolve().then(abandon);
    scheduler?.dialled(clock.now());
    this.poll();
  }

  private poll(): void {
    const { outage } = this;
    if (!outage) return;
    const { scheduler } = outage;
    const action = scheduler.poll(clock.now());
    if (scheduler.dueAt < Infinity) this.timer.set(scheduler.dueAt - clock.now());
    else this.timer.clear();
    if (action) void this.perform(action, outage);
  }

  private async perform(action: RetryAction, { scheduler, reason }: Outage): Promise<void> {
    const { engine } = this;
    if (action === 'attempt') {
      engine['clearReconnectTimeout']();
      await engine['attemptReconnect'](reason ?? ReconnectReason.RR_SIGNAL_DISCONNECTED);
    } else if (action === 'abandon') {
      // A try that we cut short is not one of those that the app's policy allows.
      if (!this.usesDefaultPolicy && engine['reconnectAttempts'] > 0)
        engine['reconnectAttempts'] -= 1;
      this.abandon?.();
    } else {
      const startedAt = clock.now();
      const isAnswered = await httpProbe(engine['url']!, this.closing.signal);
      scheduler.httpProbeEnded(clock.now(), startedAt, isAnswered);
      this.poll();
    }
  }
}

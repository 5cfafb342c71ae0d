import { ReconnectReason } from '@livekit/protocol';
import type StockRTCEngine from '../../StockRTCEngine';
import { EngineEvent } from '../../events';
import { type Move, Search } from '../../reconnect/Search';
import { Timer } from '../../session/Timer';
import { clock } from '../platform/clock';
import { Mutes } from './Mutes';
import { OwnUpdates } from './OwnUpdates';
import { PatientPolicy } from './PatientPolicy';
import { Watchdog } from './Watchdog';
import { look } from './look';

/** Keeps an engine's call up: has a `Watchdog` notice a loss, and runs a `Search` beside upstream's retries. */
export class Reconnector {
  /** From the news of a loss until the engine is back. */
  isAway = false;

  /** How long the resumes of this outage have waited for the transports. */
  transportWait = 0;

  readonly mutes = new Mutes(() => this.isAway);

  readonly updates: OwnUpdates;

  private readonly closing = new AbortController();

  private readonly watchdog: Watchdog;

  private readonly timer = new Timer(clock, () => this.poll());

  private search?: Search;

  /** Set while a reconnect's socket is opening. */
  private abandon?: () => void;

  constructor(private readonly engine: StockRTCEngine) {
    this.updates = new OwnUpdates(engine);
    // Silence has taken its time, and has spread the clients out as the first wait would.
    this.watchdog = new Watchdog(engine, this.closing.signal, () => this.isEager && this.hurry());
    const { liveness } = this.watchdog;
    engine.client.watcher = {
      dialled: (opened, abandon) => this.dialled(opened, abandon),
      wrote: (kind) => kind === 'pingReq' && liveness.pinged(clock.now()),
      heard: (kind) => {
        liveness.heardSignal(clock.now());
        if (kind === 'pongResp') liveness.measured(engine.client.rtt);
      },
    };
    // Upstream would resume a working connection after these two. Here only silence counts.
    engine['handleBrowserOffline'] = async () => {};
    engine['handleBrowserOnLine'] = async () => this.hurry();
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

  /** Wraps each of upstream's attempts, which has set the back-off by the time that it has failed. */
  async attempt(run: () => Promise<void>): Promise<void> {
    const search = this.ensureSearch();
    search.attempted();
    await run();
    if (this.engine['reconnectAttempts'] > 0) search.failed(clock.now());
    else this.endSearch();
    this.poll();
  }

  close(): void {
    this.isAway = false;
    this.endSearch();
    this.closing.abort();
    this.abandon?.();
  }

  private get isEager(): boolean {
    return this.engine['reconnectPolicy'] instanceof PatientPolicy;
  }

  private ensureSearch(): Search {
    const { isOvertaken: isFound, roundTrip } = this.watchdog.liveness;
    const options = { isEager: this.isEager, isFound, roundTrip, random: Math.random };
    return (this.search ??= new Search(clock.now(), options));
  }

  private endSearch(): void {
    this.search = undefined;
    this.transportWait = 0;
    this.timer.clear();
  }

  private hurry(): void {
    if (this.engine.pendingReconnect && !this.closing.signal.aborted) this.ensureSearch();
    this.search?.hurry(clock.now());
    this.poll();
  }

  private dialled(opened: Promise<unknown>, abandon: () => void): void {
    const { search } = this;
    const end = (isOpen: boolean): void => {
      if (this.abandon !== abandon) return;
      this.abandon = undefined;
      search?.dialEnded(clock.now(), isOpen);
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
    search?.dialled(clock.now());
    this.poll();
  }

  private poll(): void {
    const { search } = this;
    if (!search) return;
    const move = search.poll(clock.now());
    if (search.dueAt < Infinity) this.timer.set(search.dueAt - clock.now());
    else this.timer.clear();
    if (move) void this.make(move, search);
  }

  private async make(move: Move, search: Search): Promise<void> {
    const { engine } = this;
    if (move === 'attempt') {
      engine['clearReconnectTimeout']();
      await engine['attemptReconnect'](ReconnectReason.RR_SIGNAL_DISCONNECTED);
    } else if (move === 'abandon') {
      // A try that we cut short is not one of those that the app's policy allows.
      if (!this.isEager && engine['reconnectAttempts'] > 0) engine['reconnectAttempts'] -= 1;
      this.abandon?.();
    } else {
      const startedAt = clock.now();
      const isAnswered = await look(engine['url']!, this.closing.signal);
      search.looked(clock.now(), startedAt, isAnswered);
      this.poll();
    }
  }
}

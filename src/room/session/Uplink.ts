import { type Effect, UplinkState, type ServerEvent } from '../core/events';
import type { Driver } from './Driver';
import { Timer } from './Timer';
import { ChannelState, type Transport } from './ports';

/** How long a channel may stay closed before we rejoin. */
const CLOSED_CHANNEL_TIMEOUT = 3000;
/** A channel that closes again this soon is not worth reopening. */
const MIN_REOPEN_INTERVAL = 1000;
/** Most resumes are answered sooner than this, and need no test of the path. */
const PATH_TEST_AFTER = 200;

/** What the server is doing with our SID. Data flows in `live` and `unsignalled`. */
type Phase =
  | 'joining'
  | 'live'
  /** Signalling is lost, and the path may be too. What is queued now is safe if the SID is lost. */
  | 'resuming'
  /** Signalling is still lost, but the path has been shown to work. */
  | 'unsignalled'
  | 'leaving';

type Cause = ServerEvent['type'] | 'pathWorks' | 'pathLost' | 'leave';

/** A cause that a phase does not list leaves it as it is. */
const TRANSITIONS: Record<Phase, Partial<Record<Cause, Phase>>> = {
  joining: { signalConnected: 'live', signalLost: 'resuming', leave: 'leaving' },
  live: { signalLost: 'resuming', sidLost: 'joining', leave: 'leaving' },
  resuming: { pathWorks: 'unsignalled', resumed: 'live', sidLost: 'joining', leave: 'leaving' },
  unsignalled: { pathLost: 'resuming', resumed: 'live', sidLost: 'joining', leave: 'leaving' },
  leaving: {},
};

/**
 * Tracks whether the reliable channel can be written and tells the rules. It opens the channel when
 * needed, and runs the rules' requests to the transport: statistics, barriers and rejoins.
 */
export class Uplink {
  /** Pending until the channel first opens or the session ends, and unset from then on. */
  opening?: Promise<void>;

  private resolveOpening!: () => void;

  private phase: Phase = 'joining';

  /**
   * Aborted at each change of state and each resume, since a later answer from the transport may be
   * about another SID or another server node.
   */
  private requests = new AbortController();

  private reopenedAt = -Infinity;

  private readonly closedTimer: Timer;

  private pathTest?: AbortController;

  constructor(
    private readonly driver: Driver,
    private readonly transport: Transport,
  ) {
    this.opening = new Promise((resolve) => (this.resolveOpening = resolve));
    this.closedTimer = new Timer(driver.clock, () => {
      transport.rejoin();
      this.sync();
    });
  }

  get isLeaving(): boolean {
    return this.phase === 'leaving';
  }

  handle(cause: Cause): void {
    this.phase = TRANSITIONS[this.phase][cause] ?? this.phase;
    if (cause === 'resumed') this.abortRequests();
    this.sync();
  }

  /** Call it whenever the transport's state may have changed. */
  sync(): void {
    const { canSendFrames, counters } = this.driver.context;
    const channel = this.transport.state();
    if (this.phase === 'unsignalled' && channel !== ChannelState.Open)
      return this.handle('pathLost');
    const isWanted = canSendFrames || counters.queued > 0;
    this.setState(this.stateOf(channel, isWanted));
    this.testPath(this.phase === 'resuming' && channel === ChannelState.Open);

    const isLive = this.phase === 'live';
    if (isLive && channel >= ChannelState.Closed) this.closedTimer.ensure(CLOSED_CHANNEL_TIMEOUT);
    else this.closedTimer.clear();
    if (isLive && channel === ChannelState.Absent && isWanted) this.transport.open();
    if (isLive && channel === ChannelState.Closed) this.reopen();
  }

  async request(effect: Extract<Effect, { type: 'sample' | 'barrier' | 'rejoin' }>): Promise<void> {
    const { driver, transport } = this;
    const { signal } = this.requests;
    if (effect.type === 'barrier') {
      const isAnswered = await transport.barrier(signal);
      if (isAnswered && !signal.aborted) driver.handle({ type: 'barrierAnswered', n: effect.n });
    } else if (effect.type === 'sample') {
      const sample = await transport.sample();
      if (sample && !signal.aborted) driver.handle({ type: 'sampled', sample });
    } else {
      driver.clock.nextTask(() => transport.rejoin());
    }
  }

  /** Stops writing, and closes the channel if that can prove what the server has read. */
  async close(cause: 'sidLost' | 'leave', signal: AbortSignal, owesBye = false): Promise<void> {
    const { driver, transport } = this;
    const { rules } = driver;
    const isWorthIt =
      rules.isCaughtUp && (rules.hasUnread || owesBye) && transport.state() === ChannelState.Open;
    this.handle(cause);
    if (isWorthIt && (await transport.close(signal))) driver.handle({ type: 'closeAnswered' });
  }

  /** Ends the uplink, and releases the sends that wait for `opening`. */
  end(): void {
    this.handle('leave');
    this.opened();
  }

  private stateOf(channel: ChannelState, isWanted: boolean): UplinkState {
    const flows = this.phase === 'live' || this.phase === 'unsignalled';
    if (flows && channel === ChannelState.Open) return UplinkState.Open;
    const isUnused = flows && channel === ChannelState.Absent && !isWanted;
    return this.opening || this.isLeaving || isUnused ? UplinkState.Waiting : UplinkState.Down;
  }

  private setState(state: UplinkState): void {
    if (state === this.driver.context.uplink) return;
    this.abortRequests();
    if (state === UplinkState.Open) this.opened();
    this.driver.handle({ type: 'uplink', state });
  }

  private abortRequests(): void {
    this.requests.abort();
    this.requests = new AbortController();
  }

  private opened(): void {
    this.resolveOpening();
    this.opening = undefined;
  }

  private testPath(isNeeded: boolean): void {
    if (isNeeded === !!this.pathTest) return;
    this.pathTest?.abort();
    this.pathTest = isNeeded ? new AbortController() : undefined;
    const signal = this.pathTest?.signal;
    if (!signal) return;
    this.driver.clock.after(PATH_TEST_AFTER, async () => {
      const works = !signal.aborted && (await this.transport.barrier(signal));
      if (works && !signal.aborted) this.handle('pathWorks');
    });
  }

  private reopen(): void {
    const now = this.driver.clock.now();
    if (now <= this.reopenedAt + MIN_REOPEN_INTERVAL) return;
    this.reopenedAt = now;
    this.transport.open();
  }
}

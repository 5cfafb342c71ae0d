import { LinkState } from '../core/Context';
import type { Delivery } from '../core/Delivery';
import { type ReceiptRules, Receipts } from './Receipts';
import { Timer } from './Timer';
import { ChannelState, type Clock, type Transport } from './ports';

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

export type LinkEvent =
  'joined' | 'signalLost' | 'pathWorks' | 'pathLost' | 'resumed' | 'rejoin' | 'leave';

/** An event that a phase does not list leaves it as it is. */
const TRANSITIONS: Record<Phase, Partial<Record<LinkEvent, Phase>>> = {
  joining: { joined: 'live', signalLost: 'resuming', leave: 'leaving' },
  live: { signalLost: 'resuming', rejoin: 'joining', leave: 'leaving' },
  resuming: { pathWorks: 'unsignalled', resumed: 'live', rejoin: 'joining', leave: 'leaving' },
  unsignalled: { pathLost: 'resuming', resumed: 'live', rejoin: 'joining', leave: 'leaving' },
  leaving: {},
};

type LinkRules = ReceiptRules & Pick<Delivery<never>, 'link' | 'setLink' | 'speaks' | 'counters'>;

/** Tells the rules whether the channel can be written, and sees to it that it can. */
export class Link {
  /** Set until the channel has opened for the first time, or never will. */
  opening?: Promise<void>;

  private resolveOpening!: () => void;

  private phase: Phase = 'joining';

  private receipts?: Receipts;

  private reopenedAt = -Infinity;

  private readonly closedTimer: Timer;

  private pathTest?: AbortController;

  constructor(
    private readonly clock: Clock,
    private readonly transport: Transport,
    private readonly rules: LinkRules,
  ) {
    this.opening = new Promise((resolve) => (this.resolveOpening = resolve));
    this.closedTimer = new Timer(clock, () => {
      transport.rejoin();
      this.sync();
    });
  }

  get isLeaving(): boolean {
    return this.phase === 'leaving';
  }

  handle(event: LinkEvent): void {
    this.phase = TRANSITIONS[this.phase][event] ?? this.phase;
    this.sync();
  }

  /** Call it whenever the transport's state may have changed. */
  sync(): void {
    const channel = this.transport.state();
    if (this.phase === 'unsignalled' && channel !== ChannelState.Open)
      return this.handle('pathLost');
    const isWanted = this.rules.speaks || this.rules.counters.queued > 0;
    this.setState(this.stateOf(channel, isWanted));
    this.testPath(this.phase === 'resuming' && channel === ChannelState.Open);

    const isLive = this.phase === 'live';
    if (isLive && channel >= ChannelState.Closed) this.closedTimer.ensure(CLOSED_CHANNEL_TIMEOUT);
    else this.closedTimer.clear();
    if (isLive && channel === ChannelState.Absent && isWanted) this.transport.open();
    if (isLive && channel === ChannelState.Closed) this.reopen();
  }

  /** Something is unaccepted. */
  watch(): void {
    this.receipts?.watch();
  }

  prove(): void {
    void this.receipts?.prove();
  }

  /** Stops writing, and closes the channel if that can prove what the server has. */
  async close(event: 'rejoin' | 'leave', signal: AbortSignal): Promise<void> {
    const { rules } = this;
    const isWorthIt =
      rules.isCaughtUp && rules.hasUnaccepted && this.transport.state() === ChannelState.Open;
    this.handle(event);
    if (isWorthIt && (await this.transport.close(signal))) rules.accept(rules.position);
  }

  /** Lets go of those who wait for the channel. */
  end(): void {
    this.handle('leave');
    this.opened();
  }

  private stateOf(channel: ChannelState, isWanted: boolean): LinkState {
    const flows = this.phase === 'live' || this.phase === 'unsignalled';
    if (flows && channel === ChannelState.Open) return LinkState.Open;
    const isUnused = flows && channel === ChannelState.Absent && !isWanted;
    return this.opening || this.isLeaving || isUnused ? LinkState.Waiting : LinkState.Down;
  }

  private setState(state: LinkState): void {
    if (state === this.rules.link) return;
    this.receipts?.stop();
    this.receipts = undefined;
    if (state === LinkState.Open) {
      this.receipts = new Receipts(this.clock, this.transport, this.rules);
      this.opened();
    }
    this.rules.setLink(state);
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
    this.clock.after(PATH_TEST_AFTER, async () => {
      const works = !signal.aborted && (await this.transport.barrier(signal));
      if (works && !signal.aborted) this.handle('pathWorks');
    });
  }

  private reopen(): void {
    if (this.clock.now() <= this.reopenedAt + MIN_REOPEN_INTERVAL) return;
    this.reopenedAt = this.clock.now();
    this.transport.open();
  }
}

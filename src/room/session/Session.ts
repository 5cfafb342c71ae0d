import type { Config, Context, Host } from '../core/Context';
import { DataDeliveryErrorReason } from '../core/Failure';
import type { Content } from '../core/Message';
import type { DataFlushResult, Effect, ServerEvent } from '../core/events';
import type { Roster } from '../core/peers/Roster';
import type { DataStats } from '../core/stats';
import { Call, type CallOptions, type CallPort } from './Call';
import { Driver } from './Driver';
import { Flusher } from './Flusher';
import { Dispatcher } from './Dispatcher';
import { ReceiveQueue } from './ReceiveQueue';
import { Uplink } from './Uplink';
import { Links } from './agent/Links';
import { SendPipeline } from './SendPipeline';
import type { Deduplicator } from './Deduplicator';
import { withDeadline } from './Timer';
import { onAbort } from './onAbort';
import {
  type App,
  type Cipher,
  type Clock,
  type Errors,
  type Incoming,
  type LinkCodec,
  Readiness,
  type Transport,
} from './ports';

const REJOIN_BARRIER_TIMEOUT = 1000;
/**
 * The share of `drainTimeout` for emptying the queue and getting Acks. The rest is for closing the
 * channel, which proves what the server has read.
 */
const DRAIN_FLUSH_SHARE = 0.75;
const FIRST_RETRY_DELAY = 250;
/** Each try waits twice as long as the one before, and none longer than this. */
const MAX_RETRY_DELAY = 32_000;
const PLAIN: CallOptions = {};

export interface SessionConfig extends Config {
  readonly drainTimeout: number;
}

export interface SessionDependencies<P> extends Pick<Host, 'random' | 'log'> {
  readonly clock: Clock;
  readonly transport: Transport;
  readonly cipher: Cipher<P>;
  readonly linkCodec: LinkCodec<P>;
  readonly errors: Errors;
  readonly app: App<P>;
  /** Outlives the session, because a sender may resend a stored message after we reconnect. */
  readonly deduplicator: Deduplicator;
}

/** Reliable data from one `connect()` or room move to its end. */
export class Session<P extends Incoming> {
  readonly context: Readonly<Context>;

  readonly roster: Roster;

  private readonly driver: Driver;

  private readonly uplink: Uplink;

  private readonly receiveQueue: ReceiveQueue<P>;

  private readonly dispatcher: Dispatcher<P>;

  private readonly links: Links<P>;

  private readonly calls: CallPort;

  /** Aborted when the session stops, to cut short a drain or the wait in `prepareRejoin`. */
  private readonly left = new AbortController();

  /** Whether the app has asked to leave. */
  private isLeft = false;

  /** `lastSequence`: where the wire sequence stands, if the SID is older than this session. */
  constructor(
    private readonly dependencies: SessionDependencies<P>,
    readonly config: SessionConfig,
    lastSequence = 0,
  ) {
    const { clock, transport, cipher, errors, app, deduplicator, random, log } = dependencies;
    const host: Host = {
      send: (packet) => transport.send(packet),
      bufferedAmount: () => transport.bufferedAmount(),
      hasCipher: () => cipher.exists(),
      random,
      log,
    };
    const driver = new Driver(clock, host, config, lastSequence, (effect) => this.carryOut(effect));
    this.driver = driver;
    this.context = driver.context;
    this.roster = driver.rules.roster;
    this.uplink = new Uplink(driver, transport);
    this.dispatcher = new Dispatcher(driver, deduplicator, app);
    this.links = new Links(driver, cipher, dependencies.linkCodec, {
      deliver: (identity, packet) => this.receiveQueue.deliverLinked(identity, packet),
      receiveAgain: (packet) => this.receiveQueue.deliver(packet, false),
      isRefused: (packet) => app.readiness(packet, true) === Readiness.Never,
      watched: () => app.watched?.(),
    });
    this.receiveQueue = new ReceiveQueue(driver, cipher, this.links, this.dispatcher, app);
    this.calls = {
      driver,
      errors,
      sendPipeline: new SendPipeline(driver, this.uplink, transport, cipher, errors),
      flusher: new Flusher(driver, errors),
      live: new Set(),
      identified: new Map(),
      report: (error) => driver.later(() => app.tell({ type: 'failed', error })),
      retrySend: (content) => this.retrySend(content, FIRST_RETRY_DELAY),
    };
  }

  get isEnded(): boolean {
    return this.context.isEnded;
  }

  get lastSequence(): number {
    return this.driver.rules.lastSequence;
  }

  /** Whether `disconnect()` has anything to wait for. */
  get needsDrain(): boolean {
    const { driver, uplink, config } = this;
    if (this.isEnded || uplink.isLeaving || !config.drainTimeout) return false;
    driver.handle({ type: 'tick' });
    return !driver.rules.isIdle || this.calls.flusher.hasWork;
  }

  stats(): DataStats {
    return this.driver.rules.stats();
  }

  // The app's side

  send(content: Content): Promise<void> {
    return this.call(PLAIN).send(content);
  }

  call(options: CallOptions): Call {
    return new Call(this.calls, options);
  }

  flush(signal?: AbortSignal): Promise<DataFlushResult> {
    return this.calls.flusher.flush(signal, false);
  }

  /** The app has registered a handler, so packets that were buffered for one are offered again. */
  wake(): void {
    this.dispatcher.wakeSoon();
  }

  /** Gives what was published up to `drainTimeout` to arrive, and stops sending. */
  drain(): Promise<void> {
    const { clock } = this.dependencies;
    const { drainTimeout } = this.config;
    this.isLeft = true;
    return withDeadline(clock, drainTimeout, this.left.signal, async (deadline) => {
      await withDeadline(clock, drainTimeout * DRAIN_FLUSH_SHARE, deadline, (flushDeadline) =>
        this.calls.flusher.flush(flushDeadline, true).catch(() => {}),
      );
      const { owesBye } = this.driver.rules;
      const encrypting = this.links.sayBye();
      if (encrypting) {
        await Promise.race([
          encrypting,
          new Promise<void>((resolve) => onAbort(deadline, resolve)),
        ]);
      }
      this.driver.handle({ type: 'bye' });
      await this.uplink.close('leave', deadline, owesBye);
    });
  }

  /** Stops sending at once, and cuts a drain short. */
  stop(): void {
    this.isLeft = true;
    void this.links.sayBye();
    // Say Bye only if nothing is queued. An unloading page cannot report unsent messages, so the
    // receivers must not take this for a clean end.
    if (!this.context.counters.queued) this.driver.handle({ type: 'bye' });
    this.uplink.handle('leave');
    this.left.abort();
  }

  /**
   * Ends the session, and settles or reports every send. Returns whether any was still under way.
   * `isReplaced`: the `Room` goes on with a new session, so its incoming streams and RPC calls must
   * stop waiting for the peers of this one.
   */
  end(isReplaced: boolean): boolean {
    if (this.isEnded) return false;
    const { driver, receiveQueue } = this;
    const { flusher, live } = this.calls;
    const wasBusy = this.context.counters.queued > 0 || flusher.hasWork;
    this.uplink.end();
    this.left.abort();
    driver.handle({ type: 'end', isOwnChoice: this.isLeft });
    live.forEach((call) => call.interrupt({ reason: DataDeliveryErrorReason.Disconnected }));
    flusher.end();
    for (const { identity } of isReplaced ? this.roster.expected() : [])
      receiveQueue.tell({ type: 'ended', identity, hasDeparted: true });
    receiveQueue.end();
    this.dispatcher.end();
    driver.runJobs();
    return wasBusy;
  }

  // The server's side

  handle(event: ServerEvent): void {
    if (this.isEnded) return;
    if (event.type === 'joined') this.calls.sendPipeline.joinedAs(event.identity);
    if (event.type === 'departed') this.receiveQueue.stopAwaitingSender(event.sid);
    if (event.type === 'sidLost') this.uplink.handle(event.type);
    this.driver.handle(event);
    if (event.type === 'sidLost') this.calls.live.forEach((call) => call.rejoined());
    else this.uplink.handle(event.type);
    if (event.type === 'sidLost') this.links.rejoined();
    if (event.type === 'permitted') this.links.answerGreetings();
    this.receiveQueue.releaseSoon();
  }

  receive(packet: P): void {
    this.receiveQueue.receive(packet);
  }

  /** Before a rejoin, closes the channel if it still works, to learn what the server has read. */
  prepareRejoin(): Promise<void> {
    return withDeadline(
      this.dependencies.clock,
      REJOIN_BARRIER_TIMEOUT,
      this.left.signal,
      (deadline) => this.uplink.close('sidLost', deadline),
    );
  }

  private carryOut(effect: Effect): void {
    switch (effect.type) {
      case 'deliver':
        // The rules hand back the packets that they were given.
        return this.receiveQueue.deliver(effect.packet as P, effect.isNumbered);
      case 'gap':
      case 'undecryptable':
      case 'ended':
        return this.receiveQueue.tell(effect);
      case 'returned':
        return this.driver.later(() => this.isEnded || this.dependencies.app.tell(effect));
      case 'backlogFailed':
        return this.calls.report(this.dependencies.errors.describe(effect.failure));
      default:
        void this.uplink.request(effect);
    }
  }

  /** Sends with back-off. An abort trailer may fail for the same reason that its stream did. */
  private retrySend(content: Content, delay: number): void {
    if (this.isEnded) return;
    const retry = (): void => this.retrySend(content, 2 * delay);
    const failed = (): unknown =>
      this.isEnded || delay > MAX_RETRY_DELAY || this.dependencies.clock.after(delay, retry);
    this.call({ observer: { failed } })
      .send(content)
      .catch(() => {});
  }
}

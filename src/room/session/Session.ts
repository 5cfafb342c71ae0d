import { type Config, type Context, LinkState } from '../core/Context';
import { Delivery, type Join } from '../core/Delivery';
import type { DataFlushResult } from '../core/confirm/Flushes';
import type { Departure, PeerInfo } from '../core/peers/Peer';
import type { Repeats } from '../core/receive/Repeats';
import type { DataStats } from '../core/stats';
import { Call, type CallOptions, type CallPort } from './Call';
import { Intake } from './Intake';
import { Link } from './Link';
import { Outbox } from './Outbox';
import { Timer, withDeadline } from './Timer';
import { Waiters } from './Waiters';
import type { App, Cipher, Clock, Content, Errors, Incoming, Transport } from './ports';

const REJOIN_BARRIER_TIMEOUT = 1000;
/** The share of `drainTimeout` for the queue and for forks. The close barrier gets the rest. */
const DRAIN_FLUSH_SHARE = 0.75;
const FIRST_INSIST_DELAY = 250;
/** Each try waits twice as long as the one before, and none longer than this. */
const MAX_INSIST_DELAY = 32_000;

export interface SessionConfig extends Config {
  readonly drainTimeout: number;
}

export interface Surroundings<P> extends Pick<Context, 'random' | 'log'> {
  readonly clock: Clock;
  readonly transport: Transport;
  readonly cipher: Cipher<P>;
  readonly errors: Errors;
  readonly app: App<P>;
  /** Outlives the session, as a sender's outbox does. */
  readonly repeats: Repeats;
}

/** Reliable data from one `connect()` or room move to its end. */
export class Session<P extends Incoming> {
  isEnded = false;

  private readonly delivery: Delivery<P>;

  private readonly link: Link;

  private readonly outbox: Outbox;

  private readonly intake: Intake<P>;

  private readonly waiters: Waiters;

  private readonly callPort: CallPort;

  private readonly alarm: Timer;

  /** Ends a drain or a barrier that is no longer of use. */
  private readonly left = new AbortController();

  /** Whether the app has asked to leave. */
  private isLeft = false;

  /** News for the app, which never runs inside the rules. */
  private news: Array<() => void> = [];

  /** `lastSequence`: where the wire sequence stands, if the SID is older than this session. */
  constructor(
    private readonly around: Surroundings<P>,
    readonly config: SessionConfig,
    lastSequence = 0,
  ) {
    const { clock, transport, cipher, errors, app } = around;
    this.alarm = new Timer(clock, () => this.delivery.tick());
    const delivery = (this.delivery = new Delivery<P>(
      {
        now: () => clock.now(),
        random: around.random,
        log: around.log,
        wake: (at) => this.isEnded || this.alarm.set(at - clock.now()),
        send: (packet) => transport.send(packet),
        bufferedAmount: () => transport.bufferedAmount(),
        barrier: () => this.link.prove(),
        rejoin: () => clock.nextTask(() => transport.rejoin()),
        written: () => {
          this.link.watch();
          transport.written();
        },
        backlogFailed: (failure) => this.report(errors.describe(failure)),
        deliver: (packet, decrypted) => this.intake.deliver(packet, decrypted),
        gap: (identity, count) => this.intake.gap(identity, count),
        ended: (...news) => this.intake.ended(...news),
        returned: (identity, sid) => this.later(() => this.isEnded || app.returned(identity, sid)),
      },
      config,
      lastSequence,
    ));
    this.link = new Link(clock, transport, delivery);
    this.intake = new Intake(clock, delivery, cipher, around.repeats, app);
    this.waiters = new Waiters(clock, delivery, errors);
    const failed: CallPort['failed'] = (message, error, isNews) => {
      if (isNews) this.report(error);
      if (message?.order) this.waiters.failed(message.order, error);
    };
    const maxPacketSize = (): number => transport.maxPacketSize();
    this.outbox = new Outbox(clock, delivery, this.link, cipher, { errors, failed, maxPacketSize });
    this.callPort = {
      errors,
      failed,
      outbox: this.outbox,
      rules: delivery,
      live: new Set(),
      track: (work, matters) => this.waiters.track(work, matters),
      insist: (content) => this.insist(content, FIRST_INSIST_DELAY),
      later: (run) => this.later(run),
    };
  }

  get roster(): Delivery<P>['roster'] {
    return this.delivery.roster;
  }

  get isLinkOpen(): boolean {
    return this.delivery.link === LinkState.Open;
  }

  get lastSequence(): number {
    return this.delivery.lastSequence;
  }

  /** Whether `disconnect()` has anything to wait for. */
  get needsDrain(): boolean {
    const hasWork = !this.delivery.isIdle || this.waiters.hasWork;
    return hasWork && !this.link.isLeaving && this.config.drainTimeout > 0;
  }

  stats(): DataStats {
    return this.delivery.stats();
  }

  // The app's side

  send(content: Content): Promise<void> {
    return this.outbox.send(content);
  }

  call(options: CallOptions): Call {
    return new Call(this.callPort, options);
  }

  flush(signal?: AbortSignal): Promise<DataFlushResult> {
    return this.waiters.flush(signal, false);
  }

  /** Gives what was published up to `drainTimeout` to arrive, and stops sending. */
  drain(): Promise<void> {
    const { clock } = this.around;
    const { drainTimeout } = this.config;
    this.isLeft = true;
    return withDeadline(clock, drainTimeout, this.left.signal, async (deadline) => {
      await withDeadline(clock, drainTimeout * DRAIN_FLUSH_SHARE, deadline, (flushDeadline) =>
        this.waiters.flush(flushDeadline, true).catch(() => {}),
      );
      this.delivery.sayBye();
      await this.link.close('leave', deadline);
    });
  }

  /** Stops sending at once, and cuts a drain short. */
  stop(): void {
    this.isLeft = true;
    this.delivery.sayBye();
    this.link.handle('leave');
    this.left.abort();
  }

  /**
   * Settles or reports everything. Returns whether any send was still under way.
   * `isReplaced`: the room lives on, so its streams and calls must not wait for the peers of this one.
   */
  end(isReplaced: boolean): boolean {
    if (this.isEnded) return false;
    const { delivery, intake } = this;
    const wasBusy = delivery.counters.queued > 0 || this.waiters.hasWork;
    this.link.end();
    this.left.abort();
    this.isEnded = true;
    this.alarm.clear();
    delivery.end(this.isLeft);
    if (isReplaced)
      delivery.roster.expected().forEach(({ identity }) => intake.ended(identity, true));
    this.waiters.end();
    intake.end();
    this.tellNews();
    return wasBusy;
  }

  // The server's side. None of this may be called after `end()`.

  join(identity: string, join: Join): void {
    this.outbox.joinedAs(identity);
    this.delivery.join(join);
  }

  /** News of ourselves. */
  permit(permitted: boolean, hidden: boolean): void {
    this.delivery.permit(permitted, hidden);
    this.link.sync();
  }

  listed(sid: string): void {
    this.delivery.listed(sid);
  }

  announce(info: PeerInfo): void {
    this.delivery.announce(info);
    this.intake.releaseSoon();
  }

  depart(identity: string, sid: string, how: Departure): void {
    this.intake.expectNoName(sid);
    this.delivery.depart(identity, sid, how);
    this.intake.releaseSoon();
  }

  receive(packet: P): void {
    this.intake.receive(packet);
  }

  /** Counts a packet that was dropped for its wire sequence. */
  receiveRepeat(): void {
    this.delivery.counters.duplicatesDropped += 1;
  }

  signalConnected(): void {
    this.link.handle('joined');
  }

  signalLost(): void {
    this.link.handle('signalLost');
  }

  /** The server has answered a resume, with 0 if it has accepted nothing. */
  resumed(lastSequence: number): void {
    this.delivery.resume(lastSequence);
    this.link.handle('resumed');
    // The server's word may have taken back what was presumed.
    this.link.watch();
  }

  /** Before a rejoin: gets the server's word on what it has, if the channel still works. */
  prepareRejoin(): Promise<void> {
    return withDeadline(this.around.clock, REJOIN_BARRIER_TIMEOUT, this.left.signal, (deadline) =>
      this.link.close('rejoin', deadline),
    );
  }

  loseSid(): void {
    this.link.handle('rejoin');
    this.delivery.loseSid();
    this.callPort.live.forEach((call) => call.rejoined());
  }

  channelReplaced(): void {
    this.delivery.replaceChannel();
    this.link.sync();
  }

  channelChanged(): void {
    this.link.sync();
  }

  bufferRanLow(): void {
    this.delivery.bufferRanLow();
  }

  /** For the trailer of a broken stream, which may fail for the same reason that the stream did. */
  private insist(content: Content, delay: number): void {
    if (this.isEnded) return;
    const retry = (): void => this.insist(content, 2 * delay);
    const failed = (): unknown =>
      this.isEnded || delay > MAX_INSIST_DELAY || this.around.clock.after(delay, retry);
    this.call({ observer: { failed } })
      .send(content)
      .catch(() => {});
  }

  private report(error: Error): void {
    this.later(() => this.around.app.failed(error));
  }

  private later(run: () => void): void {
    if (this.news.push(run) === 1) void Promise.resolve().then(() => this.tellNews());
  }

  private tellNews(): void {
    const { news } = this;
    this.news = [];
    news.forEach((run) => run());
  }
}

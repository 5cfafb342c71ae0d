import DefaultReconnectPolicy from '../../../staged/src/room/DefaultReconnectPolicy';
import { type Finding, Liveness } from '../../room/reconnect/Liveness';
import { RetryBudget, TRIES } from '../../room/reconnect/RetryBudget';
import { RetryScheduler } from '../../room/reconnect/RetryScheduler';
import { seededRandom } from './Clock';

export interface Network {
  /** `failing`: a proxy answers everything with an error. */
  state: 'up' | 'refusing' | 'deadZone' | 'failing';
  roundTrip: number;
  /** In each direction. */
  loss: number;
  traffic: 'none' | 'data' | 'media';
  /** What a full uplink adds to every request. */
  queueing: number;
  /** How long the server takes to open a socket. */
  serverDelay: number;
  forbidsHttpProbes: boolean;
}

const UPSTREAM_PING = 5000;
const UPSTREAM_DIAL_TIMEOUT = 15_000;
/** Chromium's pace of ICE checks, and when it calls a path disconnected. */
const ICE = { interval: 2500, afterMiss: 900, timeout: 6500 };

/** `Liveness` and `RetryScheduler` in a model of a browser, with TCP's back-off and Chromium's socket throttle. */
export class Caller {
  now = 0;
  status: 'back' | 'away' | 'ended' = 'back';
  readonly network: Network;
  readonly random: () => number;
  isSocketDead = false;
  isTransportDead = false;
  /** Timers fire only at multiples of this. */
  timerStep = 1;
  /** Set for an app with a policy of its own. */
  ownDelay?: number;
  departureTimeout = 20_000;

  pings = 0;
  readonly findings: Finding[] = [];
  readonly httpProbes: number[] = [];
  readonly dials: number[] = [];

  private readonly liveness = new Liveness();
  private scheduler?: RetryScheduler;
  private budget?: RetryBudget;
  private readonly events: { at: number; run(): void }[] = [];
  private readonly timers = new Map<string, object>();
  private blockedUntil = 0;
  private mediaAt = 0;
  private answers = 0;
  private answeredAt = 0;
  private failures = 0;
  private dial?: object;
  /** TCP keeps order. */
  private lastPongAt = 0;

  constructor(seed: number, network: Partial<Network>) {
    this.random = seededRandom(seed);
    this.network = {
      ...{ state: 'up', roundTrip: 20, loss: 0, traffic: 'none' },
      ...{ queueing: 0, serverDelay: 0, forbidsHttpProbes: false },
      ...network,
    };
    this.liveness.start(0);
    this.check();
    this.checkIce();
    this.repeat(UPSTREAM_PING, () => this.ping());
    const { traffic } = this.network;
    if (traffic === 'none') return;
    this.repeat(100, () => {
      if (!this.carriesUdp) return;
      if (traffic === 'data') this.liveness.heardData(this.now);
      else this.mediaAt = this.now;
    });
  }

  run(ms: number, isOver = () => false) {
    const end = this.now + ms;
    while (!isOver() && this.events[0].at <= end) {
      const { at, run } = this.events.shift()!;
      this.now = Math.max(at, this.blockedUntil);
      run();
    }
    if (!isOver()) this.now = Math.max(this.now, end);
  }

  timeUntil(status: Caller['status']) {
    const start = this.now;
    this.run(600_000, () => this.status === status);
    return this.status === status ? this.now - start : Infinity;
  }

  /** The page does nothing for `ms`, and then runs its timers before its messages. */
  block(ms: number) {
    this.blockedUntil = this.now + ms;
    this.run(ms);
  }

  switchPath() {
    this.isSocketDead = this.isTransportDead = true;
  }

  /** The socket closes, and the network is in this state from now on. */
  lose(state: Network['state']) {
    this.network.state = state;
    this.leave();
    this.backOff();
  }

  online() {
    this.scheduler!.retryNow(this.now);
    this.poll();
  }

  private get carriesUdp() {
    return this.network.state === 'up' && !this.isTransportDead;
  }

  private after(ms: number, run: () => void) {
    const at = this.now + ms;
    const index = this.events.findLastIndex((event) => event.at <= at);
    this.events.splice(index + 1, 0, { at, run });
  }

  private repeat(ms: number, run: () => void) {
    this.after(ms, () => (run(), this.repeat(ms, run)));
  }

  private setTimer(name: string, at: number, run: () => void) {
    const token = {};
    this.timers.set(name, token);
    if (at === Infinity) return;
    const wait = Math.ceil(Math.max(at, this.now) / this.timerStep) * this.timerStep - this.now;
    this.after(wait, () => this.timers.get(name) === token && run());
  }

  /** One round trip over TCP, which waits twice as long after each loss. */
  private exchange() {
    const { roundTrip, loss, queueing } = this.network;
    let time = roundTrip + queueing;
    for (let way = 0; way < 2; way++) {
      for (let wait = roundTrip + 200; this.random() < loss; wait *= 2) time += wait;
    }
    return time;
  }

  private checkIce() {
    const { roundTrip, loss } = this.network;
    const isAnswered = this.carriesUdp && this.random() > 2 * loss;
    if (isAnswered)
      this.after(roundTrip, () => ((this.answers += 1), (this.answeredAt = this.now)));
    this.after(isAnswered ? ICE.interval : ICE.afterMiss, () => this.checkIce());
  }

  private ping() {
    const { liveness, now: sentAt } = this;
    liveness.pinged(sentAt);
    if (this.isSocketDead || this.network.state !== 'up') return;
    this.lastPongAt = Math.max(this.lastPongAt, sentAt + this.exchange());
    const hear = () => {
      liveness.heardSignal(this.now);
      liveness.measured(this.now - sentAt);
    };
    // Behind the timers that a blocked page has missed.
    this.after(this.lastPongAt - sentAt, () => this.after(0, hear));
  }

  private check() {
    const { liveness, network, now } = this;
    if (this.status !== 'back') return;
    if (liveness.needsInboundStats(now)) {
      const { answers, mediaAt } = this;
      const idle = mediaAt ? now - mediaAt : undefined;
      liveness.received(now, {
        bytes: mediaAt,
        answers,
        idle,
        roundTrip: answers && network.roundTrip,
      });
    }
    const finding = liveness.check(
      now,
      this.isTransportDead && now > this.answeredAt + ICE.timeout,
    );
    this.setTimer('check', liveness.dueAt, () => this.check());
    if (finding === 'ping') {
      this.pings += 1;
      this.ping();
    } else if (finding === 'httpProbe') {
      this.httpProbe((isAnswered) => {
        if (!isAnswered) return;
        liveness.httpProbeAnswered(now);
        this.setTimer('check', this.now, () => this.check());
      });
    } else if (finding) {
      this.findings.push(finding);
      this.leave();
    }
  }

  /** In a dead zone a request waits behind the first one's connection, and is as good as lost. */
  private httpProbe(done: (isAnswered: boolean) => void) {
    const { state, forbidsHttpProbes, roundTrip } = this.network;
    this.httpProbes.push(this.now);
    if (forbidsHttpProbes || state === 'refusing') this.after(roundTrip, () => done(false));
    else if (state === 'deadZone') this.after(5000, () => done(false));
    else this.after(this.exchange() + this.exchange(), () => done(true));
  }

  private leave() {
    const { isServerReachable, roundTrip } = this.liveness;
    const usesDefaultPolicy = this.ownDelay === undefined;
    this.status = 'away';
    this.scheduler = new RetryScheduler(this.now, {
      usesDefaultPolicy,
      isServerReachable,
      roundTrip,
      random: this.random,
    });
    const { departureTimeout } = this;
    this.budget = new RetryBudget(this.now, {
      departureTimeout,
      dialTimeout: UPSTREAM_DIAL_TIMEOUT,
    });
  }

  private backOff() {
    const context = { retryCount: Math.min(this.failures, TRIES - 1), elapsedMs: 0 };
    const { random } = Math;
    Math.random = this.random;
    const wait = new DefaultReconnectPolicy().nextRetryDelayInMs(context)!;
    const delay = this.ownDelay ?? this.budget!.limit(this.now, this.failures, wait);
    Math.random = random;
    if (delay === null) this.status = 'ended';
    else this.setTimer('retry', this.now + delay, () => this.attempt());
  }

  private attempt() {
    const dial = (this.dial = {});
    const during = (run: () => void) => () => this.dial === dial && run();
    const connect = (wait: number) => {
      const { state, roundTrip, serverDelay } = this.network;
      if (state === 'deadZone')
        this.after(
          wait,
          during(() => connect(2 * wait)),
        );
      else if (state !== 'up')
        this.after(
          roundTrip,
          during(() => this.fail()),
        );
      else
        this.after(
          2 * this.exchange() + serverDelay,
          during(() => (this.status = 'back')),
        );
    };
    this.timers.delete('retry');
    this.dials.push(this.now);
    this.scheduler!.attempted();
    this.budget!.attempted(this.now);
    this.scheduler!.dialled(this.now);
    // The throttle divides the failures by one more than the sockets that opened in the last minutes.
    const penalty = 2 ** Math.min(16, Math.floor(this.failures / (this.now < 120_000 ? 2 : 1)));
    this.after(
      ((1000 + 4000 * this.random()) * penalty) / 2 ** 16,
      during(() => connect(1000)),
    );
    this.after(
      UPSTREAM_DIAL_TIMEOUT,
      during(() => this.fail()),
    );
    this.poll();
  }

  private fail() {
    this.dial = undefined;
    this.failures += 1;
    this.scheduler!.dialEnded(this.now, false);
    this.backOff();
    this.scheduler!.failed(this.now);
    this.budget!.failed(this.now);
    this.poll();
  }

  private poll() {
    const { scheduler, now } = this;
    if (!scheduler || this.status !== 'away') return;
    const action = scheduler.poll(now);
    this.setTimer('poll', scheduler.dueAt, () => this.poll());
    if (action === 'attempt') this.attempt();
    if (action === 'abandon') this.fail();
    if (action === 'httpProbe') {
      this.httpProbe((isAnswered) => {
        scheduler.httpProbeEnded(this.now, now, isAnswered);
        this.poll();
      });
    }
  }
}

import type { Config, Context, Host } from '../core/Context';
import { Delivery } from '../core/Delivery';
import type { Effect, Event } from '../core/events';
import { Timer } from './Timer';
import type { Clock } from './ports';

/**
 * Runs the clock-free state machine (`Delivery`, "the rules"): passes it each event with the
 * current time, carries out the effects that result, and keeps its timer.
 */
export class Driver {
  readonly rules: Delivery;

  readonly context: Context;

  private readonly alarm: Timer;

  private alarmAt = Infinity;

  /**
   * How deeply `handle` is nested. A `Call` may raise an event from a callback of the rules, and
   * effects wait for the outermost event.
   */
  private depth = 0;

  private jobs: Array<() => void> = [];

  /** `onEffect` must not run the app's code. */
  constructor(
    readonly clock: Clock,
    host: Host,
    config: Config,
    lastSequence: number,
    private readonly onEffect: (effect: Effect) => void,
  ) {
    this.rules = new Delivery(host, config, lastSequence);
    this.context = this.rules.context;
    this.alarm = new Timer(clock, () => {
      this.alarmAt = Infinity;
      this.handle({ type: 'tick' });
    });
  }

  handle(event: Event): void {
    const { rules, context } = this;
    this.depth += 1;
    try {
      rules.handle(event, this.clock.now());
    } finally {
      this.depth -= 1;
    }
    if (this.depth) return;
    for (let effect; (effect = rules.poll());) this.onEffect(effect);
    if (context.isEnded) this.alarm.clear();
    else if (context.wakeAt < this.alarmAt)
      this.alarm.set((this.alarmAt = context.wakeAt) - context.now);
  }

  /** Runs `job` in a microtask, in order, so that the app's code never runs inside the rules. */
  later(job: () => void): void {
    if (this.jobs.push(job) === 1) void Promise.resolve().then(() => this.runJobs());
  }

  runJobs(): void {
    const { jobs } = this;
    this.jobs = [];
    jobs.forEach((job) => job());
  }
}

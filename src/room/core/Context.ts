import type { Counters } from './stats';

export const enum LinkState {
  /** The channel has yet to open, or we are leaving. Callers wait. */
  Waiting,
  Open,
  /** A reconnect is under way. Callers go on, and their messages are queued. */
  Down,
}

export interface Config {
  readonly maxQueuedBytes: number;
  readonly maxAge: number;
  /** Whether age counts from the call. If not, it counts only while the link carries nothing. */
  readonly isMaxAgeStrict: boolean;
  readonly repair: boolean;
}

/** What every rule may read: the time, the settings and the state of our own link. */
export interface Context {
  readonly config: Config;
  readonly counters: Counters;
  readonly epoch: number;
  readonly link: LinkState;
  /** Whether peers can hear our frames: repair is on, and we are permitted and not hidden. */
  readonly speaks: boolean;
  now(): number;
  /** Makes sure of a `tick()` no later than `at`, or as soon as can be. */
  alarm(at?: number): void;
  /** Whether `at` has come. If not, sets the alarm for it. */
  due(at: number): boolean;
  /** A random 32-bit number other than 0. */
  random(): number;
  /** A debug line. `facts` never holds a payload. */
  log(event: string, facts: Record<string, unknown>): void;
}

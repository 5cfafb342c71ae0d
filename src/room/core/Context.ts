import { Fifo } from './Fifo';
import { type Effect, UplinkState } from './events';
import type { Peer } from './peers/Peer';
import { Counters } from './stats';
import type { Bytes } from './wire/protobuf';

export interface Config {
  readonly maxQueuedBytes: number;
  readonly maxAge: number;
  /** Whether age counts from the call. If not, it counts only while the uplink carries nothing. */
  readonly isMaxAgeStrict: boolean;
  readonly repair: boolean;
}

/** The only outside functions that the core calls. They must not call back into the core. */
export interface Host {
  /** Hands a packet to the reliable channel. Throws if the channel refuses it. */
  send(packet: Bytes): void;
  bufferedAmount(): number;
  /** Whether the room has E2EE set up, so that peers may encrypt what they send us. */
  hasCipher(): boolean;
  /** A random 32-bit number other than 0. */
  random(): number;
  /** A debug line. `facts` never holds a payload. */
  log(event: string, facts: Record<string, unknown>): void;
}

/**
 * What all parts of the core share: the time, the settings, our uplink's state and the effect
 * queue.
 */
export class Context {
  readonly epoch: number;

  readonly counters = new Counters();

  readonly effects = new Fifo<Effect>();

  /** The time of the event being handled. */
  now = 0;

  /** When the next `tick` is due. */
  wakeAt = Infinity;

  uplink = UplinkState.Waiting;

  /** When the uplink last changed between open and not open. */
  uplinkChangedAt = -Infinity;

  isEnded = false;

  canPublish = true;

  isHidden = false;

  /**
   * Whether we may send frames: repair is on, the server supports it, we may publish data, and we
   * are not a hidden participant.
   */
  canSendFrames: boolean;

  /** The round-trip time to the server. */
  roundTrip = 0;

  constructor(
    readonly host: Host,
    readonly config: Config,
  ) {
    this.epoch = host.random();
    this.canSendFrames = config.repair;
  }

  emit(effect: Effect): void {
    this.effects.push(effect);
  }

  /** Schedules a `tick` for no later than `at`, by default at once. */
  alarm(at = this.now): void {
    if (at < this.wakeAt) this.wakeAt = at;
  }

  /** Whether `at` has come. If not, sets the alarm for it. */
  due(at: number): boolean {
    if (this.now >= at) return true;
    this.alarm(at);
    return false;
  }

  /**
   * The timeout for an answer: two round trips (to the server, or to `peer` if that is longer), and
   * at least `least`.
   */
  answerTimeout(least: number, peer?: Peer): number {
    return Math.max(least, 2 * Math.max(this.roundTrip, peer?.roundTrip ?? 0));
  }
}

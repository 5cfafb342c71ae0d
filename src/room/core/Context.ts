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

/** All that the rules call. None of it may call back. */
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

/** What every rule shares: the time, the settings, the state of our own uplink, and the way out. */
export class Context {
  readonly epoch: number;

  readonly counters = new Counters();

  readonly effects = new Fifo<Effect>();

  /** The time of the event being handled. */
  now = 0;

  /** When the next `tick` is due. */
  wakeAt = Infinity;

  uplink = UplinkState.Waiting;

  /** When the uplink last opened, or while it is not open, closed. */
  uplinkChangedAt = -Infinity;

  isEnded = false;

  canPublish = true;

  isHidden = false;

  /** Whether peers can hear our frames: repair is on, and we are permitted and not hidden. */
  canSendFrames: boolean;

  /** To the server and back. */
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

  /** Makes sure of a `tick` no later than `at`, or as soon as can be. */
  alarm(at = this.now): void {
    if (at < this.wakeAt) this.wakeAt = at;
  }

  /** Whether `at` has come. If not, sets the alarm for it. */
  due(at: number): boolean {
    if (this.now >= at) return true;
    this.alarm(at);
    return false;
  }

  /** How long to wait for an answer: two round trips, and `least` in any case. */
  patience(least: number, peer?: Peer): number {
    return Math.max(least, 2 * Math.max(this.roundTrip, peer?.roundTrip ?? 0));
  }
}

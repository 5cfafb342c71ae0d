import type { Beat } from '../room/link/beat';

/** The interval of `tick`. Any time beyond two intervals counts as a stall of the event loop. */
export const TICK = 100;
/**
 * A page is away after silence this much longer than its beat interval (`pace`): about three lost
 * beats.
 */
const BASE_TIMEOUT = 1500;
/** The timeout is at least this many beat intervals, so that a throttled tab may lose two beats. */
const MIN_PACES = 3;
const MAX_TIMEOUT = 8000;
/** The factor by which the jitter estimate decays with each beat. */
const JITTER_DECAY = 0.95;
/** A beat is on time if its arrival gap and its send gap differ by less than this. */
const ON_TIME = 200;

export interface Change {
  readonly state: 'away' | 'back';
  /** Seconds since the last packet before the page went silent. */
  readonly seconds: number;
  /** With `back`: its published, unmuted microphone carried speech in that time. */
  readonly missedSpeech: boolean;
}

/**
 * Decides from a page's heartbeats ("beats") when it is away and when it is back. The test cases
 * are in src/test/agent/presence.json.
 */
export class Presence {
  isAway = false;

  /** Elapsed time without event loop stalls, during which the page's packets wait unread. */
  private awakeFor = 0;

  private tickedAt: number;

  private heard: { at: number; awakeFor: number };

  private last?: { beat: Beat; at: number; awakeFor: number };

  private jitter = 0;

  constructor(now: number) {
    this.tickedAt = now;
    this.heard = { at: now, awakeFor: 0 };
  }

  tick(now: number): Change | undefined {
    this.advance(now);
    // No timeout before the first beat: the page may not have our request for beats yet.
    if (!this.last) return undefined;
    const { pace } = this.last.beat;
    const base = Math.max(BASE_TIMEOUT + pace, MIN_PACES * pace);
    const timeout = Math.min(MAX_TIMEOUT, base + 2 * this.jitter);
    if (this.isAway || this.awakeFor < this.heard.awakeFor + timeout) return undefined;
    this.isAway = true;
    return { state: 'away', seconds: (now - this.heard.at) / 1000, missedSpeech: false };
  }

  /** Any packet keeps a page present. Only a beat brings it back. */
  hear(now: number): void {
    this.advance(now);
    if (!this.isAway) this.heard = { at: now, awakeFor: this.awakeFor };
  }

  beat(beat: Beat, now: number): Change | undefined {
    const { last } = this;
    this.hear(now);
    this.last = { beat, at: now, awakeFor: this.awakeFor };
    // A page that has reloaded has a new clock.
    if (!last || beat.sentAt <= last.beat.sentAt) return undefined;
    const gap = beat.sentAt - last.beat.sentAt;
    if (this.isAway) {
      // Only an on-time beat counts: a burst of buffered beats does not show that the path works
      // now.
      return Math.abs(now - last.at - gap) < ON_TIME ? this.arrive(now, beat.quietFor) : undefined;
    }
    this.jitter = Math.max(this.jitter * JITTER_DECAY, this.awakeFor - last.awakeFor - gap);
    return undefined;
  }

  /** Marks the page as present. Returns the change, if it was away. */
  arrive(now: number, quietFor = Infinity): Change | undefined {
    const { isAway } = this;
    const silence = now - this.heard.at;
    this.isAway = false;
    this.hear(now);
    if (!isAway) return undefined;
    return { state: 'back', seconds: silence / 1000, missedSpeech: quietFor < silence };
  }

  private advance(now: number): void {
    this.awakeFor += Math.min(now - this.tickedAt, 2 * TICK);
    this.tickedAt = now;
  }
}

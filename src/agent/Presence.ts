import type { Beat } from '../room/link/beat';

/** How often `tick` is due. A longer step than two is time in which our own loop stood still. */
export const TICK = 100;
/** Silence may last this much longer than the page's pace. That is three lost beats and a bit. */
const BASE_PATIENCE = 1500;
/** A slow page, as in a hidden tab, gets this many times its pace, so that it may lose two beats. */
const MIN_PACES = 3;
const MAX_PATIENCE = 8000;
/** With each beat, this much is left of the worst lateness so far. */
const JITTER_DECAY = 0.95;
/** A beat is on time if it follows the last as it was sent, to within this. */
const ON_TIME = 200;

export interface Change {
  readonly state: 'away' | 'back';
  /** Since the page was last heard before it went silent. */
  readonly seconds: number;
  /** With `back`: its published, unmuted microphone carried speech in that time. */
  readonly missedSpeech: boolean;
}

/** Decides from a page's beats when it is away and when back. presence.json in the tests has its cases. */
export class Presence {
  isAway = false;

  /** A clock that stops while our loop does, since the page's packets are then waiting for us. */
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
    // Our wish for beats may still be on its way.
    if (!this.last) return undefined;
    const { pace } = this.last.beat;
    const base = Math.max(BASE_PATIENCE + pace, MIN_PACES * pace);
    const patience = Math.min(MAX_PATIENCE, base + 2 * this.jitter);
    if (this.isAway || this.awakeFor < this.heard.awakeFor + patience) return undefined;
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
      // Beats out of a buffer say only that the page was there when it sent them.
      return Math.abs(now - last.at - gap) < ON_TIME ? this.arrive(now, beat.quietFor) : undefined;
    }
    this.jitter = Math.max(this.jitter * JITTER_DECAY, this.awakeFor - last.awakeFor - gap);
    return undefined;
  }

  /** It counts as present from now on. Returns the change, if it was away. */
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

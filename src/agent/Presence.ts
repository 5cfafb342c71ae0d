import type { Beat } from '../room/link/beat';

/** How often `tick` is due. A longer step than two is time in which our own loop stood still. */
export const TICK = 100;
/** Silence may last this much longer than the page's pace. That is three lost beats and a bit. */
const BASE_PATIENCE = 1500;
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

/** Decides from a page's beats when it is away and when back. vectors.json in the tests has its cases. */
export class Presence {
  isAway = false;

  /** A clock that stops while our loop does, since the page's packets are then waiting for us. */
  private awakeFor = 0;

  private tickedAt: number;

  private heard: { at: number; awakeFor: number };

  private last?: { beat: Beat; awakeFor: number };

  private jitter = 0;

  constructor(now: number) {
    this.tickedAt = now;
    this.heard = { at: now, awakeFor: 0 };
  }

  tick(now: number): Change | undefined {
    this.advance(now);
    // Our wish for beats may still be on its way.
    if (!this.last) return undefined;
    const patience = Math.min(MAX_PATIENCE, BASE_PATIENCE + this.last.beat.pace + 2 * this.jitter);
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
    this.last = { beat, awakeFor: this.awakeFor };
    if (!last) return undefined;
    const lateness = this.awakeFor - last.awakeFor - (beat.sentAt - last.beat.sentAt);
    if (this.isAway) {
      // Beats out of a buffer say only that the page was there when it sent them.
      return Math.abs(lateness) < ON_TIME ? this.arrive(now, beat.quietFor) : undefined;
    }
    // A page that has reloaded has a new clock.
    if (beat.sentAt > last.beat.sentAt)
      this.jitter = Math.max(this.jitter * JITTER_DECAY, lateness);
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

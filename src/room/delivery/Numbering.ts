import type { Peer } from './Peer';
import { type Frame, Kind, maskTag } from './frame';
import { MAX_TAGS } from './limits';

/** The addressees of a packet. Empty means everyone. */
export type Audience = readonly Peer[];

/**
 * Numbers the packets of our stream so that each receiver can tell which one came before, for it.
 * That makes every loss visible at the next packet, even among messages directed to others.
 */
export class Numbering {
  last = 0;

  lastBroadcast = 0;

  /** The peers whose last message came after the last broadcast. */
  readonly ahead = new Set<Peer>();

  private run = 0;

  private runAudience?: Audience;

  constructor(private readonly stream: number) {}

  lastFor(peer: Peer): number {
    return Math.max(this.lastBroadcast, peer.lastDirected);
  }

  /** The frame of the next packet. It takes the number only once committed. */
  next(audience: Audience): Frame {
    const n = this.last + 1;
    const common = audience.length
      ? audience.reduce((least, peer) => Math.min(least, this.lastFor(peer)), n)
      : this.lastBroadcast;
    const frame: Frame = {
      kind: Kind.Data,
      stream: this.stream,
      n,
      skip: n - 1 - common,
      run: this.continuesRun(audience) ? this.run + 1 : 0,
    };
    if (frame.skip) {
      const tags = [...(audience.length ? audience : this.ahead)]
        .filter((peer) => this.lastFor(peer) > common)
        .map((peer) => maskTag(n - this.lastFor(peer), peer.key, n));
      // With too many to tag, claim the previous number for all: the others ask and are cleared.
      if (tags.length > MAX_TAGS) frame.skip = 0;
      else if (tags.length) frame.tags = tags.sort();
    }
    return frame;
  }

  commit(frame: Frame, audience: Audience): void {
    this.extend(audience);
    this.run = frame.run!;
    this.runAudience = frame.kind === Kind.Data ? audience : undefined;
    if (!audience.length && this.ahead.size) this.ahead.clear();
    for (const peer of audience) this.ahead.add(peer);
  }

  /** Takes the next number for a message to the addressees of the one before. */
  extend(audience: Audience): void {
    const n = ++this.last;
    this.run += 1;
    if (!audience.length) this.lastBroadcast = n;
    else for (const peer of audience) peer.lastDirected = n;
  }

  private continuesRun(audience: Audience): boolean {
    const previous = this.runAudience;
    return (
      previous?.length === audience.length && audience.every((peer, i) => peer === previous[i])
    );
  }
}

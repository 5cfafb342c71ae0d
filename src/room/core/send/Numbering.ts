import type { Message } from '../Message';
import type { Audience, Peer } from '../peers/Peer';
import { type Frame, Kind, MAX_TAGS, maskTag } from '../wire/frame';

/**
 * Numbers our packets in one series, and tells each receiver which earlier packet was the last one
 * addressed to it. So a receiver detects a loss at its next packet, even though it never sees the
 * packets directed to others.
 */
export class Numbering {
  last = 0;

  /** The last broadcast with a frame. */
  broadcast = 0;

  /**
   * The last broadcast without a frame. Such a packet takes a number too, which receivers skip as
   * if it were for others.
   */
  broadcastUnframed = 0;

  /** The peers whose last framed packet came after the last framed broadcast. */
  readonly ahead = new Set<Peer>();

  private run = 0;

  private runAudience?: Audience;

  constructor(private readonly epoch: number) {}

  lastFramed(peer: Peer): number {
    return Math.max(this.broadcast, peer.directed);
  }

  lastUnframed(peer: Peer): number {
    return Math.max(this.broadcastUnframed, peer.directedUnframed);
  }

  lastFor(peer: Peer): number {
    return Math.max(this.lastFramed(peer), this.lastUnframed(peer));
  }

  /** The frame of the next packet. It takes the number only once committed. */
  next(audience: Audience): Frame {
    const n = this.last + 1;
    const common = audience.length
      ? audience.reduce((least, peer) => Math.min(least, this.lastFramed(peer)), n)
      : this.broadcast;
    const frame: Frame = {
      kind: Kind.Data,
      epoch: this.epoch,
      n,
      skip: n - 1 - common,
      run: this.continuesRun(audience) ? this.run + 1 : 0,
    };
    if (frame.skip) {
      const tags = [...(audience.length ? audience : this.ahead)]
        .filter((peer) => this.lastFramed(peer) > common)
        .map((peer) => maskTag(n - this.lastFramed(peer), peer.key, n));
      // With too many peers to tag, give `n - 1` as everyone's predecessor. Those it was not for
      // send an Ask, and learn that they missed nothing.
      if (tags.length > MAX_TAGS) frame.skip = 0;
      else if (tags.length) frame.tags = tags.sort();
    }
    return frame;
  }

  commit({ frame, audience, isFramed }: Message): void {
    const { n } = frame;
    this.last = n;
    this.run = frame.run!;
    this.runAudience = isFramed && frame.kind === Kind.Data ? audience : undefined;
    if (!isFramed) {
      if (!audience.length) this.broadcastUnframed = n;
      for (const peer of audience) peer.directedUnframed = n;
    } else if (!audience.length) {
      this.broadcast = n;
      if (this.ahead.size) this.ahead.clear();
    } else {
      for (const peer of audience) this.ahead.add(peer);
      for (const peer of audience) peer.directed = n;
    }
  }

  private continuesRun(audience: Audience): boolean {
    const previous = this.runAudience;
    return (
      previous === audience ||
      (previous?.length === audience.length && audience.every((peer, i) => peer === previous[i]))
    );
  }
}

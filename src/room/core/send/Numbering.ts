import { MAX_TAGS } from '../limits';
import type { Audience, Peer } from '../peers/Peer';
import { type Frame, Kind, maskTag } from '../wire/frame';

/** The number of the last packet that each peer was sent, among packets of one sort. */
export class Latest {
  broadcast = 0;

  private readonly directed = new WeakMap<Peer, number>();

  directedTo(peer: Peer): number {
    return this.directed.get(peer) ?? 0;
  }

  for(peer: Peer): number {
    return Math.max(this.broadcast, this.directedTo(peer));
  }

  note(n: number, audience: Audience): void {
    if (!audience.length) this.broadcast = n;
    else for (const peer of audience) this.directed.set(peer, n);
  }
}

/**
 * Numbers our packets so that each receiver can tell which one came before, for it. That makes
 * every loss visible at the next packet, even among messages directed to others.
 */
export class Numbering {
  last = 0;

  readonly framed = new Latest();

  /** Packets without a frame take a number too, which receivers skip as one meant for others. */
  readonly bare = new Latest();

  /** The peers whose last framed packet came after the last framed broadcast. */
  private readonly ahead = new Set<Peer>();

  private run = 0;

  private runAudience?: Audience;

  constructor(private readonly epoch: number) {}

  peersAhead(): Peer[] {
    return [...this.ahead];
  }

  /** The last packet of either sort for the peer, or with none, for everyone. */
  lastAddressed(peer?: Peer): number {
    const { framed, bare } = this;
    return peer
      ? Math.max(framed.for(peer), bare.for(peer))
      : Math.max(framed.broadcast, bare.broadcast);
  }

  /** The frame of the next packet. It takes the number only once committed. */
  next(audience: Audience): Frame {
    const { framed } = this;
    const n = this.last + 1;
    const common = audience.length
      ? audience.reduce((least, peer) => Math.min(least, framed.for(peer)), n)
      : framed.broadcast;
    const frame: Frame = {
      kind: Kind.Data,
      epoch: this.epoch,
      n,
      skip: n - 1 - common,
      run: this.continuesRun(audience) ? this.run + 1 : 0,
    };
    if (frame.skip) {
      const tags = [...(audience.length ? audience : this.ahead)]
        .filter((peer) => framed.for(peer) > common)
        .map((peer) => maskTag(n - framed.for(peer), peer.key, n));
      // With too many to tag, claim the previous number for all: the others ask and are cleared.
      if (tags.length > MAX_TAGS) frame.skip = 0;
      else if (tags.length) frame.tags = tags.sort();
    }
    return frame;
  }

  commit(frame: Frame, audience: Audience, isFramed: boolean): void {
    this.last = frame.n;
    this.run = frame.run!;
    this.runAudience = isFramed && frame.kind === Kind.Data ? audience : undefined;
    (isFramed ? this.framed : this.bare).note(frame.n, audience);
    if (!isFramed) return;
    if (!audience.length && this.ahead.size) this.ahead.clear();
    for (const peer of audience) this.ahead.add(peer);
  }

  forget(peer: Peer): void {
    this.ahead.delete(peer);
  }

  private continuesRun(audience: Audience): boolean {
    const previous = this.runAudience;
    return (
      previous === audience ||
      (previous?.length === audience.length && audience.every((peer, i) => peer === previous[i]))
    );
  }
}

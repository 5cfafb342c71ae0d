import type { Peer } from './Peer';

/** An addressee as it was when a question about it came up. Another page cannot answer for it. */
export class Witness {
  readonly since: number;

  stream: number;

  constructor(readonly peer: Peer) {
    this.since = peer.since;
    this.stream = peer.stream;
  }

  /** Whether it has all that was for it after `after` and up to `n`. Undefined: not known yet. */
  has(after: number, n: number): boolean | undefined {
    const { peer } = this;
    if (peer.lost > after) return false;
    if (peer.acked >= n) return true;
    return this.stream && this.stream === peer.stream ? undefined : false;
  }
}

import type * as rtc from '@livekit/rtc-node';
import type { Label, LinkedPage } from './LinkedPage';

/**
 * The agent frameworks send these topics to every user, so a page with no handler is not reported.
 */
const OPTIONAL_TOPIC = /^lk\.(transcription$|agent\.)/;

/** How one send reaches its recipients: over links alone, or also through the SDK. */
export interface Route {
  /** The addressees that have a link. */
  readonly peers: LinkedPage[];
  /**
   * Whether links reach every recipient. If not, the SDK sends an ordinary ("plain") copy, and each
   * link sends a message that identifies it.
   */
  readonly isLinkOnly: boolean;
  readonly isDirected: boolean;
}

/**
 * Labels a message's first packet. `topic` is set only if a drop by the page should be reported.
 */
export const firstLabel = ({ isDirected }: Route, topic = ''): Label => ({
  isDirected,
  topic: isDirected && !OPTIONAL_TOPIC.test(topic) ? topic : undefined,
});

/** Chooses each send's route, and lets sends onto the links in the order of their calls. */
export class Outbox {
  private lastTurn: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly room: rtc.Room,
    private readonly peers: () => LinkedPage[],
  ) {}

  route(destinations: readonly string[] | undefined): Route {
    const all = this.peers();
    if (!destinations?.length) return { peers: all, isLinkOnly: false, isDirected: false };
    // Leave destinations that are not a list for the SDK to validate.
    const list = Array.isArray(destinations) ? destinations : [];
    const peers = all.filter(({ identity }) => list.includes(identity));
    const isLinkOnly = list.every((to) => peers.some((peer) => this.reaches(peer, to)));
    return { peers, isLinkOnly, isDirected: true };
  }

  /**
   * Runs `commit` once the SDK has accepted this send and all earlier sends have settled. So a send
   * that the SDK rejects never enters a link, and a plain copy always precedes the link message
   * that identifies it.
   */
  inTurn<T, R>(
    peers: LinkedPage[],
    accepted: Promise<T> | T,
    commit: (result: T) => R,
  ): Promise<R> {
    peers.forEach((peer) => peer.expect(1));
    const turn = Promise.allSettled([accepted, this.lastTurn]).then(([outcome]) => {
      peers.forEach((peer) => peer.expect(-1));
      if (outcome.status === 'rejected') throw outcome.reason;
      return commit(outcome.value as T);
    });
    this.lastTurn = turn;
    peers.forEach((peer) => peer.track(turn));
    return turn;
  }

  /**
   * Whether the link alone is enough. It is not while suspended, since another page may have taken
   * the identity, nor if the page may not publish data, since it cannot ack.
   */
  private reaches({ identity, link }: LinkedPage, destination: string): boolean {
    if (identity !== destination || link.isSuspended) return false;
    return this.room.remoteParticipants.get(identity)?.info.permission?.canPublishData !== false;
  }
}

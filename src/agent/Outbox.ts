import type * as rtc from '@livekit/rtc-node';
import type { Label, LinkedPage } from './LinkedPage';

/** The frameworks send these to every user, and a page that does not show them is no failure. */
const OPTIONAL_TOPIC = /^lk\.(transcription$|agent\.)/;

/** The way that one send takes. */
export interface Route {
  /** The addressees that have a link. */
  readonly peers: LinkedPage[];
  /** Whether they are all of its addressees. If not, the SDK sends it to everyone, and links name it. */
  readonly isLinkOnly: boolean;
  readonly isDirected: boolean;
}

/** For the first packet of a message with this topic. */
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
    // A list that is none is the SDK's to judge.
    const list = Array.isArray(destinations) ? destinations : [];
    const peers = all.filter(({ identity }) => list.includes(identity));
    const isLinkOnly = list.every((to) => peers.some((peer) => this.reaches(peer, to)));
    return { peers, isLinkOnly, isDirected: true };
  }

  /**
   * Runs `commit` once the SDK has accepted a send, and earlier sends have had their turn. So
   * nothing enters a link that the SDK refuses, and a plain copy is always ahead of its name.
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

  /** Another page may hold the identity of a suspended link, and one that may not publish cannot ack. */
  private reaches({ identity, link }: LinkedPage, destination: string): boolean {
    if (identity !== destination || link.isSuspended) return false;
    return this.room.remoteParticipants.get(identity)?.info.permission?.canPublishData !== false;
  }
}

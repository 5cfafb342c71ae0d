import * as rtc from '@livekit/rtc-node';
import type { Beat } from '../room/link/beat';
import type { LinkedPage } from './LinkedPage';
import { type Change, Presence, TICK } from './Presence';
import type { SpeechHold } from './SpeechHold';
import type { ReliableOptions } from './options';
import { now, runCallback } from './sdk';

/** How many away pages are remembered after their link ends, so that `back` can be reported. */
const MAX_ABSENT = 100;

/**
 * Whether this is a person. An avatar may be a standard participant, so its attribute is checked.
 */
function isUser({ kind, attributes }: rtc.RemoteParticipant): boolean {
  const { AGENT, EGRESS, INGRESS } = rtc.ParticipantKind;
  return ![AGENT, EGRESS, INGRESS].includes(kind) && !attributes['lk.publish_on_behalf'];
}

/** Follows the presence of each linked page, tells the app, and holds the speech while no user is there. */
export class PresenceTracker {
  onPresence: ReliableOptions['onPresence'];

  hold?: SpeechHold;

  private readonly pages = new Map<string, Presence>();

  private timer?: NodeJS.Timeout;

  constructor(
    private readonly room: rtc.Room,
    private readonly peers: () => LinkedPage[],
  ) {}

  /** Asks each linked page for beats, if the app has a use for them. */
  watch(): void {
    if (!this.onPresence && !this.hold) return;
    for (const peer of this.peers()) {
      peer.askForBeats();
      if (!this.pages.has(peer.identity)) this.pages.set(peer.identity, new Presence(now()));
      this.timer ??= setInterval(() => this.tick(), TICK).unref();
    }
  }

  hear(identity: string): void {
    this.pages.get(identity)?.hear(now());
  }

  /** Finds the page by link id, since after a rejoin its beats arrive before the room lists it. */
  beat(beat: Beat): void {
    const identity = this.peers().find(({ link }) => link.id === beat.link)?.identity ?? '';
    this.tell(identity, this.pages.get(identity)?.beat(beat, now()));
  }

  /** Marks a participant as present because it cannot send beats to show that it is. */
  declined(identity: string): void {
    this.tell(identity, this.pages.get(identity)?.arrive(now()));
  }

  stop(): void {
    clearInterval(this.timer);
    this.timer = undefined;
    this.hold?.set(false);
  }

  private tick(): void {
    const { pages } = this;
    const listed = this.room.remoteParticipants;
    const peers = new Map(this.peers().map((peer) => [peer.identity, peer]));
    for (const [identity, presence] of pages) {
      const peer = peers.get(identity);
      const permission = listed.get(identity)?.info.permission;
      if (permission?.canPublishData === false) this.declined(identity);
      // A page that has hung up is not reported as away.
      else if (peer?.leavesAt === Infinity) this.tell(identity, presence.tick(now()));
      if (!peer && !presence.isAway) pages.delete(identity);
    }
    const absent = [...pages.keys()].filter((identity) => !peers.has(identity));
    if (absent.length > MAX_ABSENT) pages.delete(absent[0]);
    const unlisted = [...peers.values()].filter(({ identity }) => !listed.has(identity));
    const users = [
      ...unlisted.filter(({ leavesAt }) => leavesAt === Infinity),
      ...[...listed.values()].filter(isUser),
    ];
    this.hold?.set(users.length > 0 && users.every(({ identity }) => pages.get(identity)?.isAway));
  }

  private tell(identity: string, change?: Change): void {
    if (change) runCallback('onPresence', () => this.onPresence?.({ identity, ...change }));
  }
}

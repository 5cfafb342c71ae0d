import type { Context } from '../Context';
import { trim } from '../bounded';
import {
  MAX_PINGS,
  MAX_PING_ADDRESSEES,
  PING_DELAY,
  PING_INTERVAL,
  PING_RETRY,
  PING_TRIES,
} from '../limits';
import { type Peer, PerPeer, canConfirm } from '../peers/Peer';
import type { Roster } from '../peers/Roster';
import type { RoundTrips } from '../peers/RoundTrips';
import type { Announcer } from '../repair/Announcer';
import type { Controls } from '../send/Controls';
import type { History, Written } from '../send/History';
import type { Numbering } from '../send/Numbering';
import { PING_PREFIX, writePing } from '../wire/ping';

/** A stock peer answers with an ack and an error. */
export const ANSWER_PACKETS = 2;

interface Sent {
  /** The last packet written before it. */
  readonly n: number;
  /** Whether the channel has been open ever since. */
  isCurrent: boolean;
  /** How many packets of each addressee's answer have yet to come. */
  readonly owed: Map<Peer, number>;
}

/**
 * Asks peers of any SDK for an answer. That proves that the server has all that was written before,
 * and shows where a stock peer's sequence stands.
 */
export class Pinger {
  private readonly sent = new Map<string, Sent>();

  private readonly peers = new PerPeer(() => ({ silences: 0, retryAt: 0, isUnreadable: false }));

  /** The peers whose sequence we want to see, with the tries that each has left. */
  private readonly checks = new Map<Peer, number>();

  /** The last packet that would be reported if the session ended now. */
  private wanted = 0;

  private nextAt = 0;

  constructor(
    private readonly context: Context,
    private readonly roster: Pick<Roster, 'expected' | 'canAllConfirm' | 'isExpected'>,
    private readonly roundTrips: Pick<RoundTrips, 'asked' | 'answered' | 'of'>,
    private readonly history: Pick<History, 'accepted' | 'accept'>,
    private readonly numbering: Pick<Numbering, 'last'>,
    private readonly announcer: Pick<Announcer, 'introduce'>,
    private readonly controls: Pick<Controls, 'interject'>,
  ) {}

  /** Between forks alone no ping is needed: they confirm what was in doubt, after the fault. */
  written({ framed, audience, frame }: Written): void {
    if (!framed || (this.roster.canAllConfirm && audience.every(canConfirm))) return;
    if (this.wanted <= this.history.accepted) {
      this.nextAt = Math.max(this.nextAt, this.context.now() + PING_DELAY);
      this.context.alarm(this.nextAt);
    }
    this.wanted = frame.n;
  }

  check(peer: Peer): void {
    this.checks.set(peer, PING_TRIES);
    this.peers.of(peer).retryAt = 0;
  }

  /** The channel was closed, and silence meanwhile says nothing about the peers. */
  reconnected(): void {
    for (const ping of this.sent.values()) {
      ping.isCurrent = false;
      ping.owed.forEach((_, peer) =>
        Object.assign(this.peers.of(peer), { silences: 0, retryAt: 0 }),
      );
    }
  }

  /** Returns whether this answers a ping from after the last reconnect. */
  answered(peer: Peer, id: string, isSequenced: boolean): boolean {
    const ping = this.sent.get(id);
    const owed = ping?.owed.get(peer);
    if (!ping || !owed) return false;
    if (isSequenced && owed > 1) ping.owed.set(peer, owed - 1);
    else ping.owed.delete(peer);
    Object.assign(this.peers.of(peer), { silences: 0, retryAt: 0 });
    this.roundTrips.answered(peer);
    this.history.accept(ping.n);
    if (!ping.isCurrent) return false;
    this.checks.delete(peer);
    this.sent.forEach((earlier) => earlier.isCurrent || earlier.owed.delete(peer));
    return true;
  }

  /** Whether answers that were lost in the reconnect would have taken just this many sequence numbers. */
  explains(peer: Peer, jump: number): boolean {
    let sum = 0;
    return [...this.sent.values()].some(
      ({ isCurrent, owed }) => !isCurrent && (sum += owed.get(peer) ?? 0) === jump,
    );
  }

  /** Answers that we cannot decrypt are of no use, and would each be an error to the app. */
  decrypted(peer: Peer, isReadable: boolean): void {
    this.peers.of(peer).isUnreadable = !isReadable;
  }

  /** Call it only while all that was written is in the channel or past it. */
  tick(): void {
    const { context, checks } = this;
    const isWanted = this.wanted > this.history.accepted;
    if (!context.speaks) checks.clear();
    if (!context.speaks || !(isWanted || checks.size) || !context.due(this.nextAt)) return;

    for (const [peer, tries] of checks) {
      if (!tries || peer.epoch || !this.roster.isExpected(peer)) checks.delete(peer);
    }
    let addressees = [...checks.keys()].filter((peer) => this.isReady(peer));
    addressees = addressees.slice(0, MAX_PING_ADDRESSEES);
    addressees.forEach((peer) => checks.set(peer, checks.get(peer)! - 1));
    if (!addressees.length && isWanted) {
      const ready = this.roster
        .expected()
        .filter((peer) => this.isReady(peer, this.isAnswerDue(peer)));
      addressees = ready.sort((a, b) => this.cost(a) - this.cost(b)).slice(0, 1);
    }
    if (addressees.length) this.send(addressees);
  }

  private isReady(peer: Peer, isAnswerDue = true): boolean {
    const { retryAt, isUnreadable } = this.peers.of(peer);
    if (!(peer.present || peer.active) || peer.mute || isUnreadable) return false;
    return !isAnswerDue || this.context.due(retryAt);
  }

  /** On a long link, several pings are on their way before the first can be answered. */
  private isAnswerDue(peer: Peer): boolean {
    return this.peers.of(peer).silences * PING_INTERVAL > 2 * (this.roundTrips.of(peer) ?? 0);
  }

  /** A fork is best: a stock peer's answers make its sequence jump for everybody else. */
  private cost(peer: Peer): number {
    return 3 * this.peers.of(peer).silences + (peer.epoch ? 0 : peer.agent ? 1 : 2);
  }

  private send(addressees: Peer[]): void {
    const { context } = this;
    const id = PING_PREFIX + context.random().toString(36) + context.random().toString(36);
    const owed = new Map(addressees.map((peer) => [peer, ANSWER_PACKETS]));
    trim(this.sent.set(id, { n: this.numbering.last, isCurrent: true, owed }), MAX_PINGS);
    for (const peer of addressees) {
      const record = this.peers.of(peer);
      record.retryAt = context.now() + PING_RETRY * 2 ** record.silences++;
      this.roundTrips.asked(peer);
      this.announcer.introduce(peer);
    }
    const identities = addressees.map(({ identity }) => identity);
    context.log('ping', { to: identities, n: this.numbering.last });
    this.controls.interject(writePing(id), identities);
    context.alarm((this.nextAt = context.now() + PING_INTERVAL));
  }
}

import type { Context } from '../Context';
import { trim } from '../bounded';
import type { Peer } from '../peers/Peer';
import type { Roster } from '../peers/Roster';
import type { Controls } from '../send/Controls';
import type { Numbering } from '../send/Numbering';
import { PING_PREFIX, writePing } from '../wire/ping';

const INTERVAL = 500;
/** How long before a peer that did not answer is pinged again. It doubles each time. */
const RETRY = 4000;
const CHECK_TRIES = 3;
const MAX_PINGS = 32;
const MAX_ADDRESSEES = 100;

interface Ping {
  /** The last packet written before it. */
  readonly n: number;
  /** Whether we have not reconnected since. */
  isCurrent: boolean;
  readonly unanswered: Set<Peer>;
}

/**
 * Pings peers, with an RPC request that every SDK answers. An answer proves that the server has
 * read all that we wrote before the ping, and shows a stock peer's current wire sequence.
 */
export class Pinger {
  /** Whether we have encrypted something, and so have a key. */
  hasKey = false;

  private readonly pings = new Map<string, Ping>();

  private readonly silences = new WeakMap<Peer, { count: number; retryAt: number }>();

  /** Whether we could read the last packet of each peer. */
  private readonly readable = new WeakMap<Peer, boolean>();

  /** The peers whose sequence we want to see, with the tries that each has left. */
  private readonly checks = new Map<Peer, number>();

  private last?: Ping;

  private nextAt = 0;

  constructor(
    private readonly context: Context,
    private readonly roster: Roster,
    private readonly numbering: Numbering,
    private readonly controls: Controls,
  ) {}

  /** Whether there is anyone to ask. */
  get canAsk(): boolean {
    return this.context.canSendFrames && this.roster.expected().some((peer) => this.mayAsk(peer));
  }

  check(peer: Peer): void {
    this.checks.set(peer, CHECK_TRIES);
    this.silences.delete(peer);
  }

  heard(peer: Peer, isReadable: boolean): void {
    this.readable.set(peer, isReadable);
  }

  /** Earlier pings prove nothing after a reconnect, and silence says nothing about the peers. */
  reconnected(): void {
    for (const ping of this.pings.values()) {
      ping.isCurrent = false;
      ping.unanswered.forEach((peer) => this.silences.delete(peer));
    }
  }

  /** Returns the ping, if this is the peer's first answer to it. */
  answered(peer: Peer, id: string): Ping | undefined {
    const ping = this.pings.get(id);
    if (!ping?.unanswered.delete(peer)) return undefined;
    this.silences.delete(peer);
    peer.endRoundTrip(this.context.now, 0);
    if (ping.isCurrent) this.checks.delete(peer);
    return ping;
  }

  /**
   * Sends a ping if one is due. Call it only while the uplink is open and no replay is pending.
   * `isWanted`: we need an answer from any one peer. `isUrgent`: the app waits, so the rate limit
   * applies only while the last ping is unanswered.
   */
  tick(isWanted: boolean, isUrgent: boolean): void {
    const { context, checks } = this;
    if (!context.canSendFrames) checks.clear();
    if (!context.canSendFrames || !(isWanted || checks.size)) return;
    const isFree = isUrgent && !this.last?.unanswered.size;
    if (!isFree && !context.due(this.nextAt)) return;

    for (const [peer, tries] of checks) {
      if (!tries || peer.epoch || !this.roster.isExpected(peer)) checks.delete(peer);
    }
    let addressees = [...checks.keys()].filter((peer) => this.isReady(peer, true));
    addressees = addressees.slice(0, MAX_ADDRESSEES);
    addressees.forEach((peer) => checks.set(peer, checks.get(peer)! - 1));
    if (!addressees.length && isWanted) {
      const ready = this.roster.expected().filter((peer) => this.isReady(peer, false));
      addressees = ready.sort((a, b) => this.cost(a) - this.cost(b)).slice(0, 1);
    }
    if (addressees.length) this.send(addressees);
  }

  /**
   * Whether the peer may be pinged. A stock peer with E2EE encrypts its answer, which raises an
   * error on whichever side has no key. So if we have E2EE, or the peer seems to, we wait until we
   * have read one of its packets. An agent has its key before it connects, so it is pinged at
   * once, unless we have E2EE and no key yet.
   */
  private mayAsk(peer: Peer): boolean {
    if (peer.isAway || !(peer.present || peer.active) || peer.cannotPublish) return false;
    const hasCipher = this.context.host.hasCipher();
    const isSafe = peer.agent ? !hasCipher || this.hasKey : !hasCipher && !peer.mayEncrypt;
    return !!peer.epoch || (this.readable.get(peer) ?? isSafe);
  }

  private isReady(peer: Peer, isCheck: boolean): boolean {
    const { count = 0, retryAt = 0 } = this.silences.get(peer) ?? {};
    // On a long path, several pings are on their way before the first can be answered.
    const isAnswerDue = isCheck || count * INTERVAL > 2 * (peer.roundTrip ?? 0);
    return this.mayAsk(peer) && (!isAnswerDue || this.context.due(retryAt));
  }

  /**
   * Ranks the peers to ping, lowest first. Forks are preferred, since a stock peer's answer looks
   * like a jump in its sequence to everybody else.
   */
  private cost(peer: Peer): number {
    return 3 * (this.silences.get(peer)?.count ?? 0) + (peer.epoch ? 0 : peer.agent ? 1 : 2);
  }

  private send(addressees: Peer[]): void {
    const { context, numbering } = this;
    const { host, now } = context;
    const id = PING_PREFIX + host.random().toString(36) + host.random().toString(36);
    this.last = { n: numbering.last, isCurrent: true, unanswered: new Set(addressees) };
    trim(this.pings.set(id, this.last), MAX_PINGS);
    for (const peer of addressees) {
      const count = this.silences.get(peer)?.count ?? 0;
      this.silences.set(peer, { count: count + 1, retryAt: now + RETRY * 2 ** count });
      peer.startRoundTrip(now);
    }
    const identities = addressees.map(({ identity }) => identity);
    host.log('ping', { to: identities, n: numbering.last });
    this.controls.sendControl(writePing(id), identities);
    context.alarm((this.nextAt = now + INTERVAL));
  }
}

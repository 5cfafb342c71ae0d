import type { Audience, Numbering } from './Numbering';
import { Peer } from './Peer';
import {
  GRACE_AFTER_LEAVE,
  GRACE_AFTER_LOSS,
  GRACE_FOR_LATE_DATA,
  MAX_ABSENT_PEERS,
  MAX_SIDS,
  REMEMBER_ABSENT,
  ROSTER_WAIT,
} from './limits';
import { type Context, Departure, type PeerInfo } from './types';

export interface RosterListener {
  /** Nothing more will come from the page that we knew under this identity. */
  ended(peer: Peer): void;
  forgotten(peer: Peer): void;
}

const isFork = (peer: Peer): boolean => !!peer.stream;
const areAllForks = (peers: Audience): boolean => peers.length > 0 && peers.every(isFork);

/** Who is in the room, who may come back, and from which message on each may be repaired. */
export class Roster {
  readonly peers = new Map<string, Peer>();

  /** The identity behind each announced SID. */
  readonly owners = new Map<string, string>();

  /** When to forget each peer that the server does not list, soonest first. */
  private readonly absent = new Map<Peer, number>();

  /** When each unsettled peer counts as gone. */
  private readonly graces = new Map<Peer, number>();

  /** Whether all that we expect are forks. Unset when that may have changed. */
  private hasOnlyForks?: boolean;

  constructor(
    private readonly context: Context,
    private readonly numbering: Numbering,
    private readonly listener: RosterListener,
  ) {}

  get(identity: string): Peer {
    let peer = this.peers.get(identity);
    if (!peer) {
      peer = new Peer(identity, this.context.host.random());
      peer.since = this.numbering.lastBroadcast;
      this.peers.set(identity, peer);
      this.remember(peer);
    }
    return peer;
  }

  /** Whether a message written now is meant to reach this peer. */
  isExpected(peer: Peer): boolean {
    return peer.present || this.graces.has(peer);
  }

  expected(): Peer[] {
    return [...this.peers.values()].filter((peer) => this.isExpected(peer));
  }

  /** An agent can put another's identity on a packet, but not another's SID. */
  isOwnSid(identity: string, sid: string): boolean {
    return !!identity && !!sid && (this.owners.get(sid) ?? identity) === identity;
  }

  areForks(audience: Audience): boolean {
    if (audience.length) return areAllForks(audience);
    return (this.hasOnlyForks ??= areAllForks(this.expected()));
  }

  /** Returns whether this is the first that we see of the session. */
  announce({ identity, sid, active, mute }: PeerInfo): boolean {
    const peer = this.get(identity);
    const isNew = this.sight(peer, sid);
    this.owners.delete(peer.announcedSid);
    this.owners.set(sid, identity);
    this.absent.delete(peer);
    if ((isNew && !peer.stream) || (mute && !peer.mute)) this.interrupt(peer);
    Object.assign(peer, { present: true, announcedSid: sid, active, mute });
    this.review(peer, isNew);
    return isNew;
  }

  depart(identity: string, sid: string, how: Departure): void {
    const peer = this.get(identity);
    const sids = [...peer.floors.keys()];
    const position = sids.indexOf(sid);
    const isBack = position >= 0 && sids.indexOf(peer.heardSid) > position;
    if (how === Departure.Removed) {
      (position < 0 ? sids : sids.slice(0, position + 1)).forEach((old) => peer.floors.delete(old));
      peer.floor = undefined;
    }
    // Late news of an old session says nothing about the one that replaced it.
    if (position >= 0 && sids.indexOf(peer.announcedSid) > position) return;

    this.markAbsent(peer);
    if (isBack) {
      this.review(peer, true);
    } else if (peer.stream && how !== Departure.Removed) {
      peer.grace = how === Departure.Left ? GRACE_AFTER_LEAVE : GRACE_AFTER_LOSS;
      this.review(peer, true);
    } else {
      this.end(peer);
    }
  }

  /** Takes the list that came with our own join. Returns the peers that we expected and it lacks. */
  replace(infos: PeerInfo[]): Peer[] {
    const listed = new Set(infos.map((info) => info.identity));
    const missing = this.expected().filter((peer) => !listed.has(peer.identity));
    for (const peer of missing) {
      this.markAbsent(peer);
      peer.grace = peer.stream ? GRACE_AFTER_LOSS : ROSTER_WAIT;
      this.review(peer, true);
    }
    infos.forEach((info) => this.announce(info));
    return missing;
  }

  /** Notes a packet from a peer. `stream` is 0 if it had no frame. */
  hear(identity: string, sid: string, stream: number): Peer {
    const peer = this.get(identity);
    const isOtherSession = sid !== peer.heardSid;
    const isOtherPage = stream ? stream !== peer.stream : isOtherSession;
    if (isOtherSession) this.sight(peer, sid);
    if (isOtherPage) {
      if (peer.stream) {
        this.end(peer);
        peer.since = peer.floors.get(sid) ?? peer.since;
      } else if (isOtherSession) {
        this.interrupt(peer);
      }
      peer.stream = stream;
    }
    if (isOtherSession) {
      // Its announcement may be 3 s away, and the queue may be waiting for it.
      peer.active = true;
      peer.grace = GRACE_AFTER_LOSS;
      this.context.alarm(this.context.now());
    }
    peer.heardSid = sid;
    peer.isProbed = false;
    if (!peer.present) this.remember(peer);
    if (isOtherSession || isOtherPage || !peer.present) this.review(peer, true);
    return peer;
  }

  probed(peer: Peer): void {
    peer.isProbed = true;
    if (peer.present) this.review(peer, false);
  }

  /** Extends a fork's entitlement over the earlier sessions that it names and that we saw. */
  entitle(peer: Peer, earlierSids: string[] = []): void {
    this.sight(peer, peer.heardSid);
    peer.floor = Math.min(
      peer.floor ?? Infinity,
      ...[peer.heardSid, ...earlierSids].map((sid) => peer.floors.get(sid) ?? Infinity),
    );
    peer.floors.set(peer.heardSid, peer.floor);
    peer.since = Math.min(peer.since, peer.floor);
  }

  end(peer: Peer): void {
    this.hasOnlyForks = undefined;
    this.graces.delete(peer);
    this.listener.ended(peer);
    Object.assign(peer, {
      stream: 0,
      hello: 0,
      hasSent: false,
      floor: undefined,
      grace: GRACE_FOR_LATE_DATA,
    });
    this.context.host.ended(peer.identity, !peer.present);
  }

  /** We may have missed packets, and only forks can make up for that. */
  interruptStockPeers(): void {
    this.peers.forEach((peer) => peer.stream || this.interrupt(peer));
  }

  /** Time that we spent offline is not held against anyone. */
  restartGraces(): void {
    this.graces.forEach((_, peer) => this.review(peer, true));
  }

  tick(): void {
    this.graces.forEach((until, peer) => this.context.due(until) && this.end(peer));
    for (const [peer, until] of this.absent) {
      if (!this.context.due(until)) break;
      this.forget(peer);
    }
  }

  private interrupt(peer: Peer): void {
    if (peer.heardSid) this.context.host.ended(peer.identity, false);
  }

  private sight(peer: Peer, sid: string): boolean {
    if (peer.floors.has(sid)) return false;
    // Messages directed to an identity before we saw it are history too.
    const floor = this.numbering.lastFor(peer);
    peer.floors.set(sid, floor);
    if (peer.floors.size > MAX_SIDS) peer.floors.delete([...peer.floors.keys()][0]);
    // Without a departure, a new SID may be the same page, which still wants the earlier ones.
    if (!this.isExpected(peer)) peer.since = floor;
    peer.grace = GRACE_AFTER_LOSS;
    return true;
  }

  /**
   * A peer is settled when it is listed, unless it was a fork and the listed session is silent
   * although it has reason to speak: then another page may hold its identity.
   */
  private review(peer: Peer, restart: boolean): void {
    this.hasOnlyForks = undefined;
    const owesWord = peer.stream && (peer.hasSent || peer.isProbed);
    if (peer.present && (!owesWord || peer.announcedSid === peer.heardSid)) {
      this.graces.delete(peer);
    } else if (restart || !this.graces.has(peer)) {
      const until = this.context.now() + peer.grace;
      this.graces.set(peer, until);
      this.context.alarm(until);
    }
  }

  private markAbsent(peer: Peer): void {
    peer.present = peer.active = false;
    this.owners.delete(peer.announcedSid);
    this.remember(peer);
  }

  /** Outlasts any repair, or a returning fork's messages would be delivered a second time. */
  private remember(peer: Peer): void {
    const { host, config } = this.context;
    const until = host.now() + Math.max(REMEMBER_ABSENT, 2 * config.maxAge);
    this.absent.delete(peer);
    this.absent.set(peer, until);
    this.context.alarm(until);
    if (this.absent.size > MAX_ABSENT_PEERS) this.forget(this.absent.keys().next().value!);
  }

  private forget(peer: Peer): void {
    if (this.graces.has(peer)) this.end(peer);
    this.absent.delete(peer);
    this.peers.delete(peer.identity);
    this.numbering.ahead.delete(peer);
    this.listener.forgotten(peer);
  }
}

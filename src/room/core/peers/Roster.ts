import type { Context } from '../Context';
import { trim } from '../bounded';
import type { Join } from '../events';
import {
  GRACE_AFTER_LEAVE,
  GRACE_AFTER_LOSS,
  MAX_ABSENT_PEERS,
  REMEMBER_ABSENT,
  ROSTER_WAIT,
  SENDER_WAIT,
} from '../limits';
import { MAX_SIDS } from '../wire/frame';
import type { AgentLink } from './AgentLink';
import { Departure, NO_ACK, Peer, type PeerInfo } from './Peer';

/** How long data may trail the news that its sender left. */
const GRACE_FOR_LATE_DATA = 1000;
/** At least this long after we greet the room, a silent peer may still turn out to be a fork. */
export const INTRODUCTION_TIME = 500;

export interface RosterPort {
  /** The last packet for the peer that was not meant for a SID that joined at this time, or now. */
  floorAt(peer: Peer, joinedAt?: number): number;
  /** Nothing more will come from the page that we knew under this identity. */
  ended(peer: Peer, link?: AgentLink): void;
  forgotten(peer: Peer): void;
}

/** Who is in the room, who may come back, and from which message on each may be repaired. */
export class Roster {
  /** The agents that have a link. */
  readonly linked = new Map<Peer, AgentLink>();

  /** The agents that are still listed, though their link has ended in silence or in a goodbye. */
  readonly unresponsive = new Set<Peer>();

  private readonly peers = new Map<string, Peer>();

  /** The identity behind each announced SID. */
  private readonly owners = new Map<string, string>();

  /** When to forget each peer that the server does not list, soonest first. */
  private readonly absent = new Map<Peer, number>();

  /** When each unsettled peer counts as gone. */
  private readonly graces = new Map<Peer, number>();

  /** Unset when it may have changed. */
  private allConfirm?: boolean;

  constructor(
    private readonly context: Context,
    private readonly port: RosterPort,
  ) {}

  /** How many the server lists. */
  get size(): number {
    return this.owners.size;
  }

  /** Whether every peer that we expect can confirm messages. */
  get canAllConfirm(): boolean {
    return (this.allConfirm ??= this.expected().every((peer) => peer.canConfirm));
  }

  all(): Peer[] {
    return [...this.peers.values()];
  }

  find(identity: string): Peer | undefined {
    return this.peers.get(identity);
  }

  get(identity: string): Peer {
    let peer = this.peers.get(identity);
    if (!peer) {
      this.peers.set(identity, (peer = new Peer(identity, this.context.host.random(), 0)));
      peer.since = this.port.floorAt(peer);
      this.remember(peer);
    }
    return peer;
  }

  ownerOf(sid: string): string | undefined {
    return this.owners.get(sid);
  }

  /** An agent can put another's identity on a packet, but not another's SID. */
  isOwnSid(identity: string, sid: string): boolean {
    return !!identity && !!sid && (this.owners.get(sid) ?? identity) === identity;
  }

  /** Whether a message written now is meant to reach this peer. */
  isExpected(peer: Peer): boolean {
    return peer.present || this.graces.has(peer);
  }

  expected(): Peer[] {
    return this.all().filter((peer) => this.isExpected(peer));
  }

  /** Returns whether this is the first that we see of the SID. */
  announce({ identity, sid, active, cannotPublish, agent, joinedAt }: PeerInfo): boolean {
    const peer = this.get(identity);
    const isNew = this.sight(peer, sid, joinedAt);
    // An agent that we never had was dispatched in place of those that have not come back.
    if (agent && !peer.agent) {
      for (const other of this.graces.keys()) if (other.agent && other.isAway) this.end(other);
    }
    this.owners.delete(peer.announcedSid);
    this.owners.set(sid, identity);
    this.absent.delete(peer);
    if ((isNew && !peer.epoch) || (cannotPublish && !peer.cannotPublish)) this.interrupt(peer);
    if (active) peer.introducedBy = Math.min(peer.introducedBy, this.context.now);
    if (sid !== peer.announcedSid || (active && !peer.active)) peer.announcedAt = this.context.now;
    Object.assign(peer, {
      present: true,
      hasLeft: false,
      announcedSid: sid,
      active,
      cannotPublish,
      agent,
    });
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
    // Late news of an old SID says nothing about the one that replaced it.
    if (position >= 0 && sids.indexOf(peer.announcedSid) > position) return;

    this.markAbsent(peer);
    peer.hasLeft = how === Departure.Left && !isBack;
    if (isBack) {
      peer.active = true;
      this.review(peer, true);
      if (peer.epoch) this.context.emit({ type: 'returned', identity, sid: peer.heardSid });
    } else if (peer.epoch && how !== Departure.Removed) {
      peer.grace = how === Departure.Left ? GRACE_AFTER_LEAVE : GRACE_AFTER_LOSS;
      this.review(peer, true);
    } else {
      this.end(peer);
    }
  }

  /** Marks as absent, and returns, the peers that we expected and the list of our join lacks. */
  missFrom({ peers, isNewRoom, wasClosed }: Join): Peer[] {
    const listed = new Set(peers.map((info) => info.identity));
    const missing = this.expected().filter((peer) => !listed.has(peer.identity));
    for (const peer of missing) {
      this.markAbsent(peer);
      // An agent's backoff may bring it back long after us, and a call ends when it is dropped.
      peer.grace = peer.epoch || (isNewRoom && peer.agent) ? GRACE_AFTER_LOSS : ROSTER_WAIT;
      if (wasClosed && peer.agent) this.end(peer);
      else this.review(peer, true);
    }
    return missing;
  }

  /** Notes a packet from a peer. `epoch` is 0 if it had no frame. */
  hear(identity: string, sid: string, epoch: number): Peer {
    const peer = this.get(identity);
    const isOtherSid = sid !== peer.heardSid;
    const isOtherPage = epoch ? epoch !== peer.epoch : isOtherSid;
    const isNew = isOtherSid && this.sight(peer, sid);
    if (isOtherPage) this.turnPage(peer, sid, epoch);
    else if (isNew && !peer.present) this.context.emit({ type: 'returned', identity, sid });
    if (isOtherSid) {
      // Its announcement may be 3 s away, and the queue may be waiting for it.
      peer.active = true;
      peer.hasLeft &&= !isNew;
      peer.grace = GRACE_AFTER_LOSS;
      peer.introducedBy = -Infinity;
      this.context.alarm();
    }
    peer.heardSid = sid;
    peer.isProbed = false;
    if (!peer.present) this.remember(peer);
    if (isOtherSid || isOtherPage || !peer.present) this.review(peer, true);
    return peer;
  }

  hearBye(peer: Peer): void {
    peer.floors.clear();
    peer.hasSaidBye = true;
    this.end(peer);
  }

  probed(peer: Peer): void {
    peer.isProbed = true;
    if (peer.present) this.review(peer, false);
  }

  /** Extends a fork's entitlement over the earlier SIDs that it names and that we saw. */
  entitle(peer: Peer, earlierSids: string[] = []): void {
    this.sight(peer, peer.heardSid);
    peer.floor = Math.min(
      peer.floor ?? Infinity,
      ...[peer.heardSid, ...earlierSids].map((sid) => peer.floors.get(sid) ?? Infinity),
    );
    peer.floors.set(peer.heardSid, peer.floor);
    peer.since = Math.min(peer.since, peer.floor);
  }

  /** We may have missed packets, and only forks can make up for that. */
  interruptStockPeers(): void {
    this.peers.forEach((peer) => peer.epoch || this.interrupt(peer));
  }

  /** Our uplink is open, after being closed since `closedAt`. That time is not held against anyone. */
  reopened(closedAt: number): void {
    const { context } = this;
    this.graces.forEach((_, peer) => this.review(peer, true));
    for (const peer of this.peers.values()) {
      peer.question = undefined;
      if (peer.introducedBy + INTRODUCTION_TIME + context.patience(0) > closedAt)
        peer.introducedBy = Math.max(peer.introducedBy, context.now);
    }
  }

  tick(): void {
    for (const [peer, until] of this.graces) {
      if (!this.context.due(until)) continue;
      // One that we heard and that was never listed has no departure to say so.
      peer.active &&= peer.present;
      this.end(peer);
    }
    for (const [peer, until] of this.absent) {
      if (!this.context.due(until)) break;
      this.forget(peer);
    }
  }

  private turnPage(peer: Peer, sid: string, epoch: number): void {
    if (peer.epoch) {
      this.end(peer);
      peer.since = peer.floors.get(sid) ?? peer.since;
    } else if (sid !== peer.heardSid) {
      this.interrupt(peer);
    }
    if (epoch !== peer.ack.epoch) peer.ack = NO_ACK;
    Object.assign(peer, { epoch, wasFork: !!epoch, hasSaidBye: false });
  }

  end(peer: Peer): void {
    const { identity, present } = peer;
    const link = this.linked.get(peer);
    peer.link = undefined;
    this.linked.delete(peer);
    link?.end();
    this.allConfirm = undefined;
    this.port.ended(peer, link);
    this.graces.delete(peer);
    Object.assign(peer, { epoch: 0, hello: 0, hasSent: false, floor: undefined, clock: undefined });
    peer.grace = GRACE_FOR_LATE_DATA;
    this.context.emit({ type: 'ended', identity, hasDeparted: !present });
    this.context.alarm();
  }

  /** What it left unfinished stays so, though it is still here. */
  private interrupt({ identity, heardSid }: Peer): void {
    if (heardSid) this.context.emit({ type: 'ended', identity, hasDeparted: false });
  }

  private sight(peer: Peer, sid: string, joinedAt?: number): boolean {
    if (peer.floors.has(sid)) return false;
    this.unresponsive.delete(peer);
    const floor = this.port.floorAt(peer, joinedAt);
    trim(peer.floors.set(sid, floor), MAX_SIDS);
    // Without a departure, a new SID may be the same page, which still wants the earlier ones.
    const isStranger = !this.isExpected(peer);
    if (isStranger) peer.since = floor;
    if (isStranger || peer.wasFork) peer.introducedBy = this.context.now + SENDER_WAIT;
    peer.hasSaidBye &&= sid === peer.heardSid;
    peer.grace = GRACE_AFTER_LOSS;
    return true;
  }

  /**
   * A peer is settled when it is listed, unless it was a fork and the listed SID is silent
   * although it has reason to speak: then another page may hold its identity.
   */
  private review(peer: Peer, restart: boolean): void {
    this.allConfirm = undefined;
    const owesWord = peer.epoch && (peer.hasSent || peer.isProbed);
    if (peer.present && (!owesWord || peer.announcedSid === peer.heardSid)) {
      this.graces.delete(peer);
    } else if (restart || !this.graces.has(peer)) {
      const until = this.context.now + peer.grace + this.context.patience(0, peer);
      this.graces.set(peer, until);
      this.context.alarm(until);
    }
  }

  private markAbsent(peer: Peer): void {
    peer.present = peer.active = false;
    this.owners.delete(peer.announcedSid);
    this.unresponsive.delete(peer);
    this.remember(peer);
  }

  /** Outlasts any repair, or a returning fork's messages would be delivered a second time. */
  private remember(peer: Peer): void {
    const { context } = this;
    const until = context.now + Math.max(REMEMBER_ABSENT, 2 * context.config.maxAge);
    this.absent.delete(peer);
    this.absent.set(peer, until);
    context.alarm(until);
    if (this.absent.size > MAX_ABSENT_PEERS) this.forget(this.absent.keys().next().value!);
  }

  private forget(peer: Peer): void {
    if (this.graces.has(peer)) this.end(peer);
    this.absent.delete(peer);
    this.peers.delete(peer.identity);
    this.port.forgotten(peer);
  }
}

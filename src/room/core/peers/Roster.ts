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

/** How long a sender's data may still arrive after the server has announced its departure. */
const GRACE_FOR_LATE_DATA = 1000;
/** At least this long after we greet the room, a silent peer may still turn out to be a fork. */
export const HELLO_WAIT = 500;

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

  /**
   * Agents that the server still lists, though their link has timed out or they have said goodbye.
   */
  readonly unresponsive = new Set<Peer>();

  private readonly peers = new Map<string, Peer>();

  /** The identity behind each announced SID. */
  private readonly owners = new Map<string, string>();

  /** When to forget each peer that the server does not list, soonest first. */
  private readonly absent = new Map<Peer, number>();

  /** The peers in a grace period (see `updateGrace`), and when each will count as gone. */
  private readonly graceDeadlines = new Map<Peer, number>();

  /** Caches `canAllConfirm`. Unset when that may have changed. */
  private allConfirm?: boolean;

  constructor(
    private readonly context: Context,
    private readonly port: RosterPort,
  ) {}

  /** The number of remote participants that the server lists. */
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
      this.scheduleForget(peer);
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
    return peer.present || this.graceDeadlines.has(peer);
  }

  expected(): Peer[] {
    return this.all().filter((peer) => this.isExpected(peer));
  }

  /** Returns whether this is the first that we see of the SID. */
  announce(info: PeerInfo): boolean {
    const { identity, sid, active, cannotPublish, agent, mayEncrypt = false, joinedAt } = info;
    const peer = this.get(identity);
    const isNew = this.registerSid(peer, sid, joinedAt);
    // A new agent is taken to replace the agents that are away, so we stop waiting for those.
    if (agent && !peer.agent) {
      for (const other of this.graceDeadlines.keys())
        if (other.agent && other.isAway) this.end(other);
    }
    this.owners.delete(peer.announcedSid);
    this.owners.set(sid, identity);
    this.absent.delete(peer);
    if ((isNew && !peer.epoch) || (cannotPublish && !peer.cannotPublish)) this.interrupt(peer);
    if (active) peer.helloDueAt = Math.min(peer.helloDueAt, this.context.now);
    if (sid !== peer.announcedSid || (active && !peer.active)) peer.announcedAt = this.context.now;
    Object.assign(peer, {
      present: true,
      hasLeft: false,
      announcedSid: sid,
      active,
      cannotPublish,
      agent,
      mayEncrypt,
    });
    this.updateGrace(peer, isNew);
    return isNew;
  }

  depart(identity: string, sid: string, how: Departure): void {
    const peer = this.get(identity);
    const sids = [...peer.floors.keys()];
    const position = sids.indexOf(sid);
    const isBack = position >= 0 && sids.indexOf(peer.heardSid) > position;
    if (how === Departure.Removed) {
      this.forgetFloors(peer, sid);
      peer.floor = undefined;
    }
    // Late news of an old SID says nothing about the one that replaced it.
    if (position >= 0 && sids.indexOf(peer.announcedSid) > position) return;

    this.markAbsent(peer);
    peer.hasLeft = how === Departure.Left && !isBack;
    if (isBack) {
      peer.active = true;
      this.updateGrace(peer, true);
      if (peer.epoch) this.context.emit({ type: 'returned', identity, sid: peer.heardSid });
    } else if (peer.epoch && how !== Departure.Removed) {
      peer.grace = how === Departure.Left ? GRACE_AFTER_LEAVE : GRACE_AFTER_LOSS;
      this.updateGrace(peer, true);
    } else {
      this.end(peer);
    }
  }

  /** Marks as absent, and returns, the expected peers that the join response does not list. */
  markMissing({ peers, isNewRoom, wasClosed }: Join): Peer[] {
    const listed = new Set(peers.map((info) => info.identity));
    const missing = this.expected().filter((peer) => !listed.has(peer.identity));
    for (const peer of missing) {
      this.markAbsent(peer);
      // After a server restart an agent may reconnect long after us, and giving it up would end the
      // call. So it gets the long grace period, like a fork.
      peer.grace = peer.epoch || (isNewRoom && peer.agent) ? GRACE_AFTER_LOSS : ROSTER_WAIT;
      if (wasClosed && peer.agent) this.end(peer);
      else this.updateGrace(peer, true);
    }
    return missing;
  }

  /** Notes a packet from a peer. `epoch` is 0 if it had no frame. */
  hear(identity: string, sid: string, epoch: number): Peer {
    const peer = this.get(identity);
    const isOtherSid = sid !== peer.heardSid;
    const isOtherPage = epoch ? epoch !== peer.epoch : isOtherSid;
    const isNew = isOtherSid && this.registerSid(peer, sid);
    if (isOtherPage) this.changeEpoch(peer, sid, epoch);
    else if (isNew && !peer.present) this.context.emit({ type: 'returned', identity, sid });
    if (isOtherSid) {
      // The packet proves that the peer is active. The server may take 3 s to say so, and the send
      // queue may be waiting for this peer.
      peer.active = true;
      peer.hasLeft &&= !isNew;
      peer.grace = GRACE_AFTER_LOSS;
      peer.helloDueAt = -Infinity;
      this.context.alarm();
    }
    peer.heardSid = sid;
    peer.isProbed = false;
    if (!peer.present) this.scheduleForget(peer);
    if (isOtherSid || isOtherPage || !peer.present) this.updateGrace(peer, true);
    return peer;
  }

  hearBye(peer: Peer): void {
    this.forgetFloors(peer, peer.heardSid);
    peer.hasSaidBye = true;
    this.end(peer);
  }

  probed(peer: Peer): void {
    peer.isProbed = true;
    if (peer.present) this.updateGrace(peer, false);
  }

  /**
   * Lowers a fork's floor to the lowest of the earlier SIDs that it claims and that we saw, so that
   * it can be repaired across its rejoins.
   */
  lowerFloor(peer: Peer, earlierSids: string[] = []): void {
    this.registerSid(peer, peer.heardSid);
    peer.floor = Math.min(
      peer.floor ?? Infinity,
      ...[peer.heardSid, ...earlierSids].map((sid) => peer.floors.get(sid) ?? Infinity),
    );
    peer.floors.set(peer.heardSid, peer.floor);
    peer.since = Math.min(peer.since, peer.floor);
  }

  /**
   * Ends the open streams from stock peers after we lost our SID: we may have missed chunks, and
   * only a fork can send them again.
   */
  interruptStockPeers(): void {
    this.peers.forEach((peer) => peer.epoch || this.interrupt(peer));
  }

  /**
   * Our uplink has reopened. We could hear nobody since `closedAt`, so grace periods and waits for
   * a Hello start again.
   */
  reopened(closedAt: number): void {
    const { context } = this;
    this.graceDeadlines.forEach((_, peer) => this.updateGrace(peer, true));
    for (const peer of this.peers.values()) {
      peer.timedRequest = undefined;
      if (peer.helloDueAt + HELLO_WAIT + context.answerTimeout(0) > closedAt)
        peer.helloDueAt = Math.max(peer.helloDueAt, context.now);
    }
  }

  tick(): void {
    for (const [peer, until] of this.graceDeadlines) {
      if (!this.context.due(until)) continue;
      // A peer that we only knew from its packets gets no departure from the server, so it is
      // marked inactive here.
      peer.active &&= peer.present;
      this.end(peer);
    }
    for (const [peer, until] of this.absent) {
      if (!this.context.due(until)) break;
      this.forget(peer);
    }
  }

  private changeEpoch(peer: Peer, sid: string, epoch: number): void {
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
    this.graceDeadlines.delete(peer);
    Object.assign(peer, { epoch: 0, hello: 0, hasSent: false, floor: undefined, clock: undefined });
    peer.grace = GRACE_FOR_LATE_DATA;
    this.context.emit({ type: 'ended', identity, hasDeparted: !present });
    this.context.alarm();
  }

  /** Ends the peer's open streams, though the peer stays in the room. */
  private interrupt({ identity, heardSid }: Peer): void {
    if (heardSid) this.context.emit({ type: 'ended', identity, hasDeparted: false });
  }

  /**
   * Forgets the floors of a page that has gone for good under this SID. Later SIDs keep theirs,
   * since the news may come after the identity's next page has joined.
   */
  private forgetFloors({ floors }: Peer, lastSid: string): void {
    for (const sid of floors.keys()) {
      floors.delete(sid);
      if (sid === lastSid) break;
    }
  }

  private registerSid(peer: Peer, sid: string, joinedAt?: number): boolean {
    if (peer.floors.has(sid)) return false;
    this.unresponsive.delete(peer);
    const floor = this.port.floorAt(peer, joinedAt);
    trim(peer.floors.set(sid, floor), MAX_SIDS);
    // A new SID of a peer that we still expect may be the same page after a rejoin, which still
    // wants the earlier messages.
    const isNewcomer = !this.isExpected(peer);
    if (isNewcomer) peer.since = floor;
    if (isNewcomer || peer.wasFork) peer.helloDueAt = this.context.now + SENDER_WAIT;
    peer.hasSaidBye &&= sid === peer.heardSid;
    peer.grace = GRACE_AFTER_LOSS;
    return true;
  }

  /**
   * Starts or ends a peer's grace period. It runs while the server does not list the peer. It also
   * runs while a fork that owes us an answer is silent under its listed SID, since another page may
   * have taken over the identity.
   */
  private updateGrace(peer: Peer, restart: boolean): void {
    this.allConfirm = undefined;
    const owesAnswer = peer.epoch && (peer.hasSent || peer.isProbed);
    if (peer.present && (!owesAnswer || peer.announcedSid === peer.heardSid)) {
      this.graceDeadlines.delete(peer);
    } else if (restart || !this.graceDeadlines.has(peer)) {
      const until = this.context.now + peer.grace + this.context.answerTimeout(0, peer);
      this.graceDeadlines.set(peer, until);
      this.context.alarm(until);
    }
  }

  private markAbsent(peer: Peer): void {
    peer.present = peer.active = false;
    this.owners.delete(peer.announcedSid);
    this.unresponsive.delete(peer);
    this.scheduleForget(peer);
  }

  /**
   * Keeps an absent peer's record for longer than it could repair, or a returning fork's messages
   * would be delivered twice.
   */
  private scheduleForget(peer: Peer): void {
    const { context } = this;
    const until = context.now + Math.max(REMEMBER_ABSENT, 2 * context.config.maxAge);
    this.absent.delete(peer);
    this.absent.set(peer, until);
    context.alarm(until);
    if (this.absent.size > MAX_ABSENT_PEERS) this.forget(this.absent.keys().next().value!);
  }

  private forget(peer: Peer): void {
    if (this.graceDeadlines.has(peer)) this.end(peer);
    this.absent.delete(peer);
    this.peers.delete(peer.identity);
    this.port.forgotten(peer);
  }
}

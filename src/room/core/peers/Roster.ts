import type { Context } from '../Context';
import { trim } from '../bounded';
import {
  GRACE_AFTER_LEAVE,
  GRACE_AFTER_LOSS,
  GRACE_FOR_LATE_DATA,
  MAX_ABSENT_PEERS,
  MAX_SIDS,
  REMEMBER_ABSENT,
  ROSTER_WAIT,
  SENDER_WAIT,
} from '../limits';
import { Departure, type Peer, type PeerInfo, canConfirm } from './Peer';
import type { RoundTrips } from './RoundTrips';

class Entry implements Peer {
  present = false;

  hasLeft = false;

  active = false;

  mute = false;

  agent = false;

  epoch = 0;

  introducedBy = 0;

  floor: number | undefined = undefined;

  announcedSid = '';

  /** The SID on its latest packet. Data and announcements race, so the two can differ. */
  heardSid = '';

  /** The number of its latest Hello. */
  hello = 0;

  /** Whether it has sent us messages, so that it answers our Hello. */
  hasSent = false;

  /** Whether we have probed it since we last heard it. */
  isProbed = false;

  /** How long it may stay unsettled before it counts as gone. */
  grace = GRACE_AFTER_LOSS;

  /** By SID, oldest first: the last message for this identity before we saw that SID. */
  readonly floors = new Map<string, number>();

  constructor(
    readonly identity: string,
    readonly key: number,
    public since: number,
  ) {}
}

export interface RosterPort {
  /** The last packet that was addressed to the peer, or with none, to everyone. */
  lastAddressed(peer?: Peer): number;
  /** What it left unfinished stays so, though it is still here. */
  interrupted(peer: Peer): void;
  /** Nothing more will come from the page that we knew under this identity. */
  ended(peer: Peer): void;
  /** A fork that we awaited is back under this SID, and the server has yet to say so. */
  returned(peer: Peer, sid: string): void;
  /** The server says that a stock peer has gone. */
  stockLeft(peer: Peer): void;
  forgotten(peer: Peer): void;
}

/** Who is in the room, who may come back, and from which message on each may be repaired. */
export class Roster {
  private readonly entries = new Map<string, Entry>();

  /** The identity behind each announced SID. */
  private readonly owners = new Map<string, string>();

  /** When to forget each peer that the server does not list, soonest first. */
  private readonly absent = new Map<Entry, number>();

  /** When each unsettled peer counts as gone. */
  private readonly graces = new Map<Entry, number>();

  /** Unset when it may have changed. */
  private allConfirm?: boolean;

  constructor(
    private readonly context: Context,
    private readonly roundTrips: Pick<RoundTrips, 'patience'>,
    private readonly port: RosterPort,
  ) {}

  /** Whether every peer that we expect can confirm messages. */
  get canAllConfirm(): boolean {
    return (this.allConfirm ??= this.expected().every(canConfirm));
  }

  all(): Peer[] {
    return [...this.entries.values()];
  }

  find(identity: string): Peer | undefined {
    return this.entries.get(identity);
  }

  get(identity: string): Peer {
    return this.entry(identity);
  }

  ownerOf(sid: string): string | undefined {
    return this.owners.get(sid);
  }

  knows(identity: string, sid: string): boolean {
    return !!this.entries.get(identity)?.floors.has(sid);
  }

  /** Whether a message written now is meant to reach this peer. */
  isExpected(peer: Peer): boolean {
    return peer.present || this.graces.has(peer as Entry);
  }

  expected(): Peer[] {
    return this.all().filter((peer) => this.isExpected(peer));
  }

  /** An agent can put another's identity on a packet, but not another's SID. */
  isOwnSid(identity: string, sid: string): boolean {
    return !!identity && !!sid && (this.owners.get(sid) ?? identity) === identity;
  }

  /** Where the peer's entitlement begins. One that cannot speak never names its earlier SIDs. */
  floorOf(peer: Peer): number | undefined {
    const { epoch, floor, floors, announcedSid } = peer as Entry;
    return epoch ? floor : floors.get(announcedSid);
  }

  /** Returns whether this is the first that we see of the SID. */
  announce({ identity, sid, active, mute, agent }: PeerInfo): boolean {
    const peer = this.entry(identity);
    const isNew = this.sight(peer, sid);
    this.owners.delete(peer.announcedSid);
    this.owners.set(sid, identity);
    this.absent.delete(peer);
    if ((isNew && !peer.epoch) || (mute && !peer.mute)) this.interrupt(peer);
    if (active) peer.introducedBy = Math.min(peer.introducedBy, this.context.now());
    Object.assign(peer, { present: true, hasLeft: false, announcedSid: sid, active, mute, agent });
    this.review(peer, isNew);
    return isNew;
  }

  depart(identity: string, sid: string, how: Departure): void {
    const peer = this.entry(identity);
    const sids = [...peer.floors.keys()];
    const position = sids.indexOf(sid);
    const isBack = position >= 0 && sids.indexOf(peer.heardSid) > position;
    if (how === Departure.Removed) {
      (position < 0 ? sids : sids.slice(0, position + 1)).forEach((old) => peer.floors.delete(old));
      peer.floor = undefined;
    }
    // Late news of an old SID says nothing about the one that replaced it.
    if (position >= 0 && sids.indexOf(peer.announcedSid) > position) return;

    if (peer.present && !peer.epoch) this.port.stockLeft(peer);
    this.markAbsent(peer);
    peer.hasLeft = how === Departure.Left && !isBack;
    if (isBack) {
      peer.active = true;
      this.review(peer, true);
      if (peer.epoch) this.port.returned(peer, peer.heardSid);
    } else if (peer.epoch && how !== Departure.Removed) {
      peer.grace = how === Departure.Left ? GRACE_AFTER_LEAVE : GRACE_AFTER_LOSS;
      this.review(peer, true);
    } else {
      this.end(peer);
    }
  }

  /** Marks as absent, and returns, the peers that we expected and the list of our join lacks. */
  missFrom(infos: PeerInfo[], isNewRoom: boolean): Peer[] {
    const listed = new Set(infos.map((info) => info.identity));
    const missing = this.expected().filter((peer) => !listed.has(peer.identity)) as Entry[];
    for (const peer of missing) {
      this.markAbsent(peer);
      // An agent's backoff may bring it back long after us, and a call ends when it is dropped.
      peer.grace = peer.epoch || (isNewRoom && peer.agent) ? GRACE_AFTER_LOSS : ROSTER_WAIT;
      this.review(peer, true);
    }
    return missing;
  }

  /** Notes a packet from a peer. `epoch` is 0 if it had no frame. */
  hear(identity: string, sid: string, epoch: number): Peer {
    const peer = this.entry(identity);
    const isOtherSid = sid !== peer.heardSid;
    const isOtherPage = epoch ? epoch !== peer.epoch : isOtherSid;
    const isNew = isOtherSid && this.sight(peer, sid);
    if (isOtherPage) {
      if (peer.epoch) {
        this.end(peer);
        peer.since = peer.floors.get(sid) ?? peer.since;
      } else if (isOtherSid) {
        this.interrupt(peer);
      }
      peer.epoch = epoch;
    } else if (isNew && !peer.present) {
      this.port.returned(peer, sid);
    }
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

  /** Notes a Hello. Returns the number of the one before, which is 0 for a stranger. */
  hearHello(peer: Peer, n: number): number {
    const { hello } = peer as Entry;
    (peer as Entry).hello = Math.max(hello, n);
    return hello;
  }

  hearMessage(peer: Peer): void {
    (peer as Entry).hasSent = true;
  }

  hearBye(peer: Peer): void {
    (peer as Entry).floors.clear();
    this.end(peer as Entry);
  }

  probed(peer: Peer): void {
    (peer as Entry).isProbed = true;
    if (peer.present) this.review(peer as Entry, false);
  }

  /** Extends a fork's entitlement over the earlier SIDs that it names and that we saw. */
  entitle({ identity }: Peer, earlierSids: string[] = []): void {
    const peer = this.entry(identity);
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
    this.entries.forEach((peer) => peer.epoch || this.interrupt(peer));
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

  private entry(identity: string): Entry {
    let peer = this.entries.get(identity);
    if (!peer) {
      peer = new Entry(identity, this.context.random(), this.port.lastAddressed());
      this.entries.set(identity, peer);
      this.remember(peer);
    }
    return peer;
  }

  private end(peer: Entry): void {
    this.allConfirm = undefined;
    this.graces.delete(peer);
    Object.assign(peer, {
      epoch: 0,
      hello: 0,
      hasSent: false,
      floor: undefined,
      grace: GRACE_FOR_LATE_DATA,
    });
    this.port.ended(peer);
  }

  private interrupt(peer: Entry): void {
    if (peer.heardSid) this.port.interrupted(peer);
  }

  private sight(peer: Entry, sid: string): boolean {
    if (peer.floors.has(sid)) return false;
    // Messages directed to an identity before we saw it are history too.
    const floor = this.port.lastAddressed(peer);
    trim(peer.floors.set(sid, floor), MAX_SIDS);
    // Without a departure, a new SID may be the same page, which still wants the earlier ones.
    if (!this.isExpected(peer)) peer.since = floor;
    peer.grace = GRACE_AFTER_LOSS;
    peer.introducedBy = this.context.now() + SENDER_WAIT;
    return true;
  }

  /**
   * A peer is settled when it is listed, unless it was a fork and the listed SID is silent
   * although it has reason to speak: then another page may hold its identity.
   */
  private review(peer: Entry, restart: boolean): void {
    this.allConfirm = undefined;
    const owesWord = peer.epoch && (peer.hasSent || peer.isProbed);
    if (peer.present && (!owesWord || peer.announcedSid === peer.heardSid)) {
      this.graces.delete(peer);
    } else if (restart || !this.graces.has(peer)) {
      const until = this.context.now() + peer.grace + this.roundTrips.patience(0, peer);
      this.graces.set(peer, until);
      this.context.alarm(until);
    }
  }

  private markAbsent(peer: Entry): void {
    peer.present = peer.active = false;
    this.owners.delete(peer.announcedSid);
    this.remember(peer);
  }

  /** Outlasts any repair, or a returning fork's messages would be delivered a second time. */
  private remember(peer: Entry): void {
    const { context } = this;
    const until = context.now() + Math.max(REMEMBER_ABSENT, 2 * context.config.maxAge);
    this.absent.delete(peer);
    this.absent.set(peer, until);
    context.alarm(until);
    if (this.absent.size > MAX_ABSENT_PEERS) this.forget(this.absent.keys().next().value!);
  }

  private forget(peer: Entry): void {
    if (this.graces.has(peer)) this.end(peer);
    this.absent.delete(peer);
    this.entries.delete(peer.identity);
    this.port.forgotten(peer);
  }
}

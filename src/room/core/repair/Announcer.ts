import type { Context } from '../Context';
import type { Message } from '../Message';
import type { Peer } from '../peers/Peer';
import type { Roster } from '../peers/Roster';
import type { Controls } from '../send/Controls';
import type { Numbering } from '../send/Numbering';
import { Kind } from '../wire/frame';
import { Backoff } from './Backoff';

const HELLO_REPEAT = 2000;
const HELLO_REPEATS = 2;
/** At least this much silence before the first tip. */
const TIP_AFTER_IDLE = 1000;
const TIP_REPEATS = 4;
/** The least time between two rounds of probes that the app waits for, and between others. */
const URGENT_PROBE_SPACING = 70;
const PROBE_SPACING = 250;
/** From this many addressees on, a tip or a probe is one broadcast. */
const BROADCAST_FROM = 3;

interface Probe {
  /** The number that the peer has been asked to confirm, or 0 if no probe is outstanding. */
  n: number;
  /** Whether it has had a tip or a probe since the last message directed to it. */
  isTipped: boolean;
  readonly backoff: Backoff;
}

/**
 * Tells forks that we are here and where our numbers end, which is how they find a lost last
 * message. Any of these packets can be dropped too, so each is repeated at growing intervals.
 */
export class Announcer {
  private hellos = 0;

  private readonly hello: Backoff;

  private readonly broadcastTip: Backoff;

  private readonly probes = new Map<Peer, Probe>();

  /** For the next round: the number that each peer is to confirm, or 0 if a tip will do. */
  private readonly wanted = new Map<Peer, number>();

  private lastRoundAt = -Infinity;

  private spacing = PROBE_SPACING;

  private writtenAt = -Infinity;

  constructor(
    private readonly context: Context,
    private readonly numbering: Numbering,
    private readonly roster: Roster,
    private readonly controls: Controls,
  ) {
    this.hello = new Backoff(context, HELLO_REPEATS);
    this.broadcastTip = new Backoff(context, TIP_REPEATS);
  }

  /**
   * Whether forks may not have had a tip since our last message. If we vanished now, they would
   * report a gap.
   */
  get owesTip(): boolean {
    const isRecent = this.context.now < this.writtenAt + 1.5 * TIP_AFTER_IDLE;
    return isRecent && this.roster.expected().some(({ epoch }) => epoch);
  }

  /** Whether the peer has been asked to confirm, and has not. */
  isAsking(peer: Peer): boolean {
    return !!(this.probes.get(peer)?.n || this.wanted.get(peer));
  }

  /**
   * Sends a Hello, tips and probes when the channel opens, since either side may have missed
   * packets.
   */
  greet(): void {
    this.hellos += 1;
    this.sendHello();
    this.hello.start(HELLO_REPEAT);
    if (this.numbering.broadcast) this.broadcastTip.start(TIP_AFTER_IDLE);
    this.probes.forEach(({ n }, peer) => this.addToRound(peer, n));
    this.numbering.ahead.forEach((peer) => this.addToRound(peer, 0));
  }

  written({ isFramed, audience }: Message): void {
    if (!isFramed) return;
    this.writtenAt = this.context.now;
    if (!audience.length) this.broadcastTip.start(TIP_AFTER_IDLE);
    for (const peer of audience) {
      if (peer.link) continue;
      const probe = this.probeOf(peer);
      probe.isTipped = false;
      // An outstanding probe keeps its retry schedule, or steady traffic could postpone the retry
      // for ever.
      if (!probe.n) probe.backoff.start(TIP_AFTER_IDLE);
    }
  }

  /**
   * Answers a Hello or a new SID with a tip or a probe. A peer that we never sent anything needs
   * one only after its first Hello, to learn that we are a fork.
   */
  welcome(peer: Peer, isFirstHello: boolean): void {
    if (isFirstHello) this.probeOrTip(peer, 0);
    else if (this.numbering.lastFramed(peer)) this.addToRound(peer, this.probes.get(peer)?.n ?? 0);
  }

  /**
   * Asks a fork to confirm its messages up to `n`, unless it has done so or is already being asked.
   */
  probe(peer: Peer, n = Infinity, isUrgent = false): void {
    const last = Math.min(n, this.numbering.lastFramed(peer));
    if (Math.max(peer.ack.deliveredUpTo, this.probes.get(peer)?.n ?? 0) >= last || !peer.epoch)
      return;
    if (isUrgent) this.spacing = URGENT_PROBE_SPACING;
    this.addToRound(peer, last);
  }

  acked(peer: Peer): void {
    const { deliveredUpTo } = peer.ack;
    if (deliveredUpTo >= (this.wanted.get(peer) || Infinity)) this.wanted.delete(peer);
    const probe = this.probes.get(peer);
    if (!probe?.n || deliveredUpTo < probe.n) return;
    probe.n = 0;
    probe.backoff.start(TIP_AFTER_IDLE);
  }

  /**
   * Drops the probes for a peer whose page is gone. They mean nothing to the next page under its
   * identity.
   */
  forget(peer: Peer): void {
    this.probes.delete(peer);
    this.wanted.delete(peer);
  }

  sayBye(): void {
    this.controls.add(undefined, { kind: Kind.Bye, n: this.numbering.broadcast });
  }

  tick(): void {
    if (this.wanted.size && this.context.due(this.lastRoundAt + this.spacing)) this.sendRound();
    if (this.hello.fires()) this.sendHello();
    if (this.broadcastTip.fires()) this.sendBroadcastTip();
    this.probes.forEach((probe, peer) => {
      if (!probe.backoff.fires()) return;
      // An idle peer needs its own tip only for what the broadcast tip does not cover.
      const isOpen = (peer.epoch || peer.cannotPublish) && (probe.n || this.isAhead(peer));
      if (isOpen) {
        probe.n ||= this.numbering.lastFramed(peer);
        this.tip(peer, Kind.Probe);
      } else if (peer.epoch && !probe.isTipped && this.numbering.ahead.has(peer)) {
        this.tip(peer, Kind.Tip);
      }
      if (!isOpen || probe.backoff.isSpent) this.probes.delete(peer);
    });
  }

  private addToRound(peer: Peer, n: number): void {
    // A peer that is away needs no probe now: it sends a Hello when it is back.
    if (!peer.epoch || peer.isAway || peer.link) return;
    this.wanted.set(peer, Math.max(n, this.wanted.get(peer) ?? 0));
    this.context.alarm(this.lastRoundAt + this.spacing);
  }

  /**
   * Sends the tips and probes collected since the last round. Where it can, one broadcast serves
   * many peers, as when a whole room reconnects.
   */
  private sendRound(): void {
    const shared = [...this.wanted].filter(([peer]) => !this.isAhead(peer));
    const asked = shared.filter(([, n]) => n);
    const tipped = shared.filter(([, n]) => !n);
    if (asked.length >= BROADCAST_FROM) {
      // Receivers take a probe's number for our last, whatever we want them to confirm.
      const n = this.numbering.broadcast;
      this.context.host.log('probe', { n });
      this.controls.add(undefined, { kind: Kind.Probe, n });
      for (const [peer, wanted] of asked) {
        this.expectAck(peer, wanted);
        this.probed(peer, wanted);
        this.wanted.delete(peer);
      }
    }
    if (tipped.length >= BROADCAST_FROM) {
      tipped.forEach(([peer]) => this.wanted.delete(peer));
      this.sendBroadcastTip();
    }
    if (Math.max(asked.length, tipped.length) >= BROADCAST_FROM)
      this.broadcastTip.start(TIP_AFTER_IDLE);
    this.wanted.forEach((n, peer) => this.probeOrTip(peer, n));
    this.wanted.clear();
    this.lastRoundAt = this.context.now;
    this.spacing = PROBE_SPACING;
  }

  /** Probes the peer, or if there is nothing that it should confirm, tips it. */
  private probeOrTip(peer: Peer, wanted: number): void {
    const n = this.numbering.lastFramed(peer);
    const isOpen = wanted > 0 || n > Math.max(peer.ack.deliveredUpTo, peer.floor ?? 0);
    if (isOpen) this.expectAck(peer, n);
    this.tip(peer, isOpen ? Kind.Probe : Kind.Tip);
  }

  private isAhead(peer: Peer): boolean {
    return peer.directed > Math.max(peer.ack.deliveredUpTo, this.numbering.broadcast);
  }

  private probeOf(peer: Peer): Probe {
    let probe = this.probes.get(peer);
    if (!probe) {
      probe = { n: 0, isTipped: true, backoff: new Backoff(this.context, TIP_REPEATS) };
      this.probes.set(peer, probe);
    }
    return probe;
  }

  private expectAck(peer: Peer, n: number): void {
    const probe = this.probeOf(peer);
    probe.n = n;
    probe.backoff.start(this.context.answerTimeout(TIP_AFTER_IDLE, peer));
  }

  private probed(peer: Peer, n: number): void {
    if (!this.context.canSendFrames) return;
    this.roster.probed(peer);
    peer.startRoundTrip(this.context.now, n);
  }

  private sendHello(): void {
    this.controls.add(undefined, { kind: Kind.Hello, n: this.hellos });
  }

  private sendBroadcastTip(): void {
    const { broadcast } = this.numbering;
    if (broadcast) this.controls.add(undefined, { kind: Kind.Tip, n: broadcast });
  }

  private tip(peer: Peer, kind: Kind): void {
    // A peer that may not publish never lists its earlier SIDs, so the floor of its current SID is
    // used.
    const floor = peer.epoch ? peer.floor : peer.floors.get(peer.announcedSid);
    const n = this.numbering.lastFramed(peer);
    if (kind === Kind.Probe) {
      this.context.host.log('probe', { to: peer.identity, n });
      this.probeOf(peer).isTipped = true;
      this.probed(peer, n);
    }
    this.controls.add(peer, { kind, n, key: peer.key, from: floor === undefined ? 0 : floor + 1 });
  }
}

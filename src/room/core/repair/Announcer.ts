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
  /** The number that the peer was last asked to confirm, or 0 if it has only been written to. */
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

  /** Whether forks have yet to hear that our last message was the last. If we vanish now, they report a gap. */
  get owesTip(): boolean {
    const isRecent = this.context.now < this.writtenAt + 1.5 * TIP_AFTER_IDLE;
    return isRecent && this.roster.expected().some(({ epoch }) => epoch);
  }

  /** Whether the peer has been asked to confirm, and has not. */
  isAsking(peer: Peer): boolean {
    return !!(this.probes.get(peer)?.n || this.wanted.get(peer));
  }

  /** The channel has opened, and anything may have been missed on either side. */
  greet(): void {
    this.hellos += 1;
    this.sayHello();
    this.hello.start(HELLO_REPEAT);
    if (this.numbering.broadcast) this.broadcastTip.start(TIP_AFTER_IDLE);
    this.probes.forEach(({ n }, peer) => this.want(peer, n));
    this.numbering.ahead.forEach((peer) => this.want(peer, 0));
  }

  written({ isFramed, audience }: Message): void {
    if (!isFramed) return;
    this.writtenAt = this.context.now;
    if (!audience.length) this.broadcastTip.start(TIP_AFTER_IDLE);
    for (const peer of audience) {
      if (peer.link) continue;
      const probe = this.probeOf(peer);
      probe.isTipped = false;
      // One that is already out keeps its schedule, or traffic could put it off for ever.
      if (!probe.n) probe.backoff.start(TIP_AFTER_IDLE);
    }
  }

  /** Answers a Hello or a new SID. If we never sent it anything, only a stranger needs to hear from us. */
  welcome(peer: Peer, isStranger: boolean): void {
    if (isStranger) this.tell(peer, 0);
    else if (this.numbering.lastFramed(peer)) this.want(peer, this.probes.get(peer)?.n ?? 0);
  }

  /** Has a fork confirm what was for it up to `n`, unless it has done so or is being asked. */
  probe(peer: Peer, n = Infinity, isUrgent = false): void {
    const last = Math.min(n, this.numbering.lastFramed(peer));
    if (Math.max(peer.ack.taken, this.probes.get(peer)?.n ?? 0) >= last || !peer.epoch) return;
    if (isUrgent) this.spacing = URGENT_PROBE_SPACING;
    this.want(peer, last);
  }

  acked(peer: Peer): void {
    const { taken } = peer.ack;
    if (taken >= (this.wanted.get(peer) || Infinity)) this.wanted.delete(peer);
    const probe = this.probes.get(peer);
    if (!probe?.n || taken < probe.n) return;
    probe.n = 0;
    probe.backoff.start(TIP_AFTER_IDLE);
  }

  /** Its page is gone, and the next one has not been asked anything. */
  forget(peer: Peer): void {
    this.probes.delete(peer);
    this.wanted.delete(peer);
  }

  sayBye(): void {
    this.controls.add(undefined, { kind: Kind.Bye, n: this.numbering.broadcast });
  }

  tick(): void {
    if (this.wanted.size && this.context.due(this.lastRoundAt + this.spacing)) this.sendRound();
    if (this.hello.fires()) this.sayHello();
    if (this.broadcastTip.fires()) this.tipAll();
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

  private want(peer: Peer, n: number): void {
    // One that is away says Hello when it is back.
    if (!peer.epoch || peer.isAway || peer.link) return;
    this.wanted.set(peer, Math.max(n, this.wanted.get(peer) ?? 0));
    this.context.alarm(this.lastRoundAt + this.spacing);
  }

  /** Serves all that gathered since the last round. When a whole room returns, one packet does for many. */
  private sendRound(): void {
    const shared = [...this.wanted].filter(([peer]) => !this.isAhead(peer));
    const asked = shared.filter(([, n]) => n);
    const told = shared.filter(([, n]) => !n);
    if (asked.length >= BROADCAST_FROM) {
      const n = Math.max(...asked.map(([, each]) => each));
      this.context.host.log('probe', { n });
      this.controls.add(undefined, { kind: Kind.Probe, n });
      for (const [peer, wanted] of asked) {
        this.expectAck(peer, wanted);
        this.probed(peer, wanted);
        this.wanted.delete(peer);
      }
    }
    if (told.length >= BROADCAST_FROM) {
      told.forEach(([peer]) => this.wanted.delete(peer));
      this.tipAll();
    }
    if (Math.max(asked.length, told.length) >= BROADCAST_FROM)
      this.broadcastTip.start(TIP_AFTER_IDLE);
    this.wanted.forEach((n, peer) => this.tell(peer, n));
    this.wanted.clear();
    this.lastRoundAt = this.context.now;
    this.spacing = PROBE_SPACING;
  }

  /** Probes the peer, or if there is nothing that it should confirm, tips it. */
  private tell(peer: Peer, wanted: number): void {
    const n = this.numbering.lastFramed(peer);
    const isOpen = wanted > 0 || n > Math.max(peer.ack.taken, peer.floor ?? 0);
    if (isOpen) this.expectAck(peer, n);
    this.tip(peer, isOpen ? Kind.Probe : Kind.Tip);
  }

  private isAhead(peer: Peer): boolean {
    return peer.directed > Math.max(peer.ack.taken, this.numbering.broadcast);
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
    probe.backoff.start(this.context.patience(TIP_AFTER_IDLE, peer));
  }

  private probed(peer: Peer, n: number): void {
    if (!this.context.canSendFrames) return;
    this.roster.probed(peer);
    peer.asked(this.context.now, n);
  }

  private sayHello(): void {
    this.controls.add(undefined, { kind: Kind.Hello, n: this.hellos });
  }

  private tipAll(): void {
    const { broadcast } = this.numbering;
    if (broadcast) this.controls.add(undefined, { kind: Kind.Tip, n: broadcast });
  }

  private tip(peer: Peer, kind: Kind): void {
    // One that cannot speak never names its earlier SIDs.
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

import type { Context } from '../Context';
import type { Acks } from '../confirm/Acks';
import {
  BROADCAST_FROM,
  HELLO_REPEAT,
  HELLO_REPEATS,
  PROBE_SPACING,
  TIP_AFTER_IDLE,
  TIP_REPEATS,
  URGENT_PROBE_SPACING,
} from '../limits';
import type { Peer } from '../peers/Peer';
import type { Roster } from '../peers/Roster';
import type { RoundTrips } from '../peers/RoundTrips';
import type { Controls } from '../send/Controls';
import type { Written } from '../send/History';
import type { Numbering } from '../send/Numbering';
import { Kind } from '../wire/frame';
import { Backoff } from './Backoff';

interface Probe {
  /** The number that the peer was last asked to confirm, or 0 if it has only been written to. */
  n: number;
  readonly backoff: Backoff;
}

/**
 * Tells forks that we are here and where our numbers end, which is how they find a lost last
 * message. Any of these packets can be dropped too, so each is repeated at growing intervals.
 */
export class Announcer {
  /** When we last greeted the room. */
  introducedAt = Infinity;

  private hellos = 0;

  private readonly hello: Backoff;

  private readonly broadcastTip: Backoff;

  private readonly probes = new Map<Peer, Probe>();

  /** For the next round: the number that each peer is to confirm, or 0 if a tip will do. */
  private readonly wanted = new Map<Peer, number>();

  private readonly introduced = new WeakMap<Peer, number>();

  private lastRoundAt = -Infinity;

  private spacing = PROBE_SPACING;

  constructor(
    private readonly context: Context,
    private readonly numbering: Pick<Numbering, 'framed' | 'peersAhead'>,
    private readonly roster: Pick<Roster, 'floorOf' | 'probed'>,
    private readonly roundTrips: Pick<RoundTrips, 'asked' | 'patience'>,
    private readonly acks: Pick<Acks, 'taken'>,
    private readonly controls: Pick<Controls, 'add'>,
  ) {
    this.hello = new Backoff(context, HELLO_REPEATS);
    this.broadcastTip = new Backoff(context, TIP_REPEATS);
  }

  /** Whether the peer has been asked to confirm, and has not. */
  isAsking(peer: Peer): boolean {
    return !!(this.probes.get(peer)?.n || this.wanted.get(peer));
  }

  /** The channel has opened, and anything may have been missed on either side. */
  greet(): void {
    this.introducedAt = this.context.now();
    this.hellos += 1;
    this.sayHello();
    this.hello.start(HELLO_REPEAT);
    if (this.numbering.framed.broadcast) this.broadcastTip.start(TIP_AFTER_IDLE);
    this.probes.forEach(({ n }, peer) => this.want(peer, n));
    this.numbering.peersAhead().forEach((peer) => this.want(peer, 0));
  }

  written({ framed, audience }: Written): void {
    if (!framed) return;
    if (!audience.length) this.broadcastTip.start(TIP_AFTER_IDLE);
    for (const peer of audience) {
      const probe = this.probeOf(peer);
      // One that is already out keeps its schedule, or traffic could put it off for ever.
      if (!probe.n) probe.backoff.start(TIP_AFTER_IDLE);
    }
  }

  /** Answers a Hello or a new SID. If we never sent it anything, only a stranger needs to hear from us. */
  welcome(peer: Peer, isStranger: boolean): void {
    if (isStranger) this.tell(peer);
    else if (this.numbering.framed.for(peer)) this.want(peer, this.probes.get(peer)?.n ?? 0);
  }

  /** Has a fork confirm what was for it up to `n`, unless it has done so or is being asked. */
  probe(peer: Peer, n = Infinity, isUrgent = false): void {
    const last = Math.min(n, this.numbering.framed.for(peer));
    const known = Math.max(this.acks.taken(peer), this.probes.get(peer)?.n ?? 0);
    if (known >= last || !peer.epoch) return;
    if (isUrgent) this.spacing = URGENT_PROBE_SPACING;
    this.want(peer, last);
  }

  /** 2.25.1000 takes us for a stock page if the first packet that it gets under our SID has no frame. */
  introduce(peer: Peer): void {
    if (!peer.epoch || this.introduced.get(peer) === this.hellos) return;
    this.introduced.set(peer, this.hellos);
    this.tip(peer, Kind.Tip);
  }

  acked(peer: Peer): void {
    const taken = this.acks.taken(peer);
    if (taken >= (this.wanted.get(peer) || Infinity)) this.wanted.delete(peer);
    const probe = this.probes.get(peer);
    if (!probe?.n || taken < probe.n) return;
    probe.n = 0;
    probe.backoff.start(TIP_AFTER_IDLE);
  }

  forget(peer: Peer): void {
    this.probes.delete(peer);
    this.wanted.delete(peer);
  }

  sayBye(): void {
    this.controls.add(undefined, { kind: Kind.Bye, n: this.numbering.framed.broadcast });
  }

  tick(): void {
    const { framed } = this.numbering;
    if (this.wanted.size && this.context.due(this.lastRoundAt + this.spacing)) this.sendRound();
    if (this.hello.fires()) this.sayHello();
    if (this.broadcastTip.fires()) this.tipAll();
    this.probes.forEach((probe, peer) => {
      if (!probe.backoff.fires()) return;
      // An idle peer needs its own tip only for what the broadcast tip does not cover.
      const isNeeded = (peer.epoch || peer.mute) && (probe.n || this.isAhead(peer));
      if (isNeeded) {
        probe.n ||= framed.for(peer);
        this.tip(peer, Kind.Probe);
      }
      if (!isNeeded || probe.backoff.isSpent) this.probes.delete(peer);
    });
  }

  private want(peer: Peer, n: number): void {
    // One that is away says Hello when it is back.
    if (!peer.epoch || !(peer.present || peer.active)) return;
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
      this.context.log('probe', { n });
      this.controls.add(undefined, { kind: Kind.Probe, n });
      for (const [peer, wanted] of asked) {
        this.expectAck(peer, wanted);
        this.probed(peer, wanted);
        this.wanted.delete(peer);
      }
    }
    if (told.length >= BROADCAST_FROM) told.forEach(([peer]) => this.wanted.delete(peer));
    if (Math.max(asked.length, told.length) >= BROADCAST_FROM) {
      if (told.length >= BROADCAST_FROM) this.tipAll();
      this.broadcastTip.start(TIP_AFTER_IDLE);
    }
    this.wanted.forEach((_, peer) => this.tell(peer));
    this.wanted.clear();
    this.lastRoundAt = this.context.now();
    this.spacing = PROBE_SPACING;
  }

  /** Probes the peer, or if there is nothing that it could confirm, tips it. */
  private tell(peer: Peer): void {
    if (!peer.epoch) return;
    const n = this.numbering.framed.for(peer);
    const isOpen = n > Math.max(this.acks.taken(peer), peer.floor ?? 0);
    if (isOpen) this.expectAck(peer, n);
    this.tip(peer, isOpen ? Kind.Probe : Kind.Tip);
  }

  private isAhead(peer: Peer): boolean {
    const { framed } = this.numbering;
    return framed.directedTo(peer) > Math.max(this.acks.taken(peer), framed.broadcast);
  }

  private probeOf(peer: Peer): Probe {
    let probe = this.probes.get(peer);
    if (!probe)
      this.probes.set(peer, (probe = { n: 0, backoff: new Backoff(this.context, TIP_REPEATS) }));
    return probe;
  }

  private expectAck(peer: Peer, n: number): void {
    const probe = this.probeOf(peer);
    probe.n = n;
    probe.backoff.start(this.roundTrips.patience(TIP_AFTER_IDLE, peer));
  }

  private probed(peer: Peer, n: number): void {
    if (!this.context.speaks) return;
    this.roster.probed(peer);
    this.roundTrips.asked(peer, n);
  }

  private sayHello(): void {
    this.controls.add(undefined, { kind: Kind.Hello, n: this.hellos });
  }

  private tipAll(): void {
    const { broadcast } = this.numbering.framed;
    if (broadcast) this.controls.add(undefined, { kind: Kind.Tip, n: broadcast });
  }

  private tip(peer: Peer, kind: Kind): void {
    const floor = this.roster.floorOf(peer);
    const n = this.numbering.framed.for(peer);
    if (kind === Kind.Probe) {
      this.context.log('probe', { to: peer.identity, n });
      this.probed(peer, n);
    }
    this.controls.add(peer, { kind, n, key: peer.key, from: floor === undefined ? 0 : floor + 1 });
  }
}

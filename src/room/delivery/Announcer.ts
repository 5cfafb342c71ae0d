import type { Audience, Numbering } from './Numbering';
import type { Peer } from './Peer';
import { Kind } from './frame';
import { HELLO_REPEAT, MAX_HELLO_INTERVAL, MAX_TIP_INTERVAL, TIP_AFTER_IDLE } from './limits';
import type { Context } from './types';

interface Backoff {
  at: number;
  interval: number;
}

interface Probe extends Backoff {
  /** The number that the peer was last asked to confirm. */
  n: number;
}

/**
 * Tells forks that we are here and where our stream ends, which is how they find a lost last
 * message. Any of these packets can be dropped too, so each is repeated at growing intervals.
 */
export class Announcer {
  /** When we first said Hello. */
  introducedAt = Infinity;

  private hellos = 0;

  private readonly hello: Backoff = { at: 0, interval: Infinity };

  private readonly broadcastTip: Backoff = { at: 0, interval: Infinity };

  private readonly probes = new Map<Peer, Probe>();

  constructor(
    private readonly context: Context,
    private readonly numbering: Numbering,
  ) {}

  /** The channel has opened, and anything may have been missed on either side. */
  greet(): void {
    const now = this.context.now();
    this.introducedAt = Math.min(this.introducedAt, now);
    this.hellos += 1;
    this.sayHello();
    this.postpone(this.hello, HELLO_REPEAT);
    if (this.numbering.lastBroadcast) this.postpone(this.broadcastTip);
    for (const peer of [...this.probes.keys(), ...this.numbering.ahead]) this.probeNow(peer);
  }

  written(audience: Audience): void {
    if (!this.context.speaks) return;
    if (!audience.length) this.postpone(this.broadcastTip);
    for (const peer of audience) {
      if (!this.probes.has(peer)) this.probes.set(peer, { n: 0, at: 0, interval: 0 });
      const probe = this.probes.get(peer)!;
      // One that is already out keeps its schedule, or traffic could put it off for ever.
      if (!probe.n) this.postpone(probe);
    }
  }

  /** Answers a Hello. If we never sent it anything, only a stranger needs to hear from us. */
  welcome(peer: Peer, isStranger: boolean): void {
    if (!this.probeNow(peer) && (isStranger || this.numbering.lastFor(peer))) {
      this.tip(peer, Kind.Tip);
    }
  }

  /** Has a fork confirm what was for it up to `n`, unless it has done so or is being asked. */
  probe(peer: Peer, n = Infinity): void {
    const known = Math.max(peer.acked, this.probes.get(peer)?.n ?? 0);
    if (known < Math.min(n, this.numbering.lastFor(peer))) this.probeNow(peer);
  }

  acked(peer: Peer): void {
    const probe = this.probes.get(peer);
    if (!probe?.n || peer.acked < probe.n) return;
    probe.n = 0;
    this.postpone(probe);
  }

  forget(peer: Peer): void {
    this.probes.delete(peer);
  }

  sayBye(): void {
    this.context.control(undefined, { kind: Kind.Bye, n: this.numbering.lastBroadcast });
  }

  tick(): void {
    const { context, numbering } = this;
    if (this.hello.interval <= MAX_HELLO_INTERVAL && this.isDue(this.hello)) this.sayHello();
    if (this.broadcastTip.interval <= MAX_TIP_INTERVAL && this.isDue(this.broadcastTip)) {
      context.control(undefined, { kind: Kind.Tip, n: numbering.lastBroadcast });
    }
    this.probes.forEach((probe, peer) => {
      if (!this.isDue(probe)) return;
      // An idle peer needs its own tip only for what the broadcast tip does not cover.
      const isNeeded =
        (peer.stream || peer.mute) &&
        (probe.n || peer.lastDirected > Math.max(peer.acked, numbering.lastBroadcast));
      if (isNeeded) {
        probe.n ||= numbering.lastFor(peer);
        this.tip(peer, Kind.Probe);
      }
      if (!isNeeded || probe.interval > MAX_TIP_INTERVAL) this.probes.delete(peer);
    });
  }

  /** Returns false if there is nothing that the peer could confirm. */
  private probeNow(peer: Peer): boolean {
    const probe = { n: this.numbering.lastFor(peer), at: 0, interval: 0 };
    if (!peer.stream || probe.n <= Math.max(peer.acked, peer.floor ?? 0)) return false;
    this.probes.set(peer, probe);
    this.postpone(probe);
    this.tip(peer, Kind.Probe);
    return true;
  }

  private sayHello(): void {
    this.context.control(undefined, { kind: Kind.Hello, n: this.hellos });
  }

  private tip(peer: Peer, kind: Kind): void {
    // A peer that cannot speak never names its sessions.
    const floor = peer.stream ? peer.floor : peer.floors.get(peer.announcedSid);
    this.context.control(peer, {
      kind,
      n: this.numbering.lastFor(peer),
      key: peer.key,
      from: floor === undefined ? 0 : floor + 1,
    });
  }

  private postpone(backoff: Backoff, interval = TIP_AFTER_IDLE): void {
    backoff.interval = interval;
    backoff.at = this.context.now() + interval;
    this.context.alarm(backoff.at);
  }

  private isDue(backoff: Backoff): boolean {
    if (!this.context.due(backoff.at)) return false;
    this.postpone(backoff, backoff.interval * 3);
    return true;
  }
}

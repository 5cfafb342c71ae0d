import type { Announcer } from './Announcer';
import type { Written } from './History';
import type { Peer } from './Peer';
import { Witness } from './Witness';
import { GRACE_AFTER_LOSS, MAX_RETAINED_BYTES, PACKET_OVERHEAD } from './limits';
import { type Context, DataDeliveryErrorReason, type Message, MessageState } from './types';

interface Doubt<M> {
  readonly message: M;
  readonly n: number;
  readonly size: number;
  /** Shared between broadcasts. Those that cannot confirm come first. */
  readonly witnesses: readonly Witness[];
  /** How many of `witnesses` have confirmed or were no addressees. */
  cleared: number;
  deadline: number;
}

/** Written messages that may not have arrived. Each is confirmed by all addressees, or reported. */
export class Doubts<M extends Message> {
  private doubts: Doubt<M>[] = [];

  private bytes = 0;

  constructor(
    private readonly context: Context<M>,
    private readonly announcer: Announcer,
  ) {}

  get isEmpty(): boolean {
    return !this.doubts.length;
  }

  /** Whether any message up to this id is still in doubt. */
  covers(id: number): boolean {
    return this.doubts.some(({ message }) => message.id <= id);
  }

  static witnesses(peers: Iterable<Peer>): Witness[] {
    return [...peers].map((peer) => new Witness(peer)).sort((a, b) => a.stream - b.stream);
  }

  add({ message, frame: { n }, body }: Written<M>, witnesses: readonly Witness[]): void {
    const { context } = this;
    const size = body.length + PACKET_OVERHEAD;
    const deadline = context.now() + GRACE_AFTER_LOSS;
    const doubt = { message: message!, n, size, witnesses, cleared: 0, deadline };
    if (!context.speaks || !witnesses.length || this.bytes + size > MAX_RETAINED_BYTES) {
      this.report(doubt, true);
    } else if (!this.settle(doubt, false)) {
      this.doubts.push(doubt);
      this.bytes += size;
      context.alarm(context.now());
    }
  }

  /** Time that we spent offline is not held against the addressees. */
  reconnected(): void {
    const deadline = this.context.now() + GRACE_AFTER_LOSS;
    this.doubts.forEach((doubt) => (doubt.deadline = deadline));
  }

  /** With `isFinal`, nobody gets more time. */
  review(isFinal: boolean): void {
    const lastAsked = new Map<readonly Witness[], number>();
    this.doubts = this.doubts.filter((doubt) => {
      if (this.settle(doubt, isFinal || this.context.due(doubt.deadline))) {
        this.bytes -= doubt.size;
        return false;
      }
      lastAsked.set(doubt.witnesses, doubt.n);
      return true;
    });
    lastAsked.forEach((n, all) => all.forEach(({ peer }) => this.announcer.probe(peer, n)));
  }

  private settle(doubt: Doubt<M>, isFinal: boolean): boolean {
    if (doubt.message.state === MessageState.Closed) return true;
    for (; doubt.cleared < doubt.witnesses.length; doubt.cleared++) {
      const verdict = this.verdict(doubt, doubt.witnesses[doubt.cleared]);
      if (verdict === undefined && !isFinal) return false;
      if (!verdict) {
        this.report(doubt, isFinal);
        break;
      }
    }
    return true;
  }

  private verdict({ message, n }: Doubt<M>, witness: Witness): boolean | undefined {
    return (!message.destinations.length && n <= witness.since) || witness.has(n - 1, n);
  }

  /** Forks that still have time are not named: repair or a gap of their own will reach them. */
  private report(doubt: Doubt<M>, isFinal: boolean): void {
    this.context.fail(doubt.message, {
      reason: DataDeliveryErrorReason.Unconfirmed,
      identities: doubt.witnesses
        .filter((witness) => !(this.verdict(doubt, witness) ?? !isFinal))
        .map(({ peer }) => peer.identity),
    });
  }
}

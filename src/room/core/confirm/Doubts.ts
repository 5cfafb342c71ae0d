import type { Context } from '../Context';
import { DataDeliveryErrorReason } from '../Failure';
import { type Message, MessageState } from '../Message';
import {
  GRACE_AFTER_LOSS,
  MAX_CONFIRMATION_WAIT,
  MAX_RETAINED_BYTES,
  PACKET_OVERHEAD,
} from '../limits';
import type { Peer } from '../peers/Peer';
import type { Announcer } from '../repair/Announcer';
import type { History, Written } from '../send/History';
import type { SendQueue } from '../send/SendQueue';
import { type Acks, type Verdict, type Witness, witness } from './Acks';

interface Doubt {
  readonly packet: Written;
  /** Shared between broadcasts. Those that cannot confirm come first. */
  readonly witnesses: readonly Witness[];
  /** How many of `witnesses` have a verdict, and the identities of those that it went against. */
  judged: number;
  readonly lacking: string[];
  since: number;
}

export function witnesses(peers: Iterable<Peer>): Witness[] {
  return [...peers].map(witness).sort((a, b) => a.epoch - b.epoch);
}

const sizeOf = ({ bytes }: Written): number => bytes.length + PACKET_OVERHEAD;

/** Written messages that may not have arrived. Each is confirmed by all addressees, or reported. */
export class Doubts {
  private readonly doubts = new Map<Message, Doubt>();

  private bytes = 0;

  constructor(
    private readonly context: Context,
    private readonly queue: Pick<SendQueue, 'fail'>,
    private readonly history: Pick<History, 'accepted'>,
    private readonly acks: Pick<Acks, 'has' | 'advancedAt'>,
    private readonly announcer: Pick<Announcer, 'probe'>,
  ) {}

  get isEmpty(): boolean {
    return !this.doubts.size;
  }

  messages(): Message[] {
    return [...this.doubts.keys()];
  }

  /** Adds to any doubt that there already is about this message. */
  add(packet: Written, asked: readonly Witness[]): void {
    const { context } = this;
    const message = packet.message!;
    const earlier = this.doubts.get(message)?.witnesses;
    this.remove(packet);
    const all = earlier
      ? [...earlier, ...asked.filter(({ peer }) => earlier.every((each) => each.peer !== peer))]
      : asked;
    if (!all.length || this.bytes + sizeOf(packet) > MAX_RETAINED_BYTES)
      return this.report(message, []);
    const doubt = { packet, witnesses: all, judged: 0, lacking: [], since: context.now() };
    if (this.settle(doubt, !context.speaks)) return;
    this.doubts.set(message, doubt);
    this.bytes += sizeOf(packet);
    context.alarm();
  }

  /** Time that we spent offline is not held against the addressees. */
  reconnected(): void {
    this.doubts.forEach((doubt) => (doubt.since = this.context.now()));
  }

  /** With `isFinal`, nobody gets more time. */
  review(isFinal: boolean): void {
    const lastAsked = new Map<readonly Witness[], number>();
    for (const doubt of this.doubts.values()) {
      if (this.settle(doubt, isFinal)) this.remove(doubt.packet);
      else
        lastAsked.set(
          doubt.witnesses,
          Math.max(doubt.packet.frame.n, lastAsked.get(doubt.witnesses) ?? 0),
        );
    }
    lastAsked.forEach((n, all) => all.forEach(({ peer }) => this.announcer.probe(peer, n)));
  }

  /** The one report names all who may lack the message, so it waits for each of them and for the server. */
  private settle(doubt: Doubt, isFinal: boolean): boolean {
    const { packet, witnesses, lacking } = doubt;
    const message = packet.message!;
    if (message.state === MessageState.Closed) return true;
    const known = lacking.length;
    for (; doubt.judged < witnesses.length; doubt.judged++) {
      const verdict = this.verdict(doubt, witnesses[doubt.judged], isFinal);
      if (verdict === undefined) break;
      if (!verdict) lacking.push(witnesses[doubt.judged].peer.identity);
    }
    if (
      doubt.judged < witnesses.length ||
      (lacking.length && packet.frame.n > this.history.accepted)
    ) {
      if (lacking.length > known) message.onLacking(lacking);
      return false;
    }
    if (lacking.length) this.report(message, lacking);
    return true;
  }

  private verdict({ packet, since }: Doubt, addressee: Witness, isFinal: boolean): Verdict {
    const { n } = packet.frame;
    const { until = Infinity } = addressee;
    if (!packet.audience.length && (n <= addressee.since || n > until)) return true;
    // Without a frame it is never repaired, whatever its addressees ack.
    const verdict = packet.framed && this.acks.has(addressee, n - 1, n);
    if (verdict !== undefined) return verdict;
    const renewed = Math.max(since, this.acks.advancedAt(addressee.peer)) + GRACE_AFTER_LOSS;
    const deadline = Math.min(renewed, since + MAX_CONFIRMATION_WAIT);
    return isFinal || this.context.due(deadline) ? false : undefined;
  }

  private remove(packet: Written): void {
    if (this.doubts.delete(packet.message!)) this.bytes -= sizeOf(packet);
  }

  private report(message: Message, identities: string[]): void {
    this.queue.fail(message, { reason: DataDeliveryErrorReason.Unconfirmed, identities });
  }
}

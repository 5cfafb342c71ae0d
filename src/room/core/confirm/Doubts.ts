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
import type { Written } from '../send/History';
import type { SendQueue } from '../send/SendQueue';
import { type Acks, type Verdict, type Witness, witness } from './Acks';

interface Doubt {
  readonly message: Message;
  readonly n: number;
  readonly size: number;
  readonly isBroadcast: boolean;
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

/** Written messages that may not have arrived. Each is confirmed by all addressees, or reported. */
export class Doubts {
  private doubts: Doubt[] = [];

  private bytes = 0;

  constructor(
    private readonly context: Context,
    private readonly queue: Pick<SendQueue, 'fail'>,
    private readonly acks: Pick<Acks, 'has' | 'advancedAt'>,
    private readonly announcer: Pick<Announcer, 'probe'>,
  ) {}

  get isEmpty(): boolean {
    return !this.doubts.length;
  }

  messages(): Message[] {
    return this.doubts.map(({ message }) => message);
  }

  add({ message, frame, framed, bytes, audience }: Written, asked: readonly Witness[]): void {
    const { context } = this;
    const size = bytes.length + PACKET_OVERHEAD;
    const doubt: Doubt = {
      message: message!,
      n: frame.n,
      size,
      isBroadcast: !audience.length,
      witnesses: asked,
      judged: 0,
      lacking: [],
      since: context.now(),
    };
    // Without a frame it is never repaired, whatever its addressees ack.
    if (!framed || !asked.length) {
      const addressees = asked.filter(({ since }) => audience.length || since < frame.n);
      this.report(
        message!,
        addressees.map(({ peer }) => peer.identity),
      );
    } else if (!this.settle(doubt, !context.speaks || this.bytes + size > MAX_RETAINED_BYTES)) {
      this.doubts.push(doubt);
      this.bytes += size;
      context.alarm();
    }
  }

  /** Time that we spent offline is not held against the addressees. */
  reconnected(): void {
    this.doubts.forEach((doubt) => (doubt.since = this.context.now()));
  }

  /** With `isFinal`, nobody gets more time. */
  review(isFinal: boolean): void {
    const lastAsked = new Map<readonly Witness[], number>();
    this.doubts = this.doubts.filter((doubt) => {
      if (this.settle(doubt, isFinal)) {
        this.bytes -= doubt.size;
        return false;
      }
      lastAsked.set(doubt.witnesses, doubt.n);
      return true;
    });
    lastAsked.forEach((n, all) => all.forEach(({ peer }) => this.announcer.probe(peer, n)));
  }

  /** The one report waits for every addressee, so that it names all who may lack the message. */
  private settle(doubt: Doubt, isFinal: boolean): boolean {
    const { message, witnesses, lacking } = doubt;
    if (message.state === MessageState.Closed) return true;
    const known = lacking.length;
    for (; doubt.judged < witnesses.length; doubt.judged++) {
      const verdict = this.verdict(doubt, witnesses[doubt.judged], isFinal);
      if (verdict === undefined) {
        if (lacking.length > known) message.onLacking(lacking);
        return false;
      }
      if (!verdict) lacking.push(witnesses[doubt.judged].peer.identity);
    }
    if (lacking.length) this.report(message, lacking);
    return true;
  }

  private verdict({ isBroadcast, n, since }: Doubt, addressee: Witness, isFinal: boolean): Verdict {
    if (isBroadcast && n <= addressee.since) return true;
    const verdict = this.acks.has(addressee, n - 1, n);
    if (verdict !== undefined) return verdict;
    const renewed = Math.max(since, this.acks.advancedAt(addressee.peer)) + GRACE_AFTER_LOSS;
    const deadline = Math.min(renewed, since + MAX_CONFIRMATION_WAIT);
    return isFinal || this.context.due(deadline) ? false : undefined;
  }

  private report(message: Message, identities: string[]): void {
    this.queue.fail(message, { reason: DataDeliveryErrorReason.Unconfirmed, identities });
  }
}

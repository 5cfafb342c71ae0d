import type { Context } from '../Context';
import { ASK_RETRY, MAX_ASK_BACKOFF, MIN_REPAIR_WAIT, PROGRESS_INTERVAL } from '../limits';
import type { Peer } from '../peers/Peer';
import type { RoundTrips } from '../peers/RoundTrips';
import type { Controls } from '../send/Controls';
import { Holes } from '../wire/Holes';
import { type Frame, Kind } from '../wire/frame';

interface Ask {
  /** Where we stood when it was sent, and where the batch that answers it ends. */
  readonly have: number;
  batchEnd: number;
  readonly backoff: number;
  /** When it was sent or the repair last advanced. */
  quietSince: number;
}

/** What a receiver says to one fork: Asks for what is missing, and Acks when probed. */
export class Replies {
  private have = 0;

  private missing = 0;

  private readonly holes = new Holes();

  /** The numbers that were delivered and are still being decrypted, in ascending order. */
  private readonly encrypted = new Set<number>();

  /** The first and the last number to confirm once we have taken it, or 0. */
  private toConfirm = 0;

  private lastToConfirm = 0;

  private confirmed = 0;

  private ask?: Ask;

  /** The last batch that is known to be past, whatever of it arrived. */
  private round = 0;

  /** Echoed in an Ask, to show that no Answer is needed to bring it. */
  private key = 0;

  private advancedAt = 0;

  private repliedAt = 0;

  constructor(
    private readonly context: Context,
    private readonly peer: Peer,
    private readonly epoch: number,
    private readonly controls: Pick<Controls, 'add'>,
    private readonly roundTrips: Pick<RoundTrips, 'asked' | 'patience'>,
  ) {}

  get isAsking(): boolean {
    return !!this.ask;
  }

  /** Takes a Tip, a Probe or an Answer. */
  hear({ kind, n, to, key, round, until = 0 }: Frame): void {
    const { ask } = this;
    this.key = key ?? this.key;
    if (kind === Kind.Answer && ask) {
      ask.batchEnd = until;
      ask.quietSince = this.context.now();
    } else if (kind === Kind.Probe && (to || n > this.confirmed)) {
      this.toConfirm = Math.min(this.toConfirm || n, n);
      this.lastToConfirm = Math.max(this.lastToConfirm, n);
    } else if (round) {
      this.round = round;
      if (this.have < until) this.askAgain();
    }
  }

  /** The app does not get what is above `after` and up to `n`. */
  lose(after: number, n: number): void {
    this.holes.add(after, n);
  }

  /** Keeps packet `n` unconfirmed until the returned function is called. */
  decrypting(n: number): (isReadable: boolean) => void {
    this.encrypted.add(n);
    return (isReadable) => {
      this.encrypted.delete(n);
      if (!isReadable) this.lose(n - 1, n);
      this.confirm();
    };
  }

  /** Says what is due, now that we have all up to `have` and lack something up to `missing`. */
  update(have: number, missing: number): void {
    const { ask, context } = this;
    const hasAdvanced = have > this.have;
    this.have = have;
    this.missing = missing;
    if (have >= missing) {
      this.ask = undefined;
    } else if (!ask || (ask.batchEnd > ask.have && have >= ask.batchEnd)) {
      this.advancedAt = context.now();
      this.sendAsk(1);
    } else if (hasAdvanced) {
      this.advancedAt = ask.quietSince = context.now();
      if (this.advancedAt >= this.repliedAt + PROGRESS_INTERVAL) this.sendAck();
    }
    if (this.toConfirm) this.confirm();
  }

  askAgain(): void {
    if (this.ask) this.sendAsk(1);
  }

  stopAsking(): void {
    this.ask = undefined;
  }

  /** Repeats an Ask that is overdue. Returns whether it is time to give up. */
  isInVain(): boolean {
    const { ask, context } = this;
    if (!ask) return false;
    const patience = 2 * this.roundTrips.patience(0, this.peer);
    const wait = Math.max(MIN_REPAIR_WAIT, patience, context.config.maxAge);
    if (context.due(this.advancedAt + wait)) return true;
    if (context.due(this.retryAt(ask))) this.sendAsk(Math.min(MAX_ASK_BACKOFF, 2 * ask.backoff));
    return false;
  }

  private get taken(): number {
    const [pending = Infinity] = this.encrypted;
    return Math.min(this.have, pending - 1);
  }

  private retryAt({ quietSince, backoff }: Ask): number {
    const wait = this.roundTrips.patience(ASK_RETRY, this.peer);
    return quietSince + Math.min(wait * backoff, Math.max(2 * wait, ASK_RETRY * MAX_ASK_BACKOFF));
  }

  private confirm(): void {
    if (!this.toConfirm || this.taken < this.toConfirm) return;
    this.sendAck();
    this.toConfirm = this.lastToConfirm > this.confirmed ? this.lastToConfirm : 0;
    this.lastToConfirm = this.toConfirm;
  }

  private sendAsk(backoff: number): void {
    const { context, have, missing, round, key } = this;
    this.ask = { have, batchEnd: 0, backoff, quietSince: context.now() };
    context.alarm(this.retryAt(this.ask));
    context.log('ask', { from: this.peer.identity, after: have, until: missing });
    this.roundTrips.asked(this.peer);
    this.send({ kind: Kind.Ask, n: have, until: missing, round, key });
  }

  private sendAck(): void {
    this.send({ kind: Kind.Ack, n: (this.confirmed = this.taken) });
  }

  private send(fields: Omit<Frame, 'epoch'>): void {
    const { holes, peer } = this;
    this.repliedAt = this.context.now();
    // Decryption can outlast the page that sent it, and our numbers mean nothing to the next one.
    if (peer.epoch !== this.epoch) return;
    this.controls.add(peer, { ...fields, lost: holes.last, holes: holes.toList(), exact: 1 });
  }
}

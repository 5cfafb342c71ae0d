import { type Context, LinkState } from '../Context';
import {
  GRACE_AFTER_LOSS,
  MAX_CONFIRMATION_WAIT,
  MAX_TICKETS,
  TICKETS_REVIEWED_PER_MS,
} from '../limits';
import type { Roster } from '../peers/Roster';
import type { Announcer } from '../repair/Announcer';
import type { Written } from '../send/History';
import type { Acceptance } from './Acceptance';
import { type Acks, type Verdict, type Witness, witness } from './Acks';
import type { Doubts } from './Doubts';

/** Where one message stands. Each addressee is in one of the three lists. */
export interface Progress {
  /** `accepted`: the server has it. */
  state: 'queued' | 'written' | 'accepted' | 'failed';
  /** Addressees whose SDK took it, decrypted, for the app. */
  confirmed: readonly string[];
  /** Addressees that will never say so. */
  unconfirmed: readonly string[];
  /** Addressees that still may. */
  pending: readonly string[];
  /** Whether this is the last status of the message. */
  done: boolean;
}

/** Follows the packets of one message. Only `Tickets` writes its fields. */
export class Ticket {
  state: Progress['state'] = 'queued';

  /** The numbers of its first and last packets so far. */
  first = 0;

  last = 0;

  /** When its last packet was written. Unset while more may come. */
  completedAt?: number;

  /** Whether a packet of it went without a frame, so that no fork can vouch for it. */
  isBare = false;

  isDone = false;

  readonly verdicts = new Map<string, Verdict>();

  /** The addressees that have no verdict yet, from the first write on. */
  witnesses: Witness[] = [];

  constructor(readonly onProgress: (progress: Progress) => void) {}
}

/** The status of each message that has an `onDelivery`. */
export class Tickets {
  private readonly unwritten = new Set<Ticket>();

  private readonly complete = new Set<Ticket>();

  private reconnectedAt = 0;

  private nextReviewAt = 0;

  constructor(
    private readonly context: Context,
    private readonly roster: Pick<Roster, 'expected' | 'get'>,
    private readonly acks: Pick<Acks, 'hasRead' | 'advancedAt'>,
    private readonly acceptance: Pick<Acceptance, 'covers'>,
    private readonly announcer: Pick<Announcer, 'probe' | 'introducedAt'>,
    private readonly doubts: Pick<Doubts, 'messages'>,
  ) {}

  open(destinations: readonly string[], onProgress: Ticket['onProgress']): Ticket {
    const ticket = new Ticket(onProgress);
    if (!destinations.length) this.addressRoom(ticket);
    for (const identity of destinations) ticket.verdicts.set(identity, undefined);
    this.unwritten.add(ticket);
    this.tell(ticket);
    return ticket;
  }

  written({ message, frame, framed, audience }: Written): void {
    const ticket = message?.ticket as Ticket | undefined;
    if (!ticket || ticket.isDone) return;
    if (!ticket.first) {
      ticket.first = frame.n;
      if (!audience.length) this.addressRoom(ticket);
      ticket.witnesses = [...ticket.verdicts.keys()].map((each) => witness(this.roster.get(each)));
    }
    ticket.last = frame.n;
    ticket.isBare ||= !framed;
  }

  /** All of its packets have been written. */
  seal(ticket: Ticket): void {
    if (!this.unwritten.delete(ticket)) return;
    ticket.completedAt = this.context.now();
    this.complete.add(ticket);
    if (this.complete.size > MAX_TICKETS) this.finish(this.complete.values().next().value!, true);
    this.context.alarm();
  }

  /** It is lost to these addressees and goes on for the others, or with none named, to all. */
  fail(ticket: Ticket, identities?: readonly string[]): void {
    if (ticket.isDone) return;
    const isNews = ticket.state !== 'failed';
    ticket.state = 'failed';
    if (!identities) return this.finish(ticket, true);
    const lost = ticket.witnesses.filter(({ peer }) => identities.includes(peer.identity));
    lost.forEach(({ peer }) => ticket.verdicts.set(peer.identity, false));
    ticket.witnesses = ticket.witnesses.filter((each) => !lost.includes(each));
    if (isNews || lost.length) this.tell(ticket);
    this.context.alarm();
  }

  /** Time that we spent offline is not held against the addressees. */
  reconnected(): void {
    this.reconnectedAt = this.context.now();
  }

  review(): void {
    const { context, complete } = this;
    if (!complete.size || !context.due(this.nextReviewAt)) return;
    this.nextReviewAt = context.now() + Math.floor(complete.size / TICKETS_REVIEWED_PER_MS);
    const inDoubt = new Set(this.doubts.messages().map(({ ticket }) => ticket));
    for (const ticket of complete) {
      const { state, witnesses, last, completedAt } = ticket;
      let isConfirmed = false;
      ticket.witnesses = witnesses.filter((addressee) => {
        const verdict = this.verdict(ticket, addressee);
        if (verdict !== undefined) ticket.verdicts.set(addressee.peer.identity, verdict);
        isConfirmed ||= !!verdict;
        return verdict === undefined;
      });
      if (state === 'queued' || state === 'written') {
        const isAccepted =
          !inDoubt.has(ticket) && (isConfirmed || this.acceptance.covers(last, completedAt!));
        ticket.state = isAccepted ? 'accepted' : 'written';
      }
      if (ticket.state !== 'written' && !ticket.witnesses.length) this.finish(ticket, false);
      else if (ticket.state !== state || ticket.witnesses.length < witnesses.length)
        this.tell(ticket);
    }
  }

  /** Nobody gets more time. */
  end(): void {
    this.nextReviewAt = 0;
    this.review();
    [...this.complete, ...this.unwritten].forEach((ticket) => this.finish(ticket, true));
  }

  private verdict(ticket: Ticket, addressee: Witness): Verdict {
    const { context, acks, announcer } = this;
    const { peer } = addressee;
    if (ticket.isBare) return false;
    const silentSince = Math.max(announcer.introducedAt, peer.introducedBy);
    const verdict = acks.hasRead(addressee, ticket.first - 1, ticket.last, silentSince);
    if (verdict !== undefined || context.link === LinkState.Down) return verdict;
    if (!context.speaks) return false;
    announcer.probe(peer, ticket.last, true);
    // Repair can bring it for as long as it is retained.
    const since = Math.max(ticket.completedAt!, this.reconnectedAt);
    const renewed = Math.max(since, acks.advancedAt(peer)) + GRACE_AFTER_LOSS;
    const deadline = Math.max(renewed, ticket.completedAt! + context.config.maxAge);
    return context.due(Math.min(deadline, since + MAX_CONFIRMATION_WAIT)) ? false : undefined;
  }

  private addressRoom({ verdicts }: Ticket): void {
    for (const { identity } of this.roster.expected()) verdicts.set(identity, undefined);
  }

  private finish(ticket: Ticket, isCutShort: boolean): void {
    this.unwritten.delete(ticket);
    this.complete.delete(ticket);
    if (isCutShort) {
      if (ticket.state !== 'accepted') ticket.state = 'failed';
      ticket.verdicts.forEach((verdict, identity) => ticket.verdicts.set(identity, !!verdict));
    }
    ticket.isDone = true;
    ticket.witnesses = [];
    this.tell(ticket);
  }

  private tell({ state, verdicts, isDone, onProgress }: Ticket): void {
    const having = (verdict: Verdict): string[] =>
      [...verdicts.keys()].filter((identity) => verdicts.get(identity) === verdict);
    onProgress({
      state,
      confirmed: having(true),
      unconfirmed: having(false),
      pending: having(undefined),
      done: isDone,
    });
  }
}

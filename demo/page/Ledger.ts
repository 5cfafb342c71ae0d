export const OUTCOMES = ['delivered', 'waiting', 'late', 'unnamed', 'reported', 'lost'] as const;
export type Outcome = (typeof OUTCOMES)[number];
export type Tally = Record<Outcome, number>;

export const LATE_MS = 500;
/** How long a message may be missing, with nobody reconnecting, before it counts as lost. */
export const LOST_MS = 6000;

export interface Message {
  from: string;
  sentAt: number;
  outcome: Outcome;
  delay?: number;
  /** When it first had an outcome. */
  settledAt?: number;
}

/** What became of each message in one room. Both builds are judged by these rules. */
export class Ledger {
  /** By message number. */
  readonly messages: Message[] = [];
  duplicated = 0;
  reordered = 0;
  private readonly waiting = new Set<Message>();
  private readonly newestArrival = new Map<string, number>();
  private gapAnnounced = false;

  /** Returns the new message's number. */
  add(from: string, now: number) {
    const message: Message = { from, sentAt: now, outcome: 'waiting' };
    this.waiting.add(message);
    return this.messages.push(message) - 1;
  }

  /** An arrival overrules any earlier verdict. */
  arrive(n: number, named: boolean, now: number) {
    const message = this.messages[n];
    if (message.delay !== undefined) {
      this.duplicated++;
      return;
    }
    if (n < (this.newestArrival.get(message.from) ?? 0)) this.reordered++;
    else this.newestArrival.set(message.from, n);

    message.delay = now - message.sentAt;
    this.settle(message, !named ? 'unnamed' : message.delay > LATE_MS ? 'late' : 'delivered');
    // Delivery is ordered, so whatever this message overtook will not come.
    for (const earlier of this.waiting) {
      if (earlier.from === message.from && earlier.sentAt < message.sentAt) {
        this.settle(earlier, this.gapAnnounced ? 'reported' : 'lost');
      }
    }
    this.gapAnnounced = false;
  }

  report(n: number) {
    if (this.messages[n].delay === undefined) this.settle(this.messages[n], 'reported');
  }

  announceGap() {
    this.gapAnnounced = true;
  }

  giveUpOnOverdue(calmSince: number, now: number) {
    for (const message of this.waiting) {
      if (now - Math.max(message.sentAt, calmSince) > LOST_MS) this.settle(message, 'lost');
    }
  }

  private settle(message: Message, outcome: Outcome) {
    message.outcome = outcome;
    message.settledAt ??= performance.now();
    this.waiting.delete(message);
  }
}

export function tally(messages: Message[]) {
  const counts = Object.fromEntries(OUTCOMES.map((outcome) => [outcome, 0])) as Tally;
  for (const { outcome } of messages) counts[outcome]++;
  return counts;
}

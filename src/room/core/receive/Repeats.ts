import { trim } from '../bounded';
import { MAX_IDS, MAX_IDS_PER_SENDER, REMEMBER_IDS } from '../limits';
import { Part } from '../wire/messageId';

interface Sender {
  /** When to forget each id that arrived whole, soonest first. */
  readonly seen: Map<number, number>;
  /** The ids that have begun and have lost nothing so far. */
  readonly begun: Set<number>;
}

/** Remembers each identity's `messageId`s, whatever page sent them. */
export class Repeats {
  /** The one that was last heard comes last. */
  private readonly senders = new Map<string, Sender>();

  private count = 0;

  /** Takes a packet on its way to the app, and returns whether to drop it. */
  isRepeat(identity: string, id: number, part: Part, now: number): boolean {
    const { seen, begun } = this.touch(identity, now);
    // Without their header, a repeat's chunks and trailer are ignored anyway.
    if (seen.has(id)) return part !== Part.Last;
    this.count -= seen.size + begun.size;
    if (part === Part.First) trim(begun.add(id), MAX_IDS_PER_SENDER);
    if (part === Part.Whole || (part === Part.Last && begun.delete(id))) {
      trim(seen.set(id, now + REMEMBER_IDS), MAX_IDS_PER_SENDER);
    }
    this.count += seen.size + begun.size;
    return false;
  }

  /** A part of what this sender has begun may be lost, so a second try at it is no repeat. */
  interrupt(identity: string): void {
    const begun = this.senders.get(identity)?.begun;
    this.count -= begun?.size ?? 0;
    begun?.clear();
  }

  clear(): void {
    this.senders.clear();
    this.count = 0;
  }

  private touch(identity: string, now: number): Sender {
    const { senders } = this;
    const sender = senders.get(identity) ?? { seen: new Map(), begun: new Set() };
    senders.delete(identity);
    for (const [oldest, { seen, begun }] of senders) {
      if (this.count + senders.size < MAX_IDS) break;
      this.count -= seen.size + begun.size;
      senders.delete(oldest);
    }
    senders.set(identity, sender);
    for (const [id, until] of sender.seen) {
      if (until > now) break;
      sender.seen.delete(id);
      this.count -= 1;
    }
    return sender;
  }
}

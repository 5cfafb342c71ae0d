import { Fifo } from './Fifo';
import { MAX_HELD_BYTES, MAX_HELD_BYTES_PER_SENDER, PACKET_OVERHEAD, SENDER_WAIT } from './limits';

export const enum Hold {
  /** It is still being decrypted. */
  Pending,
  /** It needs its sender to be known. */
  ForSender,
  /** It waits only for what is before it. */
  InLine,
  /** It waits for nothing, and takes what is before it along. */
  Never,
}

export interface GateItem {
  readonly identity: string;
  readonly sid: string;
  readonly size: number;
  hold: Hold;
}

export interface GateHost {
  now(): number;
  /** Whether the app knows this sender, or never will. */
  isKnown(identity: string, sid: string): boolean;
  /** We stopped waiting for this session, so its later messages should not wait either. */
  gaveUp(sid: string): void;
}

interface Line<T> {
  readonly identity: string;
  readonly items: Fifo<T>;
  readonly deadline: number;
  sid: string;
  bytes: number;
  /** The last item that waits for nothing, while it is in line. */
  urgent?: T;
}

/** Keeps each sender's packets in order until they are decrypted and the sender has a name. */
export class SenderGate<T extends GateItem> {
  bytes = 0;

  private readonly lines = new Map<string, Line<T>>();

  /** An agent's stream header may carry another identity than its chunks, but the same SID. */
  private readonly linesBySid = new Map<string, Line<T>>();

  constructor(private readonly host: GateHost) {}

  get isEmpty(): boolean {
    return !this.lines.size;
  }

  /** Whether `item` could be delivered right away, without being added. */
  isOpenFor(item: T): boolean {
    return !this.lineOf(item) && item.hold !== Hold.Pending && !this.needsSender(item);
  }

  add(item: T): void {
    const { identity, sid } = item;
    let line = this.lineOf(item);
    if (!line) {
      line = {
        identity,
        sid,
        items: new Fifo(),
        deadline: this.host.now() + SENDER_WAIT,
        bytes: 0,
      };
      this.lines.set(identity, line);
    }
    if (sid) {
      this.linesBySid.delete(line.sid);
      this.linesBySid.set((line.sid = sid), line);
    }
    line.items.push(item);
    this.count(line, item.size + PACKET_OVERHEAD);
    this.classify(item, item.hold);
  }

  /** Gives a pending item its hold, now that its content is known. */
  classify(item: T, hold: Hold): void {
    item.hold = hold;
    const line = hold === Hold.Never && this.lineOf(item);
    if (line) line.urgent = item;
  }

  /** The next item that may be delivered. With `isFinal`, nothing waits any longer. */
  take(isFinal = false): T | undefined {
    for (const line of this.lines.values()) {
      const item = line.items.at(0)!;
      if (!isFinal && this.mustWait(line, item)) continue;
      line.items.shift();
      this.count(line, -item.size - PACKET_OVERHEAD);
      if (line.urgent === item) line.urgent = undefined;
      if (!line.items.length) {
        this.lines.delete(line.identity);
        this.linesBySid.delete(line.sid);
      }
      return item;
    }
    return undefined;
  }

  private mustWait(line: Line<T>, item: T): boolean {
    if (item.hold === Hold.Pending) return true;
    if (line.urgent || !this.needsSender(item)) return false;
    if (line.bytes > MAX_HELD_BYTES_PER_SENDER || this.bytes > MAX_HELD_BYTES) return false;
    if (this.host.now() < line.deadline) return true;
    this.host.gaveUp(item.sid);
    return false;
  }

  private needsSender({ hold, identity, sid }: T): boolean {
    return hold === Hold.ForSender && !this.host.isKnown(identity, sid);
  }

  private lineOf({ identity, sid }: T): Line<T> | undefined {
    return this.lines.get(identity) ?? this.linesBySid.get(sid);
  }

  private count(line: Line<T>, size: number): void {
    line.bytes += size;
    this.bytes += size;
  }
}

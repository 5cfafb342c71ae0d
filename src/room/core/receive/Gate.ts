import { Fifo } from '../Fifo';
import { MAX_HELD_BYTES, MAX_HELD_BYTES_PER_SENDER, PACKET_OVERHEAD, SENDER_WAIT } from '../limits';

export const enum Hold {
  /** It is still being decrypted. */
  Encrypted,
  /** It needs the app to know its sender. */
  ForSender,
  /** It waits only for what is before it. */
  InLine,
}

export const enum Acquaintance {
  /** The app knows this sender, or never will. */
  Settled,
  /** The app hears of everyone once we have finished connecting, however long that takes. */
  Deferred,
  /** The server has yet to announce it. */
  Awaited,
}

export interface GateItem {
  readonly identity: string;
  readonly sid: string;
  readonly size: number;
  readonly hold: Hold;
}

export interface GatePort {
  now(): number;
  acquaintance(identity: string, sid: string): Acquaintance;
  /** We stopped waiting for this SID, so its later messages should not wait either. */
  gaveUp(sid: string): void;
  log(event: string, facts: Record<string, unknown>): void;
}

interface Line<T> {
  readonly identity: string;
  readonly items: Fifo<T>;
  sid: string;
  bytes: number;
  /** Set while it waits for the server's announcement. */
  deadline?: number;
}

/** Keeps each sender's packets in order until they are decrypted and the app knows the sender. */
export class Gate<T extends GateItem> {
  bytes = 0;

  private readonly lines = new Map<string, Line<T>>();

  /** An agent's stream header may carry another identity than its chunks, but the same SID. */
  private readonly linesBySid = new Map<string, Line<T>>();

  constructor(private readonly port: GatePort) {}

  get isEmpty(): boolean {
    return !this.lines.size;
  }

  /** Whether `item` could be delivered right away, without being added. */
  isOpenFor(item: T): boolean {
    return (
      (this.isEmpty || !this.lineOf(item)) &&
      item.hold !== Hold.Encrypted &&
      this.acquaintance(item) === Acquaintance.Settled
    );
  }

  add(item: T): void {
    const { identity, sid } = item;
    let line = this.lineOf(item);
    if (!line) this.lines.set(identity, (line = { identity, sid, items: new Fifo(), bytes: 0 }));
    if (sid) {
      this.linesBySid.delete(line.sid);
      this.linesBySid.set((line.sid = sid), line);
    }
    line.items.push(item);
    this.count(line, item.size + PACKET_OVERHEAD);
  }

  /** The next item that may be delivered. With `isFinal`, nothing waits any longer. */
  take(isFinal = false): T | undefined {
    for (const line of this.lines.values()) {
      const item = line.items.at(0)!;
      if (!isFinal && this.mustWait(line, item)) continue;
      line.items.shift();
      line.deadline = undefined;
      this.count(line, -item.size - PACKET_OVERHEAD);
      if (!line.items.length) {
        this.lines.delete(line.identity);
        this.linesBySid.delete(line.sid);
      }
      return item;
    }
    return undefined;
  }

  private mustWait(line: Line<T>, item: T): boolean {
    const { port } = this;
    if (item.hold === Hold.Encrypted) return true;
    const acquaintance = this.acquaintance(item);
    if (acquaintance === Acquaintance.Settled) return false;
    if (line.bytes > MAX_HELD_BYTES_PER_SENDER || this.bytes > MAX_HELD_BYTES) return false;
    if (line.deadline === undefined) port.log('hold', { from: item.identity, for: 'its name' });
    if (line.deadline === undefined || acquaintance === Acquaintance.Deferred) {
      line.deadline = port.now() + SENDER_WAIT;
    }
    if (port.now() < line.deadline) return true;
    port.gaveUp(item.sid);
    return false;
  }

  private acquaintance({ hold, identity, sid }: T): Acquaintance {
    return hold === Hold.ForSender ? this.port.acquaintance(identity, sid) : Acquaintance.Settled;
  }

  private lineOf({ identity, sid }: T): Line<T> | undefined {
    return this.lines.get(identity) ?? this.linesBySid.get(sid);
  }

  private count(line: Line<T>, size: number): void {
    line.bytes += size;
    this.bytes += size;
  }
}

import { Fifo } from '../core/Fifo';
import { trim } from '../core/bounded';
import { Fate, type News } from '../core/events';
import {
  MAX_ENCRYPTED_BYTES,
  MAX_HELD_BYTES,
  MAX_HELD_BYTES_PER_SENDER,
  PACKET_OVERHEAD,
  SENDER_WAIT,
} from '../core/limits';
import { Kind } from '../core/wire/frame';
import type { Driver } from './Driver';
import type { Handover, Parcel } from './Handover';
import type { Links } from './agent/Links';
import { Timer } from './Timer';
import { SenderStatus, type App, type Cipher, type Incoming } from './ports';

/** The room announces a participant at several moments, not all of which the engine sees. */
const RECHECK_INTERVAL = 20;
const MAX_NAMELESS = 1000;

/** A packet on its way to the app, or news that must keep its place among the packets. */
interface Item<P> {
  readonly identity: string;
  readonly sid: string;
  readonly size: number;
  readonly isNumbered: boolean;
  /** Unset while it is being decrypted, as is `news`. */
  packet?: P;
  news?: News;
}

interface Line<P> {
  readonly identity: string;
  readonly items: Fifo<Item<P>>;
  sid: string;
  bytes: number;
  /** Set while it waits for the server's announcement. */
  deadline?: number;
}

/** Keeps each sender's packets in one line until they are decrypted and the app knows the sender. */
export class Intake<P extends Incoming> {
  bytes = 0;

  private readonly lines = new Map<string, Line<P>>();

  /** An agent's stream header may carry another identity than its chunks, but the same SID. */
  private readonly linesBySid = new Map<string, Line<P>>();

  /** What the links have put in order. It is older than all that is in a line. */
  private readonly fromLinks = new Fifo<Parcel<P>>();

  /** SIDs that the server will not announce any more. */
  private readonly nameless = new Set<string>();

  private readonly recheck: Timer;

  private isReleaseScheduled = false;

  /** The packet being received, and its item if that turns out to wait for nothing. */
  private arriving?: P;

  private ready?: Item<P>;

  constructor(
    private readonly driver: Driver,
    private readonly cipher: Cipher<P>,
    private readonly links: Links<P>,
    private readonly handover: Handover<P>,
    private readonly app: App<P>,
  ) {
    this.recheck = new Timer(driver.clock, () => this.release());
  }

  receive(packet: P): void {
    // One that was hidden for a while is announced again under the same SID.
    if (packet.frame?.kind === Kind.Hello) this.nameless.delete(packet.sid);
    this.arriving = packet;
    this.driver.handle({ type: 'packet', packet });
    const { ready } = this;
    this.arriving = this.ready = undefined;
    if (ready) this.dispatch(ready);
  }

  /** The rules have put a packet in its order. */
  deliver(packet: P, isNumbered: boolean): void {
    const { sid, size, isEncrypted } = packet;
    // What an agent sends in another's name keeps its place among the agent's own packets.
    const identity = (packet.identity && this.driver.rules.roster.ownerOf(sid)) || packet.identity;
    const item = { identity, sid, size, isNumbered, packet: isEncrypted ? undefined : packet };
    const isBehind = this.fromLinks.length || (this.lines.size && this.lineOf(item));
    const isFirst = packet === this.arriving && !isBehind;
    if (isEncrypted) void this.decrypt(item, packet);
    if (isFirst && !isEncrypted && this.senderStatus(item) === SenderStatus.Known)
      this.ready = item;
    else this.add(item);
  }

  /** A link has put a packet in its order. */
  deliverLinked(identity: string, packet: P): void {
    this.fromLinks.push({ identity, packet, isNumbered: false });
    this.releaseSoon();
  }

  /** Tells the app once all from before has been delivered. */
  tell(news: News): void {
    if (news.type === 'gap')
      this.driver.context.host.log('gap', { from: news.identity, count: news.count });
    this.add({ identity: news.identity, sid: '', size: 0, isNumbered: false, news });
  }

  expectNoName(sid: string): void {
    trim(this.nameless.add(sid), MAX_NAMELESS);
  }

  releaseSoon(): void {
    if (this.isReleaseScheduled || !(this.lines.size || this.fromLinks.length)) return;
    this.isReleaseScheduled = true;
    this.driver.clock.nextTask(() => {
      this.isReleaseScheduled = false;
      this.release();
    });
  }

  /** Delivers all that is held, without waiting for names or for decryption. */
  end(): void {
    this.recheck.clear();
    while (this.handOverLinked() || this.dispatchNext(true));
    this.links.end();
    while (this.handOverLinked() || this.dispatchNext(true));
  }

  /** However slow the worker is, it is waited for. */
  private async decrypt(item: Item<P>, sealed: P): Promise<void> {
    const { driver } = this;
    const { identity } = item;
    const opened =
      this.bytes < MAX_ENCRYPTED_BYTES
        ? this.cipher.decrypt(sealed)
        : Promise.reject(new Error('too much data is waiting for the E2EE worker'));
    try {
      item.packet = await opened;
    } catch (cause) {
      item.news = { type: 'undecryptable', identity, cause };
      if (item.isNumbered) driver.handle({ type: 'settled', packet: sealed, fate: Fate.Told });
    }
    driver.handle({ type: 'decrypted', packet: item.packet ?? sealed, isReadable: !item.news });
    this.releaseSoon();
  }

  private add(item: Item<P>): void {
    const { identity, sid } = item;
    let line = this.lineOf(item);
    if (!line) this.lines.set(identity, (line = { identity, sid, items: new Fifo(), bytes: 0 }));
    if (sid) {
      this.linesBySid.delete(line.sid);
      this.linesBySid.set((line.sid = sid), line);
    }
    line.items.push(item);
    this.count(line, item.size + PACKET_OVERHEAD);
    if (item.packet || item.news) this.releaseSoon();
  }

  /** One message per task, as the channel itself delivers them. */
  private release(): void {
    if (this.handOverLinked() || this.dispatchNext(false)) this.releaseSoon();
    else if (this.lines.size) this.recheck.ensure(RECHECK_INTERVAL);
  }

  private handOverLinked(): boolean {
    const parcel = this.fromLinks.shift();
    if (parcel) this.handover.take(parcel);
    return !!parcel;
  }

  private dispatchNext(isFinal: boolean): boolean {
    const item = this.take(isFinal);
    if (!item) return false;
    if (!item.packet) item.news ??= { type: 'gap', identity: item.identity, count: 1 };
    this.dispatch(item);
    return true;
  }

  /** The next item that may be delivered. With `isFinal`, nothing waits any longer. */
  private take(isFinal: boolean): Item<P> | undefined {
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

  private mustWait(line: Line<P>, item: Item<P>): boolean {
    const { clock, context } = this.driver;
    if (!item.packet && !item.news) return true;
    const senderStatus = this.senderStatus(item);
    if (senderStatus === SenderStatus.Known) return false;
    if (line.bytes > MAX_HELD_BYTES_PER_SENDER || this.bytes > MAX_HELD_BYTES) return false;
    if (line.deadline === undefined)
      context.host.log('hold', { from: item.identity, for: 'its name' });
    if (line.deadline === undefined || senderStatus === SenderStatus.Deferred)
      line.deadline = clock.now() + SENDER_WAIT;
    if (clock.now() < line.deadline) return true;
    this.expectNoName(item.sid);
    return false;
  }

  private senderStatus({ identity, sid, packet, news }: Item<P>): SenderStatus {
    if (!packet?.needsName && news?.type !== 'undecryptable') return SenderStatus.Known;
    const known = this.app.senderStatus(identity);
    if (known === SenderStatus.Known) return known;
    const isNameless = this.nameless.has(sid) || !this.driver.rules.roster.isOwnSid(identity, sid);
    return isNameless ? SenderStatus.Known : known;
  }

  private dispatch(item: Item<P>): void {
    if (item.news) {
      this.handover.interrupt(item.identity);
      this.app.tell(item.news);
    } else if (!item.isNumbered && this.links.take(item.identity, item.packet!)) {
      this.handOverLinked();
    } else if (item.isNumbered || !item.packet!.ping) {
      this.handover.take(item as Parcel<P>);
    }
  }

  private lineOf({ identity, sid }: Item<P>): Line<P> | undefined {
    return this.lines.get(identity) ?? this.linesBySid.get(sid);
  }

  private count(line: Line<P>, size: number): void {
    line.bytes += size;
    this.bytes += size;
  }
}

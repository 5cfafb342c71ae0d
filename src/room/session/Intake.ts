import { Fifo } from '../core/Fifo';
import { trim } from '../core/bounded';
import { Fate, type SenderNotice } from '../core/events';
import {
  MAX_ENCRYPTED_BYTES,
  MAX_HELD_BYTES,
  MAX_HELD_BYTES_PER_SENDER,
  PACKET_OVERHEAD,
  SENDER_WAIT,
} from '../core/limits';
import { Kind } from '../core/wire/frame';
import type { Driver } from './Driver';
import type { Handover, ReadyPacket } from './Handover';
import type { Links } from './agent/Links';
import { Timer } from './Timer';
import { SenderStatus, type App, type Cipher, type Incoming } from './ports';

/**
 * How often held packets are checked again. Polling is needed because the engine does not see every
 * moment at which the room tells the app of a participant.
 */
const RECHECK_INTERVAL = 20;
const MAX_UNANNOUNCED_SIDS = 1000;

/** A packet for the app, or a notice (such as a gap) that must stay in order with the packets. */
interface Item<P> {
  readonly identity: string;
  readonly sid: string;
  readonly size: number;
  readonly isNumbered: boolean;
  /** Unset while it is being decrypted, as is `news`. */
  packet?: P;
  news?: SenderNotice;
}

interface SenderQueue<P> {
  readonly identity: string;
  readonly items: Fifo<Item<P>>;
  sid: string;
  bytes: number;
  /** When to stop waiting for the server to announce the sender. Unset if not waiting. */
  deadline?: number;
}

/**
 * Queues each sender's packets, in order, until they are decrypted and the app has been told of the
 * sender. Data can arrive before the signalling that announces its sender.
 */
export class Intake<P extends Incoming> {
  bytes = 0;

  private readonly lines = new Map<string, SenderQueue<P>>();

  /** An agent's stream header may carry another identity than its chunks, but the same SID. */
  private readonly linesBySid = new Map<string, SenderQueue<P>>();

  /**
   * Packets that agent links have ordered. They have been through `lines` already, so they go
   * first.
   */
  private readonly fromLinks = new Fifo<ReadyPacket<P>>();

  /** SIDs that the server will not announce any more. */
  private readonly unannouncedSids = new Set<string>();

  private readonly recheck: Timer;

  private isReleaseScheduled = false;

  /**
   * The fast path: `arriving` is the packet inside `receive`, and `ready` is its item if it can be
   * delivered without being queued.
   */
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
    // A participant that was hidden for a while is announced again under the same SID.
    if (packet.frame?.kind === Kind.Hello) this.unannouncedSids.delete(packet.sid);
    this.arriving = packet;
    this.driver.handle({ type: 'packet', packet });
    const { ready } = this;
    this.arriving = this.ready = undefined;
    if (ready) this.dispatch(ready);
  }

  /** Takes a packet that the rules have released in its sender's order. */
  deliver(packet: P, isNumbered: boolean): void {
    const { sid, size, isEncrypted } = packet;
    // What an agent sends on behalf of another participant stays in order with its own packets.
    const identity = (packet.identity && this.driver.rules.roster.ownerOf(sid)) || packet.identity;
    const item = { identity, sid, size, isNumbered, packet: isEncrypted ? undefined : packet };
    const isBehind = this.fromLinks.length || (this.lines.size && this.lineOf(item));
    const isFirst = packet === this.arriving && !isBehind;
    if (isEncrypted) void this.decrypt(item, packet);
    if (isFirst && !isEncrypted && this.senderStatus(item) === SenderStatus.Known)
      this.ready = item;
    else this.add(item);
  }

  /** Takes a packet that an agent's link has released in order. */
  deliverLinked(identity: string, packet: P): void {
    this.fromLinks.push({ identity, packet, isNumbered: false });
    this.releaseSoon();
  }

  /** Queues a notice for the app behind the packets already held from that sender. */
  tell(news: SenderNotice): void {
    if (news.type === 'gap')
      this.driver.context.host.log('gap', { from: news.identity, count: news.count });
    this.add({ identity: news.identity, sid: '', size: 0, isNumbered: false, news });
  }

  stopAwaitingSender(sid: string): void {
    trim(this.unannouncedSids.add(sid), MAX_UNANNOUNCED_SIDS);
  }

  releaseSoon(): void {
    if (this.isReleaseScheduled || !(this.lines.size || this.fromLinks.length)) return;
    this.isReleaseScheduled = true;
    this.driver.clock.nextTask(() => {
      this.isReleaseScheduled = false;
      this.release();
    });
  }

  /**
   * Empties the queues without waiting for announcements. A packet still encrypted becomes a gap.
   */
  end(): void {
    this.recheck.clear();
    while (this.handOverLinked() || this.dispatchNext(true));
    this.links.end();
    while (this.handOverLinked() || this.dispatchNext(true));
  }

  /**
   * Decrypts with no timeout, so that a slow E2EE worker loses nothing. Only the backlog is
   * bounded.
   */
  private async decrypt(item: Item<P>, encrypted: P): Promise<void> {
    const { driver } = this;
    const { identity } = item;
    const decrypted =
      this.bytes < MAX_ENCRYPTED_BYTES
        ? this.cipher.decrypt(encrypted)
        : Promise.reject(new Error('too much data is waiting for the E2EE worker'));
    try {
      item.packet = await decrypted;
    } catch (cause) {
      item.news = { type: 'undecryptable', identity, cause };
      if (item.isNumbered) driver.handle({ type: 'settled', packet: encrypted, fate: Fate.Told });
    }
    driver.handle({ type: 'decrypted', packet: item.packet ?? encrypted, isReadable: !item.news });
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

  private mustWait(line: SenderQueue<P>, item: Item<P>): boolean {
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
    this.stopAwaitingSender(item.sid);
    return false;
  }

  private senderStatus({ identity, sid, packet, news }: Item<P>): SenderStatus {
    if (!packet?.needsSender && news?.type !== 'undecryptable') return SenderStatus.Known;
    const known = this.app.senderStatus(identity);
    if (known === SenderStatus.Known) return known;
    const isNeverAnnounced =
      this.unannouncedSids.has(sid) || !this.driver.rules.roster.isOwnSid(identity, sid);
    return isNeverAnnounced ? SenderStatus.Known : known;
  }

  private dispatch(item: Item<P>): void {
    if (item.news) {
      this.handover.interrupt(item.identity);
      this.app.tell(item.news);
    } else if (!item.isNumbered && this.links.take(item.identity, item.packet!)) {
      this.handOverLinked();
    } else if (item.isNumbered || !item.packet!.ping) {
      this.handover.take(item as ReadyPacket<P>);
    }
  }

  private lineOf({ identity, sid }: Item<P>): SenderQueue<P> | undefined {
    return this.lines.get(identity) ?? this.linesBySid.get(sid);
  }

  private count(line: SenderQueue<P>, size: number): void {
    line.bytes += size;
    this.bytes += size;
  }
}

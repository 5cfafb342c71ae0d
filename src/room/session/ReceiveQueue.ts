import { Fifo } from '../core/Fifo';
import { trim } from '../core/bounded';
import { Disposition, type SenderNotice } from '../core/events';
import {
  MAX_ENCRYPTED_BYTES,
  MAX_HELD_BYTES,
  MAX_HELD_BYTES_PER_SENDER,
  PACKET_OVERHEAD,
  SENDER_WAIT,
} from '../core/limits';
import { Kind } from '../core/wire/frame';
import type { Driver } from './Driver';
import type { Dispatcher, ReadyPacket } from './Dispatcher';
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
  /** Unset while it is being decrypted, as is `notice`. */
  packet?: P;
  notice?: SenderNotice;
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
export class ReceiveQueue<P extends Incoming> {
  bytes = 0;

  private readonly queues = new Map<string, SenderQueue<P>>();

  /** An agent's stream header may carry another identity than its chunks, but the same SID. */
  private readonly queuesBySid = new Map<string, SenderQueue<P>>();

  /**
   * Packets that agent links have ordered. They have been through `queues` already, so they go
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
    private readonly dispatcher: Dispatcher<P>,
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
    const isBehind = this.fromLinks.length || (this.queues.size && this.queueOf(item));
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
  tell(notice: SenderNotice): void {
    if (notice.type === 'gap')
      this.driver.context.host.log('gap', { from: notice.identity, count: notice.count });
    this.add({ identity: notice.identity, sid: '', size: 0, isNumbered: false, notice });
  }

  stopAwaitingSender(sid: string): void {
    trim(this.unannouncedSids.add(sid), MAX_UNANNOUNCED_SIDS);
  }

  releaseSoon(): void {
    if (this.isReleaseScheduled || !(this.queues.size || this.fromLinks.length)) return;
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
    while (this.dispatchLinked() || this.dispatchNext(true));
    this.links.end();
    while (this.dispatchLinked() || this.dispatchNext(true));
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
      item.notice = { type: 'undecryptable', identity, cause };
      if (item.isNumbered)
        driver.handle({
          type: 'settled',
          packet: encrypted,
          disposition: Disposition.ReportedLost,
        });
    }
    driver.handle({
      type: 'decrypted',
      packet: item.packet ?? encrypted,
      isReadable: !item.notice,
    });
    this.releaseSoon();
  }

  private add(item: Item<P>): void {
    const { identity, sid } = item;
    let queue = this.queueOf(item);
    if (!queue) this.queues.set(identity, (queue = { identity, sid, items: new Fifo(), bytes: 0 }));
    if (sid) {
      this.queuesBySid.delete(queue.sid);
      this.queuesBySid.set((queue.sid = sid), queue);
    }
    queue.items.push(item);
    this.count(queue, item.size + PACKET_OVERHEAD);
    if (item.packet || item.notice) this.releaseSoon();
  }

  /** One message per task, as the channel itself delivers them. */
  private release(): void {
    if (this.dispatchLinked() || this.dispatchNext(false)) this.releaseSoon();
    else if (this.queues.size) this.recheck.ensure(RECHECK_INTERVAL);
  }

  private dispatchLinked(): boolean {
    const ready = this.fromLinks.shift();
    if (ready) this.dispatcher.take(ready);
    return !!ready;
  }

  private dispatchNext(isFinal: boolean): boolean {
    const item = this.take(isFinal);
    if (!item) return false;
    if (!item.packet) item.notice ??= { type: 'gap', identity: item.identity, count: 1 };
    this.dispatch(item);
    return true;
  }

  /** The next item that may be delivered. With `isFinal`, nothing waits any longer. */
  private take(isFinal: boolean): Item<P> | undefined {
    for (const queue of this.queues.values()) {
      const item = queue.items.at(0)!;
      if (!isFinal && this.mustWait(queue, item)) continue;
      queue.items.shift();
      queue.deadline = undefined;
      this.count(queue, -item.size - PACKET_OVERHEAD);
      if (!queue.items.length) {
        this.queues.delete(queue.identity);
        this.queuesBySid.delete(queue.sid);
      }
      return item;
    }
    return undefined;
  }

  private mustWait(queue: SenderQueue<P>, item: Item<P>): boolean {
    const { clock, context } = this.driver;
    if (!item.packet && !item.notice) return true;
    const senderStatus = this.senderStatus(item);
    if (senderStatus === SenderStatus.Known) return false;
    if (queue.bytes > MAX_HELD_BYTES_PER_SENDER || this.bytes > MAX_HELD_BYTES) return false;
    if (queue.deadline === undefined)
      context.host.log('hold', { from: item.identity, for: 'its name' });
    if (queue.deadline === undefined || senderStatus === SenderStatus.Deferred)
      queue.deadline = clock.now() + SENDER_WAIT;
    if (clock.now() < queue.deadline) return true;
    this.stopAwaitingSender(item.sid);
    return false;
  }

  private senderStatus({ identity, sid, packet, notice }: Item<P>): SenderStatus {
    if (!packet?.needsSender && notice?.type !== 'undecryptable') return SenderStatus.Known;
    const known = this.app.senderStatus(identity);
    if (known === SenderStatus.Known) return known;
    const isNeverAnnounced =
      this.unannouncedSids.has(sid) || !this.driver.rules.roster.isOwnSid(identity, sid);
    return isNeverAnnounced ? SenderStatus.Known : known;
  }

  private dispatch(item: Item<P>): void {
    if (item.notice) {
      this.dispatcher.interrupt(item.identity);
      this.app.tell(item.notice);
    } else if (!item.isNumbered && this.links.take(item.identity, item.packet!)) {
      this.dispatchLinked();
    } else if (item.isNumbered || !item.packet!.ping) {
      this.dispatcher.take(item as ReadyPacket<P>);
    }
  }

  private queueOf({ identity, sid }: Item<P>): SenderQueue<P> | undefined {
    return this.queues.get(identity) ?? this.queuesBySid.get(sid);
  }

  private count(queue: SenderQueue<P>, size: number): void {
    queue.bytes += size;
    this.bytes += size;
  }
}

import { Role, begins } from '../core/Message';
import { Disposition } from '../core/events';
import { HANDLER_WAIT, MAX_WAITING_BYTES, PACKET_OVERHEAD } from '../core/limits';
import type { Driver } from './Driver';
import type { Deduplicator } from './Deduplicator';
import { Timer } from './Timer';
import { type App, type Incoming, Readiness } from './ports';

/** A packet that is decrypted, in order and ready for the app. */
export interface ReadyPacket<P> {
  /** The real sender, even if an agent sent the packet on behalf of another participant. */
  readonly identity: string;
  readonly packet: P;
  /** Whether a fork numbered the packet, and so expects an Ack that says if the app got it. */
  readonly isNumbered: boolean;
}

/** A stream or an RPC request that is buffered until the app registers a handler for it. */
interface Waiter<P> {
  readonly key: string;
  readonly packets: ReadyPacket<P>[];
  readonly until: number;
  bytes: number;
}

/**
 * The last step of the receive path. It drops duplicates by `messageId`, buffers streams and
 * requests that have no handler yet (the "waiting room"), and tells the rules whether the app got
 * each packet. Acks are based on that alone.
 */
export class Dispatcher<P extends Incoming> {
  bytes = 0;

  /** In the order of their arrival. */
  private readonly waiters = new Set<Waiter<P>>();

  /** The buffered streams whose trailer has not arrived. */
  private readonly open = new Map<string, Waiter<P>>();

  /**
   * The waiter to evict: the largest of those that have grown since the last largest was removed.
   */
  private largest?: Waiter<P>;

  private readonly expiry: Timer;

  private isWakeDue = false;

  constructor(
    private readonly driver: Driver,
    private readonly deduplicator: Deduplicator,
    private readonly app: App<P>,
  ) {
    this.expiry = new Timer(driver.clock, () => this.expire());
  }

  take(ready: ReadyPacket<P>): void {
    if (this.isWakeDue) this.wake();
    const continues = !begins(ready.packet);
    const waiter = continues && this.open.size ? this.open.get(this.keyOf(ready)) : undefined;
    if (waiter) this.keep(waiter, ready);
    else if (!this.offer(ready, !continues)) this.keep(this.admit(ready), ready);
  }

  /**
   * Offers the buffered packets again, because the app has registered a handler. This is deferred:
   * the code that registers a handler does not expect it to run synchronously.
   */
  wakeSoon(): void {
    this.isWakeDue = this.waiters.size > 0;
    if (this.isWakeDue) this.driver.later(() => this.isWakeDue && this.wake());
  }

  /** Drops this sender's unfinished streams, which cannot complete after a gap or a departure. */
  interrupt(identity: string): void {
    this.deduplicator.interrupt(identity, this.driver.context.now);
    for (const waiter of this.open.values()) {
      if (waiter.packets[0].identity === identity) this.drop(waiter);
    }
  }

  /** Drops all that is buffered, so that nothing reaches the next session. */
  end(): void {
    this.expiry.clear();
    this.waiters.forEach((waiter) => this.drop(waiter));
  }

  /** Delivers or drops the packet. Returns false if it has no handler yet and `mayWait` is set. */
  private offer(ready: ReadyPacket<P>, mayWait: boolean): boolean {
    const { app, driver } = this;
    const { packet, isNumbered } = ready;
    const deadline = isNumbered && packet.role === Role.Whole ? packet.frame!.deadline : undefined;
    if (isNumbered && this.deduplicator.isRepeat(packet, driver.context.now)) {
      driver.context.counters.duplicatesDropped += 1;
      driver.handle({ type: 'settled', packet, disposition: Disposition.Delivered });
    } else if (deadline && deadline <= driver.clock.now()) {
      driver.handle({ type: 'settled', packet, disposition: Disposition.Dropped });
    } else {
      const readiness = app.readiness(packet, mayWait);
      if (readiness === Readiness.Later && mayWait) return false;
      // Record the outcome first, because the app's handler may call `disconnect()`.
      this.settle(ready, readiness === Readiness.Now || packet.isAbort);
      // Delivered even if no handler takes it, to keep upstream's logs and errors for that case.
      app.deliver(packet);
    }
    return true;
  }

  private settle({ identity, packet, isNumbered }: ReadyPacket<P>, isTaken: boolean): void {
    const { driver, deduplicator } = this;
    const { context, rules } = driver;
    packet.onSettled?.(isTaken);
    if (isNumbered || packet.isAbort) deduplicator.note(packet, isTaken, context.now);
    if (!isNumbered) return;
    const disposition = isTaken ? Disposition.Delivered : Disposition.Dropped;
    driver.handle({ type: 'settled', packet, disposition });
    if (isTaken || !packet.streamId || !begins(packet)) return;
    // No Ack can tell a sender that has gone of the dropped stream, so our app gets a gap event.
    if (!context.isEnded && rules.roster.find(identity)?.epoch !== packet.frame!.epoch)
      driver.later(() => this.app.tell({ type: 'gap', identity, isWholeStream: true }));
  }

  private admit(ready: ReadyPacket<P>): Waiter<P> {
    const until = this.driver.clock.now() + HANDLER_WAIT;
    const waiter = { key: this.keyOf(ready), packets: [], until, bytes: 0 };
    this.waiters.add(waiter);
    if (ready.packet.role === Role.Header) this.open.set(waiter.key, waiter);
    this.expiry.ensure(HANDLER_WAIT);
    return waiter;
  }

  /**
   * Buffers a packet. Over the limit the largest waiter is dropped, so a file cannot evict a short
   * text.
   */
  private keep(waiter: Waiter<P>, ready: ReadyPacket<P>): void {
    const { size, role } = ready.packet;
    waiter.packets.push(ready);
    waiter.bytes += size + PACKET_OVERHEAD;
    this.bytes += size + PACKET_OVERHEAD;
    if (role === Role.Trailer) this.open.delete(waiter.key);
    if (waiter.bytes >= (this.largest?.bytes ?? 0)) this.largest = waiter;
    if (this.bytes > MAX_WAITING_BYTES) {
      this.driver.context.host.log('drop', { from: ready.identity, for: 'want of room' });
      this.drop(this.largest!);
    }
    this.app.preview(ready.packet);
  }

  private wake(): void {
    this.isWakeDue = false;
    for (const waiter of this.waiters) {
      if (this.app.readiness(waiter.packets[0].packet, true) !== Readiness.Later)
        this.release(waiter);
    }
  }

  private expire(): void {
    const now = this.driver.clock.now();
    for (const waiter of this.waiters) {
      if (waiter.until > now) return this.expiry.ensure(waiter.until - now);
      this.release(waiter);
    }
  }

  private release(waiter: Waiter<P>): void {
    this.remove(waiter);
    for (const ready of waiter.packets) {
      if (!this.driver.context.isEnded) this.offer(ready, false);
    }
  }

  private drop(waiter: Waiter<P>): void {
    this.remove(waiter);
    waiter.packets.forEach((ready) => this.settle(ready, false));
  }

  private remove(waiter: Waiter<P>): void {
    this.waiters.delete(waiter);
    if (this.open.get(waiter.key) === waiter) this.open.delete(waiter.key);
    if (this.largest === waiter) this.largest = undefined;
    this.bytes -= waiter.bytes;
  }

  private keyOf({ identity, packet }: ReadyPacket<P>): string {
    return `${packet.streamId} ${identity}`;
  }
}

import { Role, begins } from '../core/Message';
import { Fate } from '../core/events';
import { HANDLER_WAIT, MAX_WAITING_BYTES, PACKET_OVERHEAD } from '../core/limits';
import type { Driver } from './Driver';
import type { Repeats } from './Repeats';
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
  readonly parcels: ReadyPacket<P>[];
  readonly until: number;
  bytes: number;
}

/**
 * The last step of the receive path. It drops duplicates by `messageId`, buffers streams and
 * requests that have no handler yet (the "waiting room"), and tells the rules whether the app got
 * each packet. Acks are based on that alone.
 */
export class Handover<P extends Incoming> {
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
    private readonly repeats: Repeats,
    private readonly app: App<P>,
  ) {
    this.expiry = new Timer(driver.clock, () => this.expire());
  }

  take(parcel: ReadyPacket<P>): void {
    if (this.isWakeDue) this.wake();
    const continues = !begins(parcel.packet);
    const waiter = continues && this.open.size ? this.open.get(this.keyOf(parcel)) : undefined;
    if (waiter) this.keep(waiter, parcel);
    else if (!this.offer(parcel, !continues)) this.keep(this.admit(parcel), parcel);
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
    this.repeats.interrupt(identity, this.driver.context.now);
    for (const waiter of this.open.values()) {
      if (waiter.parcels[0].identity === identity) this.drop(waiter);
    }
  }

  /** Drops all that is buffered, so that nothing reaches the next session. */
  end(): void {
    this.expiry.clear();
    this.waiters.forEach((waiter) => this.drop(waiter));
  }

  /** Delivers or drops the packet. Returns false if it has no handler yet and `mayWait` is set. */
  private offer(parcel: ReadyPacket<P>, mayWait: boolean): boolean {
    const { app, driver } = this;
    const { packet, isNumbered } = parcel;
    const deadline = isNumbered && packet.role === Role.Whole ? packet.frame!.deadline : undefined;
    if (isNumbered && this.repeats.isRepeat(packet, driver.context.now)) {
      driver.context.counters.duplicatesDropped += 1;
      driver.handle({ type: 'settled', packet, fate: Fate.Taken });
    } else if (deadline && deadline <= driver.clock.now()) {
      driver.handle({ type: 'settled', packet, fate: Fate.Dropped });
    } else {
      const readiness = app.readiness(packet, mayWait);
      if (readiness === Readiness.Later && mayWait) return false;
      // Record the outcome first, because the app's handler may call `disconnect()`.
      this.settle(parcel, readiness === Readiness.Now || packet.isAbort);
      // Delivered even if no handler takes it, to keep upstream's logs and errors for that case.
      app.deliver(packet);
    }
    return true;
  }

  private settle({ identity, packet, isNumbered }: ReadyPacket<P>, isTaken: boolean): void {
    const { driver, repeats } = this;
    const { context, rules } = driver;
    packet.onSettled?.(isTaken);
    if (isNumbered || packet.isAbort) repeats.note(packet, isTaken, context.now);
    if (!isNumbered) return;
    driver.handle({ type: 'settled', packet, fate: isTaken ? Fate.Taken : Fate.Dropped });
    if (isTaken || !packet.streamId || !begins(packet)) return;
    // No Ack can tell a sender that has gone of the dropped stream, so our app gets a gap event.
    if (!context.isEnded && rules.roster.find(identity)?.epoch !== packet.frame!.epoch)
      driver.later(() => this.app.tell({ type: 'gap', identity, isWholeStream: true }));
  }

  private admit(parcel: ReadyPacket<P>): Waiter<P> {
    const until = this.driver.clock.now() + HANDLER_WAIT;
    const waiter = { key: this.keyOf(parcel), parcels: [], until, bytes: 0 };
    this.waiters.add(waiter);
    if (parcel.packet.role === Role.Header) this.open.set(waiter.key, waiter);
    this.expiry.ensure(HANDLER_WAIT);
    return waiter;
  }

  /**
   * Buffers a packet. Over the limit the largest waiter is dropped, so a file cannot evict a short
   * text.
   */
  private keep(waiter: Waiter<P>, parcel: ReadyPacket<P>): void {
    const { size, role } = parcel.packet;
    waiter.parcels.push(parcel);
    waiter.bytes += size + PACKET_OVERHEAD;
    this.bytes += size + PACKET_OVERHEAD;
    if (role === Role.Trailer) this.open.delete(waiter.key);
    if (waiter.bytes >= (this.largest?.bytes ?? 0)) this.largest = waiter;
    if (this.bytes > MAX_WAITING_BYTES) {
      this.driver.context.host.log('drop', { from: parcel.identity, for: 'want of room' });
      this.drop(this.largest!);
    }
    this.app.preview(parcel.packet);
  }

  private wake(): void {
    this.isWakeDue = false;
    for (const waiter of this.waiters) {
      if (this.app.readiness(waiter.parcels[0].packet, true) !== Readiness.Later)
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
    for (const parcel of waiter.parcels) {
      if (!this.driver.context.isEnded) this.offer(parcel, false);
    }
  }

  private drop(waiter: Waiter<P>): void {
    this.remove(waiter);
    waiter.parcels.forEach((parcel) => this.settle(parcel, false));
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

import { Role, begins } from '../core/Message';
import { Fate } from '../core/events';
import { HANDLER_WAIT, MAX_WAITING_BYTES, PACKET_OVERHEAD } from '../core/limits';
import type { Driver } from './Driver';
import type { Repeats } from './Repeats';
import { Timer } from './Timer';
import { type App, type Incoming, Readiness } from './ports';

/** A packet whose turn has come. */
export interface Parcel<P> {
  /** Its writer, also if it is sent in another's name. */
  readonly identity: string;
  readonly packet: P;
  /** Whether its sender waits to hear what became of it. */
  readonly isNumbered: boolean;
}

/** A stream or a request in the waiting room. */
interface Waiter<P> {
  readonly key: string;
  readonly parcels: Parcel<P>[];
  readonly until: number;
  bytes: number;
}

/**
 * The last step to the app. It drops repeats, keeps what has no handler yet in the waiting room,
 * and tells the rules what became of each packet, which is all that an Ack rests on.
 */
export class Handover<P extends Incoming> {
  bytes = 0;

  /** In the order of their arrival. */
  private readonly waiters = new Set<Waiter<P>>();

  /** Those whose trailer has yet to come. */
  private readonly open = new Map<string, Waiter<P>>();

  /** The largest waiter since the last one went. */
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

  take(parcel: Parcel<P>): void {
    if (this.isWakeDue) this.wake();
    const continues = !begins(parcel.packet);
    const waiter = continues && this.open.size ? this.open.get(this.keyOf(parcel)) : undefined;
    if (waiter) this.keep(waiter, parcel);
    else if (!this.offer(parcel, !continues)) this.keep(this.admit(parcel), parcel);
  }

  /** The app has a new handler. It is not run at once, which the code that registers it does not expect. */
  wakeSoon(): void {
    this.isWakeDue = this.waiters.size > 0;
    if (this.isWakeDue) this.driver.later(() => this.isWakeDue && this.wake());
  }

  /** What this sender left unfinished stays so. */
  interrupt(identity: string): void {
    this.repeats.interrupt(identity, this.driver.context.now);
    for (const waiter of this.open.values()) {
      if (waiter.parcels[0].identity === identity) this.drop(waiter);
    }
  }

  /** Nothing carries into the next session. */
  end(): void {
    this.expiry.clear();
    this.waiters.forEach((waiter) => this.drop(waiter));
  }

  /** Returns false if it has to wait, and may. */
  private offer(parcel: Parcel<P>, mayWait: boolean): boolean {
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
      // Settled first, because the app may answer it by leaving.
      this.settle(parcel, readiness === Readiness.Now || packet.isAbort);
      // Upstream logs, or throws, for some of what it cannot take.
      app.deliver(packet);
    }
    return true;
  }

  private settle({ identity, packet, isNumbered }: Parcel<P>, isTaken: boolean): void {
    const { driver, repeats } = this;
    const { context, rules } = driver;
    packet.onSettled?.(isTaken);
    if (isNumbered || packet.isAbort) repeats.note(packet, isTaken, context.now);
    if (!isNumbered) return;
    driver.handle({ type: 'settled', packet, fate: isTaken ? Fate.Taken : Fate.Dropped });
    if (isTaken || !packet.streamId || !begins(packet)) return;
    // A sender that has gone cannot be told.
    if (!context.isEnded && rules.roster.find(identity)?.epoch !== packet.frame!.epoch)
      driver.later(() => this.app.tell({ type: 'gap', identity, isWholeStream: true }));
  }

  private admit(parcel: Parcel<P>): Waiter<P> {
    const until = this.driver.clock.now() + HANDLER_WAIT;
    const waiter = { key: this.keyOf(parcel), parcels: [], until, bytes: 0 };
    this.waiters.add(waiter);
    if (parcel.packet.role === Role.Header) this.open.set(waiter.key, waiter);
    this.expiry.ensure(HANDLER_WAIT);
    return waiter;
  }

  /** Past the bound the largest goes, so that a file cannot cost a greeting. */
  private keep(waiter: Waiter<P>, parcel: Parcel<P>): void {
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

  private keyOf({ identity, packet }: Parcel<P>): string {
    return `${packet.streamId} ${identity}`;
  }
}

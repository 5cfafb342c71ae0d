import { trim } from '../core/bounded';
import { MiB } from '../core/limits';
import { digestOf } from '../core/wire/messageId';

/** Bounds for the packets that are held. Past them, the oldest are due for delivery. */
const MAX_HELD = 10_000;
const MAX_HELD_BYTES = 16 * MiB;
/**
 * How many packets are remembered after delivery, and how many that the link named before their
 * plain copy came.
 */
const MAX_REMEMBERED = 10_000;
/** How long after the link named a packet its plain copy is still expected. */
const TRAILING_TIME = 30_000;

/** How long a packet is held before the peer is asked whether it will name it. */
export const PROBE_WAIT = 100;
/** How long a packet is held for a peer that has gone silent. */
export const NAME_WAIT = 2000;

const STREAM = 'stream ';

/** An app may use a stream's id again, so its timestamp is part of its key. */
export const streamKey = (id: string, timestamp: number): string => `${STREAM}${timestamp} ${id}`;

export const dataKey = (payload: Uint8Array, topic = ''): string =>
  `${digestOf(payload)} ${payload.length} ${topic}`;

export interface Copy<T> {
  readonly key: string;
  readonly arrivedAt: number;
  /** Unset once a data packet has been delivered. */
  item?: T;
  size: number;
  isDelivered: boolean;
}

/**
 * Deduplicates a linked peer's plain packets and streams. A broadcast arrives as an ordinary
 * ("plain") packet, and a link message then identifies ("names") it, which fixes its place in the
 * order. Until then it is held here. A packet that the link does not name is delivered as it came,
 * and remembered in case the link names it later.
 */
export class Copies<T> {
  /** This set and the next two are in order of arrival. */
  private readonly held = new Set<Copy<T>>();

  private readonly deliveredData = new Set<Copy<T>>();

  private readonly deliveredStreams = new Set<Copy<T>>();

  private readonly byKey = new Map<string, Copy<T>[]>();

  /**
   * For packets that the link named before their plain copy came: until when each copy is expected,
   * by key.
   */
  private readonly expected = new Map<string, number[]>();

  private bytes = 0;

  /** When the oldest held packet came. */
  get heldSince(): number {
    return this.held.values().next().value?.arrivedAt ?? Infinity;
  }

  /** The streams that the link has not named, whether delivered or still held. */
  streams(): Copy<T>[] {
    return [...this.deliveredStreams, ...this.held].filter(({ key }) => key.startsWith(STREAM));
  }

  /**
   * Holds a plain packet. Returns nothing if it is a duplicate of one that the link has already
   * brought.
   */
  hold(key: string, item: T, size: number, now: number): Copy<T> | undefined {
    const times = this.expected.get(key)?.filter((until) => until > now) ?? [];
    if (times.length > 1) this.expected.set(key, times.slice(1));
    else this.expected.delete(key);
    if (times.length) return undefined;
    const copy = { key, item, size, arrivedAt: now, isDelivered: false };
    const sameKey = this.byKey.get(key);
    if (sameKey) sameKey.push(copy);
    else this.byKey.set(key, [copy]);
    this.held.add(copy);
    this.bytes += size;
    return copy;
  }

  /** Counts more bytes of a held stream against the bound. */
  grow(copy: Copy<T>, size: number): void {
    if (!this.held.has(copy)) return;
    copy.size += size;
    this.bytes += size;
  }

  /** The link names a packet. Returns its plain copy, if that has come. */
  claim(key: string): Copy<T> | undefined {
    const copy = this.byKey.get(key)?.[0];
    if (copy) this.forget(copy);
    return copy;
  }

  /** The link has brought a packet whose plain copy is lost, or still on its way. */
  expect(key: string, now: number): void {
    const times = this.expected.get(key)?.filter((until) => until > now) ?? [];
    this.expected.set(key, [...times.slice(-MAX_REMEMBERED), now + TRAILING_TIME]);
    trim(this.expected, MAX_REMEMBERED);
  }

  /** Stops waiting for the link to name this packet, and returns it for delivery. */
  deliver(copy: Copy<T>): T {
    const item = copy.item!;
    const isStream = copy.key.startsWith(STREAM);
    const delivered = isStream ? this.deliveredStreams : this.deliveredData;
    if (this.held.delete(copy)) this.bytes -= copy.size;
    copy.isDelivered = true;
    if (!isStream) copy.item = undefined;
    if (delivered.add(copy).size > MAX_REMEMBERED) this.forget(delivered.values().next().value!);
    return item;
  }

  /**
   * Returns for delivery the packets that arrived by `arrivedBy`, and the oldest ones while the
   * bounds are exceeded.
   */
  release(arrivedBy: number): T[] {
    const items: T[] = [];
    for (const copy of this.held) {
      const isFull = this.held.size > MAX_HELD || this.bytes > MAX_HELD_BYTES;
      if (copy.arrivedAt > arrivedBy && !isFull) break;
      items.push(this.deliver(copy));
    }
    return items;
  }

  /**
   * The link has named all that it will. Returns the rest for delivery. Data packets are forgotten,
   * or a later one with the same bytes would be taken for a copy.
   */
  releaseAll(): T[] {
    const items = this.release(Infinity);
    this.deliveredData.forEach((copy) => this.forget(copy));
    return items;
  }

  private forget(copy: Copy<T>): void {
    const sameKey = this.byKey.get(copy.key)!;
    sameKey.splice(sameKey.indexOf(copy), 1);
    if (!sameKey.length) this.byKey.delete(copy.key);
    if (this.held.delete(copy)) this.bytes -= copy.size;
    this.deliveredData.delete(copy);
    this.deliveredStreams.delete(copy);
  }
}

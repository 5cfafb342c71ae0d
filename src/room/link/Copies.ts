import { trim } from '../core/bounded';
import { MiB } from '../core/limits';
import { digestOf } from '../core/wire/messageId';

/** Bounds for the packets that are held. Past them, the oldest are due for delivery. */
const MAX_HELD = 10_000;
const MAX_HELD_BYTES = 16 * MiB;
/** How many packets are remembered after their delivery, and how many names before their packet. */
const MAX_REMEMBERED = 10_000;
/** How long a plain packet may trail its name. */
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
 * The plain packets and streams from a linked peer. A broadcast comes plainly, and the link then
 * names it and so gives it its place in the order. Until then it is held here. One that the link
 * does not name is delivered as it came, and remembered in case its name still comes.
 */
export class Copies<T> {
  /** Each in the order of arrival. */
  private readonly held = new Set<Copy<T>>();

  private readonly deliveredData = new Set<Copy<T>>();

  private readonly deliveredStreams = new Set<Copy<T>>();

  private readonly byKey = new Map<string, Copy<T>[]>();

  /** By key: until when each plain packet is expected whose name came first. */
  private readonly expected = new Map<string, number[]>();

  private bytes = 0;

  /** When the oldest held packet came. */
  get heldSince(): number {
    return this.held.values().next().value?.arrivedAt ?? Infinity;
  }

  /** Those that the link has not named, delivered or not. */
  streams(): Copy<T>[] {
    return [...this.deliveredStreams, ...this.held].filter(({ key }) => key.startsWith(STREAM));
  }

  /** Returns nothing if the link has brought the packet already. */
  hold(key: string, item: T, size: number, now: number): Copy<T> | undefined {
    const times = this.expected.get(key)?.filter((until) => until > now) ?? [];
    if (times.length > 1) this.expected.set(key, times.slice(1));
    else this.expected.delete(key);
    if (times.length) return undefined;
    const copy = { key, item, size, arrivedAt: now, isDelivered: false };
    const twins = this.byKey.get(key);
    if (twins) twins.push(copy);
    else this.byKey.set(key, [copy]);
    this.held.add(copy);
    this.bytes += size;
    return copy;
  }

  /** More has come of a held stream. */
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

  /** Gives up waiting for the name of one packet. */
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

  /** Returns, for delivery, those that came up to this time and those that are past the bounds. */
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
    const twins = this.byKey.get(copy.key)!;
    twins.splice(twins.indexOf(copy), 1);
    if (!twins.length) this.byKey.delete(copy.key);
    if (this.held.delete(copy)) this.bytes -= copy.size;
    this.deliveredData.delete(copy);
    this.deliveredStreams.delete(copy);
  }
}

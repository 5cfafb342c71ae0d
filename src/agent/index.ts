// The export `./agent`: see docs/agents.md.
import type { Room } from '@livekit/rtc-node';
import { Companion } from './Companion';
import type { ReliableOptions } from './options';
import { checkSdk } from './sdk';

export type { DeliveryFailure, ReliableOptions } from './options';

const companions = new WeakMap<Room, Companion>();

/**
 * Makes reliable data, streams and RPC between this room and each page that runs
 * livekit-client-reliable arrive exactly once and in order, through reconnects of either side.
 * Call it before or after `connect()`, and before `session.start()`. A second call only sets options.
 */
export function reliable(room: Room, options: ReliableOptions = {}): void {
  checkSdk(room);
  const companion = companions.get(room) ?? new Companion(room);
  companions.set(room, companion);
  companion.onDeliveryFailed = options.onDeliveryFailed ?? companion.onDeliveryFailed;
}

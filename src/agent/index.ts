// The export `./agent`: see docs/agents.md.
import type { Room } from '@livekit/rtc-node';
import { Companion as RoomCompanion } from './Companion';
import { type ReliableOptions, checkOptions } from './options';
import { checkSdk } from './sdk';

export type { DeliveryFailure, PresenceChange, ReliableOptions } from './options';

export interface Companion {
  /**
   * Waits until linked pages have all that was sent before the call, for `timeout` milliseconds at
   * most (10,000). Resolves with the identities that may lack some.
   */
  flush(timeout?: number): Promise<string[]>;
}

const companions = new WeakMap<Room, RoomCompanion>();

/**
 * Makes reliable data, streams and RPC between this room and each page that runs
 * livekit-client-reliable arrive exactly once and in order, through reconnects of either side.
 * With `session`, the agent also holds its speech while its user is away.
 * Call it before or after `connect()`, and before `session.start()`. A second call only sets options.
 */
export function reliable(room: Room, options: ReliableOptions = {}): Companion {
  checkSdk(room);
  checkOptions(options);
  const companion = companions.get(room) ?? new RoomCompanion(room);
  companions.set(room, companion);
  companion.configure(options);
  return companion;
}

import type { Room } from '@livekit/protocol';

/** How long the server keeps `room` open after its last user has left, in milliseconds. */
export const departureTimeoutOf = (room?: Room): number => 1000 * (room?.departureTimeout ?? 0);

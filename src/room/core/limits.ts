// The limits that users are told of, in docs/api.md. Sizes are bytes, times are milliseconds.
// Any other constant stands beside the rule that it tunes.

export const KiB = 1024;
export const MiB = 1024 * KiB;

/** What a stored packet costs beyond its bytes, so that byte bounds also bound tiny packets. */
export const PACKET_OVERHEAD = 400;

/** Unwritten messages past either limit are refused at once. */
export const MAX_QUEUED_MESSAGES = 1_000_000;
export const MAX_QUEUED_BYTES = 256 * MiB;
export const MAX_RETAINED_BYTES = 32 * MiB;
/** The most confirmations that we await at once, one per message and addressee. */
export const MAX_PENDING_ACKS = 500_000;
export const MAX_FLUSHES = 10_000;

/** Bounds for received packets that wait for a repair, or for their sender to be announced. */
export const MAX_HELD_BYTES_PER_SENDER = 8 * MiB;
export const MAX_HELD_BYTES = 32 * MiB;
export const SENDER_WAIT = 5000;
/** The bound for packets that wait for the E2EE worker. */
export const MAX_ENCRYPTED_BYTES = 256 * MiB;
/** How long a stream waits for its handler, and how long after connecting an RPC for its method. */
export const HANDLER_WAIT = 5000;
export const MAX_WAITING_BYTES = 8 * MiB;

/** How long a fork may take to come back after a Leave, which a rejoin also sends. */
export const GRACE_AFTER_LEAVE = 5000;
/** How long a fork may take to come back after the server lost it, or to make progress. */
export const GRACE_AFTER_LOSS = 25_000;
/** How long we wait for other participants to return to a room that the server has recreated. */
export const ROSTER_WAIT = 5000;
export const REMEMBER_ABSENT = 300_000;
export const MAX_ABSENT_PEERS = 2000;

export const MAX_MESSAGE_ID_LENGTH = 256;
export const REMEMBER_IDS = 3_600_000;
export const MAX_IDS_PER_SENDER = 10_000;
export const MAX_IDS = 200_000;

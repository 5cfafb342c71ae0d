// Every bound and deadline of the delivery rules. Sizes are bytes, times are milliseconds.

const KiB = 1024;
const MiB = 1024 * KiB;

/** Unwritten messages past either limit are refused at once. */
export const MAX_QUEUED_MESSAGES = 1_000_000;
export const MAX_QUEUED_BYTES = 256 * MiB;

export const MAX_RETAINED_BYTES = 32 * MiB;
/** What a stored packet costs beyond its bytes, so that byte bounds also bound tiny packets. */
export const PACKET_OVERHEAD = 400;
/** Twice the server's SCTP receive window: bytes this far behind the wire have been read. */
export const MAX_BYTES_IN_FLIGHT = 2 * MiB;
/** Upstream's high-water mark for the reliable channel. */
export const MAX_BUFFERED_BYTES = MiB;
export const MIN_SHALLOW_BYTES = 128 * KiB;
/** How long the channel should take to drain a shallow buffer. */
export const SHALLOW_DRAIN_TIME = 100;
export const MAX_WIRE_SEQUENCE = 0xffffffff;

/** Past this many packets a second, the server's join cache is of little use and costs the most. */
export const FLOOD_RATE = 1000;

/** How long a burst may last. Only its leader renews the timers, and its messages share its age. */
export const BURST_TIME = 50;

export const REFUSAL_RETRY = 250;
export const REFUSALS_BEFORE_REJOIN = 8;

/** The shortest stretch of healthy transport that stands in for a receipt. */
export const PRESUME_AFTER = 3000;

/** How long the queue waits for the old roster in a room that the server made anew. */
export const ROSTER_WAIT = 5000;
/** How long a fork may take to come back after a Leave, which a rejoin also sends. */
export const GRACE_AFTER_LEAVE = 5000;
/** How long a fork may take to come back after the server lost it. */
export const GRACE_AFTER_LOSS = 25_000;
/** How long data may trail the news that its sender left. */
export const GRACE_FOR_LATE_DATA = 1000;
export const REMEMBER_ABSENT = 300_000;
export const MAX_ABSENT_PEERS = 2000;
export const MAX_SIDS = 8;

export const MAX_BROADCAST_ENVELOPE = 32;
export const MAX_TAGS = 4096;
export const HELLO_REPEAT = 2000;
export const MAX_HELLO_INTERVAL = 6000;
/** How long after our first Hello a silent peer may still turn out to be a fork. */
export const INTRODUCTION_TIME = 500;
/** Silence before the first tip. Each later wait is three times the one before. */
export const TIP_AFTER_IDLE = 1000;
export const MAX_TIP_INTERVAL = 27_000;

export const ASK_RETRY = 500;
export const MAX_ASK_RETRY = 4000;
export const MIN_REPAIR_WAIT = 3000;
export const MIN_REPEAT_REPAIR_INTERVAL = 200;
export const FIRST_REPAIR_BATCH = 64 * KiB;
export const MAX_REPAIR_BATCH = 512 * KiB;

/** Bounds for packets that wait at a receiver, for a repair or for their sender's name. */
export const MAX_HELD_BYTES_PER_SENDER = 8 * MiB;
export const MAX_HELD_BYTES = 32 * MiB;
export const SENDER_WAIT = 5000;

export const MAX_FLUSHES = 10_000;
/** How long a flush waits for a silent fork before listing it as unconfirmed. */
export const FLUSH_FORK_WAIT = 10_000;
export const BARRIER_RETRY = 1000;

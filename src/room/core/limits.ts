// The bounds and deadlines of the rules in core/. Sizes are bytes, times are milliseconds.
// A wait "at least" so long grows with the measured round trip: see peers/RoundTrips.ts.

const KiB = 1024;
const MiB = 1024 * KiB;

/** Unwritten messages past either limit are refused at once. */
export const MAX_QUEUED_MESSAGES = 1_000_000;
export const MAX_QUEUED_BYTES = 256 * MiB;
export const MAX_INTERJECTIONS = 10_000;

export const MAX_RETAINED_BYTES = 32 * MiB;
/** What a stored packet costs beyond its bytes, so that byte bounds also bound tiny packets. */
export const PACKET_OVERHEAD = 400;
/** Retained packets may go this late, so that steady traffic does not cost a timer per packet. */
export const EXPIRY_SLACK = 500;
/** Twice the server's SCTP receive window: bytes this far behind the wire have been read. */
export const MAX_BYTES_IN_FLIGHT = 2 * MiB;
/** Upstream's high-water mark for the reliable channel. */
export const MAX_BUFFERED_BYTES = MiB;
export const MIN_SHALLOW_BYTES = 128 * KiB;
/** How long the channel should take to drain a shallow buffer. */
export const SHALLOW_DRAIN_TIME = 100;
/** A transport that sends under this many bytes a millisecond has no backlog, or is stalled. */
export const QUIET_RATE = 16;
/** At least this share of a transport's bytes is new data. A congested link retransmits about half. */
export const USEFUL_SHARE = 0.25;
/** The transport is sampled about this often while something is unaccepted. */
export const SAMPLE_INTERVAL = 1000;
export const MAX_WIRE_SEQUENCE = 0xffffffff;

export const REFUSAL_RETRY = 250;
export const REFUSALS_BEFORE_REJOIN = 8;

/** The shortest stretch of healthy transport that stands in for a receipt. */
export const PRESUME_AFTER = 3000;
/** ICE notices a dead path within this time, which is all there is to go by without counters. */
export const ICE_NOTICE_TIME = 7000;
export const MAX_SCTP_BACKOFF = 60_000;
export const MAX_CHECKPOINTS = 64;
/** At least this long between two barriers for the same packets. */
export const BARRIER_RETRY = 1000;

export const PING_INTERVAL = 500;
/** How long a ping waits for more messages to cover. */
export const PING_DELAY = 50;
/** How long a silent peer is left alone. It doubles each time. */
export const PING_RETRY = 4000;
export const PING_TRIES = 3;
export const MAX_PINGS = 32;
export const MAX_PING_ADDRESSEES = 100;
/** How long after a reconnect a jump in a stock sender's sequence may still be due to it. */
export const GAP_WATCH_TIME = 30_000;

/** How long the queue waits for the old roster in a room that the server made anew. */
export const ROSTER_WAIT = 5000;
/** How long the queue waits after a rejoin for the server to tell agents of us. */
export const LISTING_WAIT = 3000;
/** The head start of that news, which an agent gets on another connection than our data. */
export const LISTING_LEAD = 100;
/** How long a fork may take to come back after a Leave, which a rejoin also sends. */
export const GRACE_AFTER_LEAVE = 5000;
/** How long a fork may take to come back after the server lost it, or to make progress. */
export const GRACE_AFTER_LOSS = 25_000;
/** No progress renews the wait for a confirmation past this. */
export const MAX_CONFIRMATION_WAIT = 300_000;
/** How long data may trail the news that its sender left. */
export const GRACE_FOR_LATE_DATA = 1000;
export const REMEMBER_ABSENT = 300_000;
export const MAX_ABSENT_PEERS = 2000;
export const MAX_SIDS = 8;
export const MAX_ROUND_TRIP = 4000;

export const MAX_BROADCAST_ENVELOPE = 32;
export const MAX_TAGS = 4096;
export const MAX_HOLES = 32;
export const HELLO_REPEAT = 2000;
export const HELLO_REPEATS = 2;
/** At least this long after we greet the room, a silent peer may still turn out to be a fork. */
export const INTRODUCTION_TIME = 500;
/** At least this much silence before the first tip. Each later wait is three times as long. */
export const TIP_AFTER_IDLE = 1000;
export const TIP_REPEATS = 4;
/** The least time between two rounds of probes that the app waits for, and between others. */
export const URGENT_PROBE_SPACING = 70;
export const PROBE_SPACING = 250;
/** From this many addressees on, a tip or a probe is one broadcast. */
export const BROADCAST_FROM = 3;

/** At least this long without progress before an Ask is repeated. It doubles, up to 16 times. */
export const ASK_RETRY = 250;
export const MAX_ASK_BACKOFF = 16;
/** At least this long without progress before a hole is a gap. */
export const MIN_REPAIR_WAIT = 3000;
/** How often a receiver shows that a long repair is advancing. */
export const PROGRESS_INTERVAL = 5000;
/** At least this long between two batches from the same place. */
export const MIN_REPEAT_REPAIR_INTERVAL = 200;
/** How long after a batch its receiver may still come back for more. */
export const REPAIR_LINGER = 4000;
export const FIRST_REPAIR_BATCH = 64 * KiB;
export const MAX_REPAIR_BATCH = MiB;
/** What a packet in a batch costs the link beyond its body. */
export const REPAIR_OVERHEAD = 64;

/** Bounds for packets that wait at a receiver, for a repair or for their sender's name. */
export const MAX_HELD_BYTES_PER_SENDER = 8 * MiB;
export const MAX_HELD_BYTES = 32 * MiB;
export const SENDER_WAIT = 5000;
/** The bound for packets that wait for the E2EE worker. */
export const MAX_ENCRYPTED_BYTES = 256 * MiB;
/** How long a stream waits for its handler, and how long after connecting an RPC for its method. */
export const HANDLER_WAIT = 5000;
export const MAX_UNCLAIMED_BYTES = 8 * MiB;

export const MAX_MESSAGE_ID_LENGTH = 256;
export const REMEMBER_IDS = 3_600_000;
export const MAX_IDS_PER_SENDER = 10_000;
export const MAX_IDS = 200_000;

export const MAX_FLUSHES = 10_000;
/** How long a flush waits for a fork that makes no progress before listing it as unconfirmed. */
export const FLUSH_FORK_WAIT = 10_000;
/** Written messages whose status is still open. Past it, the oldest stops waiting for its peers. */
export const MAX_TICKETS = 100_000;
/** Each review visits every open status, so reviews are spaced out by how many there are. */
export const TICKETS_REVIEWED_PER_MS = 50;

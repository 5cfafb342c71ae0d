import { GRACE_AFTER_LOSS } from '../limits';
import type { Frame } from '../wire/frame';

export const MAX_ROUND_TRIP = 4000;
/** The most that two machines' clocks are assumed to drift apart, as a fraction of elapsed time. */
const MAX_DRIFT = 0.0001;

/** What the server says of a participant. */
export interface PeerInfo {
  readonly identity: string;
  readonly sid: string;
  /** Whether its transport is up, so that the server forwards to it. */
  readonly active: boolean;
  /** Whether it lacks the permission to publish data. */
  readonly cannotPublish: boolean;
  readonly agent: boolean;
  /** Whether its tracks or capabilities suggest that it has E2EE. */
  readonly mayEncrypt?: boolean;
  /** When this SID joined, by our clock and never too early. Unset if the server does not say. */
  readonly joinedAt?: number;
}

export const enum Departure {
  /** It sent a Leave: it left, or is rejoining. */
  Left,
  /** The server lost it. */
  Lost,
  /** The server threw it out. */
  Removed,
}

/** A fork's report on our packets. The lists hold ranges, as in `Ranges`. */
export interface Ack {
  readonly epoch: number;
  /** Up to this number, each packet has either reached the fork's app or is listed in `holes`. */
  readonly deliveredUpTo: number;
  /** Up to this number, each packet for the fork has arrived or is listed in `holes`. */
  readonly receivedUpTo: number;
  readonly holes: readonly number[];
  readonly dropped: readonly number[];
  readonly waiting: readonly number[];
}

export const NO_ACK: Ack = {
  epoch: 0,
  deliveredUpTo: 0,
  receivedUpTo: 0,
  holes: [],
  dropped: [],
  waiting: [],
};

/** All that we know of one identity, across its SIDs. Numbers are those of our own packets. */
export class Peer {
  // Who it is: mostly written by `Roster`.

  /** Whether the server lists it. The next four are as in `PeerInfo`. */
  present = false;

  active = false;

  cannotPublish = false;

  agent = false;

  mayEncrypt = false;

  /** Whether it is absent after a Leave of its own. */
  hasLeft = false;

  /** Whether it has sent a Bye frame, which a fork does when it leaves for good. */
  hasSaidBye = false;

  /** Its own epoch if it is a fork that is here or may come back, otherwise 0. */
  epoch = 0;

  /** Whether its last packets came from a fork. Unlike `epoch`, this outlasts its departure. */
  wasFork = false;

  /** Set for an agent with a link. Such an agent has an epoch and counts as a fork. */
  link?: { misses(after: number, last: number): boolean } = undefined;

  /** When the server last announced a new SID for this peer, or that it had become active. */
  announcedAt = -Infinity;

  /**
   * If this peer is a fork, it will have sent its Hello by this time. Transit time is not included.
   */
  helloDueAt = 0;

  /** The SID that the server last announced for it. */
  announcedSid = '';

  /** The SID on its latest packet. Data and announcements race, so the two can differ. */
  heardSid = '';

  /** How long the peer may be unlisted, or silent under a new SID, before it counts as gone. */
  grace = GRACE_AFTER_LOSS;

  /**
   * The floor of each of its SIDs, oldest first: our last message to this identity from before that
   * SID joined.
   */
  readonly floors = new Map<string, number>();

  /**
   * Messages up to this number are never repaired for the peer. Unset until it has listed its
   * earlier SIDs.
   */
  floor: number | undefined = undefined;

  // What it has told us: mostly written by `Receiver`.

  /** The number of its latest Hello. */
  hello = 0;

  /** Whether it has sent us messages, so that it answers our Hello. */
  hasSent = false;

  /** Its latest Ack. */
  ack = NO_ACK;

  /**
   * If this agent is lost, messages up to this number are not reported: it answered a later ping,
   * or its link has already accounted for them.
   */
  accountedUpTo = 0;

  /** The highest number that the peer has reported having. Repairs start above it. */
  received = 0;

  /** When the peer last reported progress in an Ack or an Ask. */
  advancedAt = -Infinity;

  /** The last clock value that the peer sent, and our own time when it arrived. */
  clock?: { theirs: number; ours: number } = undefined;

  // What we have sent it.

  /** The last packet directed to it with a frame, and the last without. */
  directed = 0;

  directedUnframed = 0;

  /** The last directed packet that can no longer be repaired. */
  lastExpired?: Frame = undefined;

  /** Whether we have probed it since we last heard it. */
  isProbed = false;

  /** The last batch of repairs. */
  readonly batch = { size: 0, round: 0, end: 0, at: -Infinity };

  /** The numbers that the last flush gave its verdict on. */
  flushed = { after: 0, last: 0 };

  /** The round-trip time to the peer, once measured. */
  roundTrip?: number = undefined;

  /** The unanswered probe, Ask or ping that is being timed to measure `roundTrip`. */
  timedRequest?: { at: number; n: number } = undefined;

  constructor(
    readonly identity: string,
    /** The random key that masks this peer's tags in our frames. See `maskTag`. */
    readonly key: number,
    /** Messages up to here were not meant for the page that now holds this identity. */
    public since: number,
  ) {}

  get canConfirm(): boolean {
    return !!this.epoch && !this.cannotPublish;
  }

  /**
   * Whether the page that we have heard from may no longer publish. `cannotPublish` alone may
   * describe the identity's next page.
   */
  get hasLostPermission(): boolean {
    return this.cannotPublish && this.heardSid === this.announcedSid;
  }

  /** Whether the peer was here and has gone, so that a packet written now does not reach it. */
  get isAway(): boolean {
    const isKnown = !!(this.announcedSid || this.heardSid);
    return this.hasSaidBye || (isKnown && !this.present && !this.active);
  }

  /**
   * Starts timing a round trip. A retry keeps the first start time, since an overestimate is the
   * safer error.
   */
  startRoundTrip(at: number, n = 0): void {
    this.timedRequest ??= { at, n };
  }

  /**
   * Ends the timing of a round trip. An Ack below the probed number answers an earlier probe, and
   * is ignored.
   */
  endRoundTrip(at: number, n = Infinity): void {
    const { timedRequest, roundTrip = Infinity } = this;
    if (!timedRequest || n < timedRequest.n) return;
    this.timedRequest = undefined;
    const sample = at - timedRequest.at;
    if (sample > MAX_ROUND_TRIP) return;
    this.roundTrip = sample < roundTrip ? sample : roundTrip + (sample - roundTrip) / 4;
  }

  /**
   * Converts our time to the peer's clock. The result is a lower bound, since the peer's reading
   * took time to arrive.
   */
  clockAt(time: number): number | undefined {
    const { clock } = this;
    return clock && Math.max(1, Math.floor(clock.theirs + (time - clock.ours) * (1 - MAX_DRIFT)));
  }
}

/** The addressees of a packet. Empty means everyone. */
export type Audience = readonly Peer[];

export const isFor = (audience: Audience, peer: Peer): boolean =>
  !audience.length || audience.includes(peer);

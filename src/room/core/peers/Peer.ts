import { GRACE_AFTER_LOSS } from '../limits';
import type { Frame } from '../wire/frame';

export const MAX_ROUND_TRIP = 4000;
/** Two clocks run apart by less than this share of the time. */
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

/** What a fork has said of our packets. The lists hold ranges. */
export interface Ack {
  readonly epoch: number;
  /** It has given its last word on everything up to here. */
  readonly taken: number;
  /** All that was for it has arrived up to here, but for the holes. */
  readonly reach: number;
  readonly holes: readonly number[];
  readonly dropped: readonly number[];
  readonly waiting: readonly number[];
}

export const NO_ACK: Ack = { epoch: 0, taken: 0, reach: 0, holes: [], dropped: [], waiting: [] };

/** All that we know of one identity, across its SIDs. Numbers are those of our own packets. */
export class Peer {
  // Who it is: written by `Roster`.

  /** Whether the server lists it. */
  present = false;

  active = false;

  cannotPublish = false;

  agent = false;

  /** Whether it is absent after a Leave of its own. */
  hasLeft = false;

  hasSaidBye = false;

  /** Its own epoch if it is a fork that is here or may come back, otherwise 0. */
  epoch = 0;

  wasFork = false;

  /** Its `AgentLink`, with which an agent has an epoch and counts as a fork. */
  link?: { misses(after: number, last: number): boolean } = undefined;

  /** When the server last told us of a new SID or state of its. */
  announcedAt = -Infinity;

  /** A fork would have said Hello by this time, less the way here. */
  introducedBy = 0;

  announcedSid = '';

  /** The SID on its latest packet. Data and announcements race, so the two can differ. */
  heardSid = '';

  /** How long it may stay unsettled before it counts as gone. */
  grace = GRACE_AFTER_LOSS;

  /** By SID, oldest first: the last message for this identity from before that SID's time. */
  readonly floors = new Map<string, number>();

  /** Repair gives it nothing up to here. Unset until it has named its earlier SIDs. */
  floor: number | undefined = undefined;

  // What it has said: written by `Receiver`, and forgotten with its page.

  /** The number of its latest Hello. */
  hello = 0;

  /** Whether it has sent us messages, so that it answers our Hello. */
  hasSent = false;

  ack = NO_ACK;

  /** It was alive after we had written up to here: it has answered a ping, or had a link. */
  outlived = 0;

  /** It needs no repair up to here. */
  received = 0;

  /** When it last reported a higher number than before. */
  advancedAt = -Infinity;

  /** The last reading of its clock that it sent, and ours when that came. */
  clock?: { theirs: number; ours: number } = undefined;

  // What we have sent it.

  /** The last packet directed to it with a frame, and the last without. */
  directed = 0;

  directedBare = 0;

  /** The last directed packet that can no longer be repaired. */
  lastExpired?: Frame = undefined;

  /** Whether we have probed it since we last heard it. */
  isProbed = false;

  /** The last batch of repairs. */
  readonly batch = { size: 0, round: 0, end: 0, at: -Infinity };

  /** The numbers that the last flush gave its verdict on. */
  flushed = { after: 0, last: 0 };

  /** The way to it and back, once measured. */
  roundTrip?: number = undefined;

  /** The question by which that is being measured. */
  question?: { at: number; n: number } = undefined;

  constructor(
    readonly identity: string,
    /** Masks its tags. */
    readonly key: number,
    /** Messages up to here were not meant for the page that now holds this identity. */
    public since: number,
  ) {}

  get canConfirm(): boolean {
    return !!this.epoch && !this.cannotPublish;
  }

  /** Whether we knew it, and know that what is written now does not reach it. */
  get isAway(): boolean {
    const isKnown = !!(this.announcedSid || this.heardSid);
    return this.hasSaidBye || (isKnown && !this.present && !this.active);
  }

  /** A repeat keeps the first time: too long a round trip is safer than too short a one. */
  asked(at: number, n = 0): void {
    this.question ??= { at, n };
  }

  /** An Ack below the number that was probed answers an earlier probe. */
  answered(at: number, n = Infinity): void {
    const { question, roundTrip = Infinity } = this;
    if (!question || n < question.n) return;
    this.question = undefined;
    const sample = at - question.at;
    if (sample > MAX_ROUND_TRIP) return;
    this.roundTrip = sample < roundTrip ? sample : roundTrip + (sample - roundTrip) / 4;
  }

  /** The least that its clock can show at this time of ours, since its reading took time to come. */
  clockAt(time: number): number | undefined {
    const { clock } = this;
    return clock && Math.max(1, Math.floor(clock.theirs + (time - clock.ours) * (1 - MAX_DRIFT)));
  }
}

/** The addressees of a packet. Empty means everyone. */
export type Audience = readonly Peer[];

export const isFor = (audience: Audience, peer: Peer): boolean =>
  !audience.length || audience.includes(peer);

/** What the server says of a participant. */
export interface PeerInfo {
  readonly identity: string;
  readonly sid: string;
  /** Whether its transport is up, so that the server forwards to it. */
  readonly active: boolean;
  /** Whether it lacks the permission to publish data. */
  readonly mute: boolean;
  readonly agent: boolean;
}

export const enum Departure {
  /** It sent a Leave: it left, or is rejoining. */
  Left,
  /** The server lost it. */
  Lost,
  /** The server threw it out. */
  Removed,
}

/**
 * One identity, across its SIDs. Numbers are those of our own epoch. Only `Roster` writes these
 * fields; any other part keeps what it knows of peers in a `PerPeer` of its own.
 */
export interface Peer {
  readonly identity: string;
  /** Masks its tags. */
  readonly key: number;
  /** Whether the server lists it. */
  readonly present: boolean;
  /** Whether it is absent after a Leave of its own. */
  readonly hasLeft: boolean;
  readonly active: boolean;
  readonly mute: boolean;
  readonly agent: boolean;
  /** Its own epoch if it is a fork that is here or may come back, otherwise 0. */
  readonly epoch: number;
  /** A fork would have said Hello by this time, less the way here. */
  readonly introducedBy: number;
  /** Repair gives it nothing up to here. Unset until it has named its earlier SIDs. */
  readonly floor: number | undefined;
  /** Messages up to here were not meant for the page that now holds this identity. */
  readonly since: number;
}

/** The addressees of a packet. Empty means everyone. */
export type Audience = readonly Peer[];

export const isFor = (audience: Audience, peer: Peer): boolean =>
  !audience.length || audience.includes(peer);

export const canConfirm = ({ epoch, mute }: Peer): boolean => !!epoch && !mute;

/** A record for each peer, made when first needed and gone when the roster forgets the peer. */
export class PerPeer<T> {
  private readonly records = new WeakMap<Peer, T>();

  constructor(private readonly create: () => T) {}

  of(peer: Peer): T {
    let record = this.records.get(peer);
    if (!record) this.records.set(peer, (record = this.create()));
    return record;
  }
}

import type { Frame } from './frame';
import { FIRST_REPAIR_BATCH, GRACE_AFTER_LOSS } from './limits';

/** What we know of one identity, across its sessions. Numbers are those of our own stream. */
export class Peer {
  /** Whether the server lists it. */
  present = false;

  active = false;

  mute = false;

  announcedSid = '';

  /** The SID on its latest packet. Data and announcements race, so the two can differ. */
  heardSid = '';

  /** Its own stream if it is a fork that is here or may come back, otherwise 0. */
  stream = 0;

  /** The number of its latest Hello. */
  hello = 0;

  /** Whether it has sent us messages, so that it answers our Hello. */
  hasSent = false;

  /** Whether we have probed it since we last heard it. */
  isProbed = false;

  /** How long it may stay unsettled before it counts as gone. */
  grace = GRACE_AFTER_LOSS;

  /** By SID, oldest first: the last message for this identity before we saw that session. */
  readonly floors = new Map<string, number>();

  /** Repair gives it nothing up to here. Unset until it has named its earlier sessions. */
  floor?: number;

  /** Messages up to here were not meant for the page that now holds this identity. */
  since = 0;

  lastDirected = 0;

  /** The last message directed to it that can no longer be repaired. */
  lastExpired?: Frame;

  /** It has dealt with everything up to here. */
  acked = 0;

  /** It may lack anything up to here, whatever it acked. */
  lost = 0;

  /** A flush has given its verdict on everything up to here. */
  flushed = 0;

  batchSize = FIRST_REPAIR_BATCH;

  batchEnd = 0;

  batchAt = -Infinity;

  constructor(
    readonly identity: string,
    readonly key: number,
  ) {}
}

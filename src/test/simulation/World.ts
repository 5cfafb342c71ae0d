import type { SessionConfig } from '../../room/session/Session';
import { Agent } from './Agent';
import { Backend } from './Backend';
import { Clock, seededRandom } from './Clock';
import type { Connection, Traits } from './Connection';
import type { Kind, Member, Sent } from './Member';
import { Page } from './Page';
import { Server } from './Server';
import type { Packet } from './packet';

export interface Settings extends Omit<SessionConfig, 'repair'> {
  isEncrypted?: boolean;
  isOldServer?: boolean;
  /** Round trips to the server are drawn between these, evenly on a log scale. */
  roundTrips: [number, number];
}

const DEFAULTS: Settings = {
  maxAge: 60_000,
  isMaxAgeStrict: false,
  maxQueuedBytes: 16 << 20,
  drainTimeout: 2000,
  roundTrips: [10, 40],
};

/** A room on a virtual clock. */
export class World {
  readonly clock = new Clock();

  readonly random: () => number;

  readonly server: Server;

  readonly settings: Settings;

  readonly backend: Backend;

  readonly connectionOf = new Map<string, Connection>();

  readonly memberOf = new Map<Connection, Member>();

  /** Everything that was published, by serial number. */
  readonly messages: Sent[] = [];

  /** Those for whom the server has dropped packets while their link was up. */
  readonly shed = new Set<Member>();

  /** With TRACE=1, prints what the rules log. */
  readonly trace = process.env.TRACE
    ? (event: string, facts?: object) =>
        console.log(Math.round(this.clock.now()), event, JSON.stringify(facts))
    : undefined;

  /** With TRACE=2, also prints each packet that is written. */
  readonly traceWire =
    process.env.TRACE === '2'
      ? (event: string, { id, destinations: to, sequence, frame, ping, isAbort }: Packet) =>
          this.trace!(event, { id, to, sequence, frame, ping, isAbort: isAbort || undefined })
      : undefined;

  constructor(seed = 1, settings: Partial<Settings> = {}) {
    this.settings = { ...DEFAULTS, ...settings };
    this.random = seededRandom(seed);
    this.server = new Server(this.clock, this.random, settings.isOldServer);
    this.backend = new Backend(this);
  }

  get members() {
    return [...this.memberOf.values()];
  }

  join(identity: string, kind: Kind = 'fork', traits: Traits = {}) {
    const [least, most] = this.settings.roundTrips;
    const latency = Math.round((least * (most / least) ** this.random()) / 2);
    const member =
      kind === 'agent'
        ? new Agent(this, identity)
        : new Page(this, identity, kind, latency, traits);
    this.memberOf.set(member.connection, member);
    member.connection.connect(100);
    return member as Page;
  }

  /** Joins these, and waits until all have been announced. */
  async gather(kinds: Record<string, Kind>, traits?: Traits) {
    const members = Object.entries(kinds).map(([identity, kind]) =>
      this.join(identity, kind, traits),
    );
    await this.run(4000 + 2 * this.settings.roundTrips[1]);
    return members;
  }

  /** Without a duration, runs until the room is quiet. */
  run(duration?: number) {
    return this.clock.run(duration, duration === undefined ? undefined : Infinity);
  }

  /** Has the server drop this share of what is meant for `member`. */
  drop(member: Member, duration: number, share = 1) {
    const { seat } = member.connection;
    this.shed.add(member);
    member.troubles.last(duration);
    if (seat) seat.drop = { until: this.clock.now() + duration, share };
  }
}

/** What `member` got from `identity`: serial numbers, and 'gap' or 'gap of N'. */
export function log(member: Member, identity: string) {
  return (member.heard.get(identity) ?? []).map((heard) =>
    'id' in heard ? heard.id : heard.gap ? `gap of ${heard.gap}` : 'gap',
  );
}

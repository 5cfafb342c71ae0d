import { Clock, seededRandom } from './Clock';
import { Page, type PageKind, type Sent } from './Page';
import { Server } from './Server';

/** A room on a virtual clock. */
export class World {
  readonly clock = new Clock();

  readonly random: () => number;

  readonly server: Server;

  readonly pages: Page[] = [];

  readonly pageOf = new Map<string, Page>();

  /** Everything that was published, by serial number. */
  readonly messages: Sent[] = [];

  constructor(
    seed = 1,
    readonly config = { maxAge: 60_000, maxQueuedBytes: 16 << 20 },
  ) {
    this.random = seededRandom(seed);
    this.server = new Server(this.clock, this.random);
  }

  join(identity: string, kind: PageKind = 'fork', joinTime = 100) {
    const page = new Page(this, identity, kind, 2 + 40 * this.random(), this.config, joinTime);
    this.pages.push(page);
    return page;
  }

  /** Joins these, and waits until all have been announced. */
  gather(kinds: Record<string, PageKind>) {
    const pages = Object.entries(kinds).map(([identity, kind]) => this.join(identity, kind));
    this.clock.run(4000, Infinity);
    return pages;
  }

  /** Has the server drop this share of what is meant for `page`. */
  drop(page: Page, duration: number, share = 1) {
    if (page.session) page.session.drop = { until: this.clock.now + duration, share };
  }
}

/** What `page` got from `identity`: serial numbers, and 'gap' or 'gap of N'. */
export function log(page: Page, identity: string) {
  return (page.heard.get(identity) ?? []).map((heard) =>
    'id' in heard ? heard.id : heard.gap ? `gap of ${heard.gap}` : 'gap',
  );
}

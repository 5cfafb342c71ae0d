import type { End, LinkAction, Tickets, Visit } from '../api';
import type { Trial } from './Trial';
import { control } from './controls';

/** Long enough for the server to drop the session, and too short for the client to give up. */
export const OFFLINE_MS = 25_000;

export type FaultName = 'signalling' | 'offline' | 'rejoin' | 'channel' | 'restart' | 'newcomer';

/** Does the same harm to every build at once. */
export class Faults {
  outage?: { end: End; until: number; timer: number };

  constructor(
    private readonly visit: Visit,
    private readonly trials: Trial[],
  ) {}

  async cause(fault: FaultName, end: End): Promise<unknown> {
    switch (fault) {
      case 'signalling':
        return this.link(end, 'drop-signalling');
      case 'offline': {
        const timer = window.setTimeout(() => this.endOutage(), OFFLINE_MS);
        this.outage = { end, until: performance.now() + OFFLINE_MS, timer };
        return this.link(end, 'cut');
      }
      case 'rejoin':
        return Promise.all(this.trials.map(({ ends }) => ends?.[end].rejoin()));
      case 'channel':
        return this.trials.forEach(({ ends }) => ends?.[end].closeChannel());
      case 'restart':
        return control('restart');
      case 'newcomer': {
        const tickets: Tickets = await (await control('newcomer', { visit: this.visit.id })).json();
        return Promise.all(this.trials.map((trial) => trial.welcome(tickets[trial.build])));
      }
    }
  }

  async endOutage() {
    if (!this.outage) return;
    const { end, timer } = this.outage;
    this.outage = undefined;
    window.clearTimeout(timer);
    await this.link(end, 'restore');
  }

  private link(end: End, action: LinkAction) {
    return control('link', { visit: this.visit.id, end, action });
  }
}

import type { End, LinkAction, Target, Tickets, Visit } from '../api';
import type { Trial } from './Trial';
import { control } from './controls';

/** Long enough for the server to drop the session, and too short for the client to give up. */
export const OFFLINE_MS = 25_000;

export type FaultName =
  'switch' | 'signalling' | 'offline' | 'rejoin' | 'channel' | 'restart' | 'newcomer';

/** Does the same harm to every build at once. What hits an end hits the agent's caller too. */
export class Faults {
  outage?: { end: End; until: number; timer: number };

  constructor(
    private readonly visit: Visit,
    private readonly trials: Trial[],
  ) {}

  async cause(fault: FaultName, end: End): Promise<unknown> {
    switch (fault) {
      case 'switch':
        return this.link(end, 'switchPath');
      case 'signalling':
        return this.link(end, 'drop-signalling');
      case 'offline': {
        const timer = window.setTimeout(() => this.endOutage(), OFFLINE_MS);
        this.outage = { end, until: performance.now() + OFFLINE_MS, timer };
        return this.link(end, 'cut');
      }
      case 'rejoin':
        return Promise.all(this.victims(end).map((client) => client?.rejoin()));
      case 'channel':
        return this.victims(end).forEach((client) => client?.closeChannel());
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

  private victims(end: End) {
    return this.trials.flatMap(({ ends, call }) => [ends?.[end], call.caller]);
  }

  private link(end: End, action: LinkAction) {
    const disturb = (target: Target) => control('link', { visit: this.visit.id, target, action });
    return Promise.all([disturb(end), disturb('caller')]);
  }
}

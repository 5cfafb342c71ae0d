import type { Build, Report, Visit } from '../api';
import type { Caller } from './frame';
import type { Tick } from './frame/Client';
import { openFrame } from './openFrame';

export type CallLine =
  | { text: string; fate: 'coming' | 'heard' | 'missing' }
  | { text: string; tick: Tick; isAnswered: boolean };

/** One build's call with a scripted agent, which the demo's server runs. */
export class Call {
  caller?: Caller;
  /** Whether the agent counts the user as away. */
  isAway = false;
  /** The latest time for which the agent's speech was held. */
  wait?: { from: number; to?: number };
  /** In order. The agent numbers its lines, and we number the typed ones, which have a tick. */
  private readonly lines: Array<{ n: number; text: string; tick?: Tick }> = [];

  constructor(private readonly build: Build) {}

  async start(visit: Visit) {
    const caller = new (await openFrame(this.build)).Caller(visit.caller[this.build]);
    await caller.connect();
    this.caller = caller;
  }

  get hasBegun() {
    return !!this.caller && (this.caller.hasVoice || this.lines.some(({ tick }) => !tick));
  }

  note(report: Report) {
    if (report.kind === 'line') this.lines.push({ n: report.n, text: report.text });
    else if (report.kind === 'presence') this.isAway = report.isAway;
    else if (report.isPaused) this.wait = { from: performance.now() };
    else if (this.wait) this.wait.to = performance.now();
  }

  type(text: string) {
    const line = { n: this.lines.length, text, tick: 'queued' as Tick };
    this.lines.push(line);
    this.caller?.chat('agent', line.n, text, (tick) => (line.tick = tick));
  }

  /** A line of the agent's is missing once a later one has come. */
  get transcript(): CallLine[] {
    const { heard = new Set<number>(), answered } = this.caller ?? {};
    const newest = Math.max(-1, ...heard);
    return this.lines.map(({ n, text, tick }) =>
      tick
        ? { text, tick, isAnswered: !!answered?.has(n) }
        : { text, fate: heard.has(n) ? 'heard' : n < newest ? 'missing' : 'coming' },
    );
  }
}

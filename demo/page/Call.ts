import type { Build, Visit } from '../api';
import type { Caller } from './frame';
import type { Tick } from './frame/Client';
import { openFrame } from './openFrame';

export const SCRIPT = [
  'Let us make pancakes.',
  'Weigh 200 g of flour.',
  'Add a pinch of salt.',
  'Crack in two eggs.',
  'Whisk in the milk.',
  'Let the batter rest.',
  'Melt butter in a pan.',
  'Pour in one ladle.',
  'Flip it when it bubbles.',
  'Serve it warm.',
];

export type CallLine =
  | { text: string; fate: 'coming' | 'heard' | 'missing' }
  | { text: string; tick: Tick; isAnswered: boolean };

/** One build's call with a scripted agent, which the demo's server runs. */
export class Call {
  caller?: Caller;
  /** In order. A line's number is its place here, and only typed ones have a tick. */
  private readonly lines: Array<{ text: string; tick?: Tick }> = [];

  constructor(private readonly build: Build) {}

  async start(visit: Visit) {
    const caller = new (await openFrame(this.build)).Caller(visit.caller[this.build]);
    await caller.connect();
    this.caller = caller;
  }

  get hasBegun() {
    return !!this.caller && (this.caller.knows('agent') || this.lines.some(({ tick }) => !tick));
  }

  /** Returns the number of the line that the agent is about to say. */
  expect(text: string) {
    return this.lines.push({ text }) - 1;
  }

  type(text: string) {
    const line = { text, tick: 'queued' as Tick };
    const n = this.lines.push(line) - 1;
    this.caller?.chat('agent', n, text, (tick) => (line.tick = tick));
  }

  /** A line of the agent's is missing once a later one has come. */
  get transcript(): CallLine[] {
    const { heard = new Set<number>(), answered } = this.caller ?? {};
    const newest = Math.max(-1, ...heard);
    return this.lines.map(({ text, tick }, n) =>
      tick
        ? { text, tick, isAnswered: !!answered?.has(n) }
        : { text, fate: heard.has(n) ? 'heard' : n < newest ? 'missing' : 'coming' },
    );
  }
}

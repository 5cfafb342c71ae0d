import type { Build, Visit } from '../api';
import type { Agent, Caller } from './frame';
import { openFrame } from './openFrame';
import { sleep } from './sleep';

const SCRIPT = [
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

export interface SpokenLine {
  text: string;
  fate: 'coming' | 'heard' | 'fetched' | 'missing';
}

/** One build's call with a scripted agent. The agent always runs upstream, as a stock SDK would. */
export class Call {
  caller?: Caller;
  private agent?: Agent;
  private spoken = 0;

  constructor(private readonly build: Build) {}

  async start(visit: Visit) {
    const [own, stock] = await Promise.all([openFrame(this.build), openFrame('stock')]);
    const caller = new own.Caller(visit.caller[this.build]);
    const agent = new stock.Agent(visit.agent[this.build]);
    await agent.connect();
    await caller.connect();
    while (!agent.knows('caller') || !caller.knows('agent')) await sleep(50);
    this.caller = caller;
    this.agent = agent;
  }

  get canSpeak() {
    return this.agent?.state === 'connected';
  }

  speak() {
    this.agent?.say(SCRIPT[this.spoken++ % SCRIPT.length]);
  }

  /** All that the agent said. A line is missing once a later one has come. */
  get transcript(): SpokenLine[] {
    const lines = this.caller?.lines;
    const newest = Math.max(-1, ...(lines?.keys() ?? []));
    return Array.from({ length: this.spoken }, (_, n) => ({
      text: SCRIPT[n % SCRIPT.length],
      fate: lines?.get(n) ?? (n < newest ? 'missing' : 'coming'),
    }));
  }
}

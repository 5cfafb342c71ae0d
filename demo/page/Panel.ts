import { TARGETS } from '../api';
import { OUTCOMES, tally } from './Ledger';
import { Timeline } from './Timeline';
import type { Trial } from './Trial';
import { find, setText } from './dom';

const STATE_NAMES: Record<string, string> = {
  signalReconnecting: 'resuming',
  reconnecting: 'rejoining',
};

/** Shows one trial: its connection states, its counters and its timeline. */
export class Panel {
  private readonly element: HTMLElement;
  private readonly timeline: Timeline;

  constructor(private readonly trial: Trial) {
    this.element = find(`#${trial.build}`);
    this.element.append(find<HTMLTemplateElement>('#panel').content.cloneNode(true));
    this.timeline = new Timeline(find('canvas', this.element));
  }

  draw(faultTimes: number[], now: number) {
    this.timeline.draw(this.trial, faultTimes, now);
  }

  updateText() {
    const { ledger, ends, call } = this.trial;
    const { messages, duplicated, reordered } = ledger;
    const counts = { ...tally(messages), sent: messages.length, duplicated, reordered };
    for (const name of [...OUTCOMES, 'sent', 'duplicated', 'reordered'] as const) {
      const counter = find(`[data-count=${name}]`, this.element);
      setText(counter, counts[name]);
      counter.classList.toggle('zero', counts[name] === 0);
    }
    const clients = { ...ends, caller: call.caller };
    for (const target of TARGETS) {
      const state = clients[target]?.state ?? 'connecting';
      const label = find(`[data-end=${target}]`, this.element);
      setText(label, STATE_NAMES[state] ?? state);
      label.classList.toggle('troubled', state !== 'connected');
    }
  }
}

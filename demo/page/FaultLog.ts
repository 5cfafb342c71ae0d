import type { FaultName } from './Faults';
import { LATE_MS, LOST_MS, type Message, tally } from './Ledger';
import type { Trial } from './Trial';
import { type Fault, blame } from './blame';
import { find, setText } from './dom';

function summarize(sent: Message[]) {
  // Every message waits for an instant, which would make the verdict flicker.
  const isWaiting = ({ outcome }: Message) => outcome === 'waiting';
  const stalled = performance.now() - (sent.find(isWaiting)?.sentAt ?? Infinity) > LATE_MS;
  const messages = stalled ? sent : sent.filter((message) => !isWaiting(message));
  const { lost, unnamed, reported, waiting } = tally(messages);
  const troubles = Object.entries({
    'silently lost': lost,
    'with no sender': unnamed,
    reported,
    waiting,
  })
    .filter(([, count]) => count > 0)
    .map(([name, count]) => `${count} ${name}`);
  const slowest = messages.reduce((longest, { delay = 0 }) => Math.max(longest, delay), 0);
  const took = slowest < 1000 ? `${Math.round(slowest)} ms` : `${(slowest / 1000).toFixed(1)} s`;
  return {
    verdict: troubles.join(', ') || (messages.length > 0 ? `All ${messages.length} arrived` : ''),
    detail: slowest > 0 && lost + waiting === 0 ? `slowest ${took}` : '',
    harmed: lost + unnamed > 0,
  };
}

/** A table with a row per fault: the fate of the messages that are charged to it. */
export class FaultLog {
  private readonly faults: Fault[] = [];
  private readonly rows: HTMLTableRowElement[] = [];

  constructor(private readonly trials: Trial[]) {}

  get times() {
    return this.faults.map(({ at }) => at);
  }

  add(name: FaultName, title: string) {
    const template = find<HTMLTemplateElement>('#fault').content;
    const row = find('tr', template).cloneNode(true) as HTMLTableRowElement;
    setText(find('.number', row), this.faults.push({ name, at: performance.now() }));
    setText(find('.title', row), title);
    this.rows.push(row);
    find('#log tbody').prepend(row);
  }

  updateText() {
    for (const { build, ledger } of this.trials) {
      blame(ledger.messages, this.faults).forEach((messages, index) => {
        const { verdict, detail, harmed } = summarize(messages);
        const isOver = (ledger.messages.at(-1)?.sentAt ?? 0) > this.faults[index].at + LOST_MS;
        const cell = find(`[data-build=${build}]`, this.rows[index]);
        setText(find('b', cell), verdict || (isOver ? 'No harm of its own' : '…'));
        setText(find('small', cell), detail);
        cell.classList.toggle('harmed', harmed);
      });
    }
  }
}

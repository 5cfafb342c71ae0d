import { LATE_MS, type Message, tally } from './Ledger';
import type { Trial } from './Trial';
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
    verdict: troubles.join(', ') || (messages.length > 0 ? `All ${messages.length} arrived` : '…'),
    detail: slowest > 0 && lost + waiting === 0 ? `slowest ${took}` : '',
    harmed: lost + unnamed > 0,
  };
}

/** A table with a row per fault: the fate of the messages sent between it and the next one. */
export class FaultLog {
  readonly times: number[] = [];
  private readonly rows: HTMLTableRowElement[] = [];

  constructor(private readonly trials: Trial[]) {}

  add(title: string) {
    const template = find<HTMLTemplateElement>('#fault').content;
    const row = find('tr', template).cloneNode(true) as HTMLTableRowElement;
    setText(find('.number', row), this.times.push(performance.now()));
    setText(find('.title', row), title);
    this.rows.push(row);
    find('#log tbody').prepend(row);
  }

  updateText() {
    this.rows.forEach((row, index) => {
      const [from, to = Infinity] = this.times.slice(index);
      for (const { build, ledger } of this.trials) {
        const sent = ledger.messages.filter(({ sentAt }) => sentAt >= from && sentAt < to);
        const { verdict, detail, harmed } = summarize(sent);
        const cell = find(`[data-build=${build}]`, row);
        setText(find('b', cell), verdict);
        setText(find('small', cell), detail);
        cell.classList.toggle('harmed', harmed);
      }
    });
  }
}

import type { Clock } from './Clock';

interface Span {
  from: number;
  until: number;
}

/** When the model disturbed somebody. A needless report or gap must have its cause in here. */
export class Troubles {
  readonly spans: Span[] = [];

  private readonly open = new Map<string, Span>();

  constructor(private readonly clock: Clock) {}

  add(from: number, until: number) {
    const last = this.spans.at(-1);
    if (!last || from < last.from || from > last.until || last.until === Infinity)
      this.spans.push({ from, until });
    else last.until = Math.max(last.until, until);
  }

  last(duration: number) {
    this.add(this.clock.now(), this.clock.now() + duration);
  }

  /** Begins or ends one whose length is not known beforehand. */
  set(name: string, isOn: boolean) {
    const span = this.open.get(name);
    if (isOn && !span) {
      this.spans.push({ from: this.clock.now(), until: Infinity });
      this.open.set(name, this.spans.at(-1)!);
    } else if (!isOn && span) {
      span.until = this.clock.now();
      this.open.delete(name);
    }
  }
}

type Troubled = { troubles: Troubles };

export const isCalm = (all: Troubled[], from: number, until: number) =>
  all.every(({ troubles }) => troubles.spans.every((s) => s.until < from || s.from > until));

/** The longest stretch between these times in which none of them was disturbed. */
export function longestCalm(all: Troubled[], from: number, until: number) {
  let longest = 0;
  for (const span of all
    .flatMap(({ troubles }) => troubles.spans)
    .sort((a, b) => a.from - b.from)) {
    longest = Math.max(longest, Math.min(span.from, until) - from);
    from = Math.max(from, span.until);
  }
  return Math.max(longest, until - from);
}

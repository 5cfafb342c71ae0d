import { ALL, type Contender } from './Measure';
import { median } from './statistics';

export interface Row {
  title: string;
  samples: Partial<Record<Contender, number[]>>;
}

const HEADINGS = ['Measure', 'This fork', 'Upstream', 'Bare channel', 'Fork ÷ upstream'];

export const figure = (value: number) =>
  value.toLocaleString('en', { maximumSignificantDigits: 3 });

function cell(samples: number[] = []) {
  if (samples.length < 2) return samples.map(figure).join('') || '–';
  const range = `${figure(Math.min(...samples))}–${figure(Math.max(...samples))}`;
  return `${figure(median(samples))} (${range})`;
}

function ratio({ fork, stock }: Row['samples']) {
  return fork && stock && median(stock) > 0 ? (median(fork) / median(stock)).toFixed(2) : '–';
}

/** Markdown, padded so that it also reads well in a terminal. */
export function table(rows: Row[]) {
  const body = rows.map(({ title, samples }) => [
    title,
    ...ALL.map((contender) => cell(samples[contender])),
    ratio(samples),
  ]);
  const widths = HEADINGS.map((_, i) =>
    Math.max(...[HEADINGS, ...body].map((row) => row[i].length)),
  );
  return [HEADINGS, widths.map((width) => '-'.repeat(width)), ...body]
    .map((cells) => `| ${cells.map((text, i) => text.padEnd(widths[i])).join(' | ')} |`)
    .join('\n');
}

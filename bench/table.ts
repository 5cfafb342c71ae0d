import { ALL, type Contender, type Sample } from './Measure';
import { median } from './statistics';

export interface Row {
  title: string;
  samples: Partial<Record<Contender, Sample[]>>;
}

const HEADINGS = ['Measure', 'This fork', 'Upstream', 'Bare channel', 'Fork ÷ upstream'];

/** Finite, since a median is interpolated. */
const NEVER = Number.MAX_SAFE_INTEGER;

const figure = (value: number) => value.toLocaleString('en', { maximumSignificantDigits: 3 });

function spread(samples: number[]) {
  if (samples.length < 2) return samples.map(figure).join('');
  const range = `${figure(Math.min(...samples))}–${figure(Math.max(...samples))}`;
  return `${figure(median(samples))} (${range})`;
}

const isFigure = (sample: Sample) => typeof sample === 'number';

export function cell(samples: Sample[] = []) {
  const figures = spread(samples.filter(isFigure));
  const losses = samples.flatMap((sample) => (isFigure(sample) ? [] : [sample.lost]));
  if (losses.length === 0) return figures || '–';
  const never = figures ? `${figures}; never in ${losses.length} of ${samples.length}` : 'never';
  return `${never}: ${spread(losses)} lost`;
}

function ratio({ fork, stock }: Row['samples']) {
  if (!fork?.every(isFigure) || !stock?.every(isFigure) || median(stock) <= 0) return '–';
  return (median(fork) / median(stock)).toFixed(2);
}

/** Markdown, padded so that it also reads well in a terminal. */
function markdown(headings: string[], body: string[][]) {
  const widths = headings.map((_, i) =>
    Math.max(...[headings, ...body].map((row) => row[i].length)),
  );
  return [headings, widths.map((width) => '-'.repeat(width)), ...body]
    .map((cells) => `| ${cells.map((text, i) => text.padEnd(widths[i])).join(' | ')} |`)
    .join('\n');
}

export function table(rows: Row[]) {
  const body = rows.map(({ title, samples }) => [
    title,
    ...ALL.map((contender) => cell(samples[contender])),
    ratio(samples),
  ]);
  return markdown(HEADINGS, body);
}

/** The median, in which a moment that never came counts as the latest. */
function seconds(samples: Sample[] = []) {
  const middle = median(samples.map((sample) => (isFigure(sample) ? sample : NEVER)));
  if (middle < NEVER / 2) return (middle / 1000).toFixed(1);
  const lost = Math.max(0, ...samples.map((sample) => (isFigure(sample) ? 0 : sample.lost)));
  return lost > 0 ? `${lost} lost` : 'never';
}

/** Takes a row for each cell, line by line. */
export function pairedTable(rows: Row[], columns: string[]) {
  const body = [...new Set(rows.map(({ title }) => title))].map((title) => [
    title,
    ...rows
      .filter((row) => row.title === title)
      .map(({ samples }) => `${seconds(samples.fork)} / ${seconds(samples.stock)}`),
  ]);
  return markdown(['Seconds, this fork / upstream', ...columns], body);
}

import { execFileSync } from 'node:child_process';
import { availableParallelism, cpus, machine, totalmem, type } from 'node:os';
import { parseArgs } from 'node:util';
import { Bed, SetupError, findServer, sleep } from '../src/test/bed';
import type { Contender, Measure, Sampler } from './Measure';
import { measures } from './measures';
import { type Row, cell, pairedTable, table } from './table';

const USAGE = `Usage: npm run bench -- [--rounds <n>] [${[...measures.keys()].join(' | ')}]...`;
const DEFAULT_ROUNDS = 3;
/** A lost message would otherwise be waited for without end. */
const DEADLINE_MS = 10 * 60_000;

function readArguments() {
  try {
    const options = { rounds: { type: 'string', default: `${DEFAULT_ROUNDS}` } } as const;
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    if (!/^[1-9]\d*$/.test(values.rounds)) {
      throw new Error(`--rounds must be a whole number from 1, not "${values.rounds}".`);
    }
    const unknown = positionals.find((name) => !measures.has(name));
    if (unknown !== undefined) throw new Error(`There is no measure named "${unknown}".`);
    const names = positionals.length > 0 ? positionals : [...measures.keys()];
    return { names, rounds: Number(values.rounds) };
  } catch (error) {
    throw new SetupError(`${(error as Error).message}\n${USAGE}`);
  }
}

function inTime<T>(what: string, work: Promise<T>) {
  const deadline = sleep(DEADLINE_MS, undefined, { ref: false }).then(() => {
    throw new Error(`${what} did not finish in ${DEADLINE_MS / 60_000} minutes`);
  });
  return Promise.race([work, deadline]);
}

/** The contenders take turns, and each round starts with the next one, so drift hits all alike. */
async function take(bed: Bed, name: string, measure: Measure, rounds: number) {
  const { columns = [''] } = measure;
  const rows: Row[] = measure.rows.flatMap((title) => columns.map(() => ({ title, samples: {} })));
  const turns = [...(await inTime(name, measure.prepare(bed)))];
  async function takeTurn([contender, sample]: [Contender, Sampler]) {
    const values = await inTime(`${name} on ${contender}`, sample());
    values.forEach((value, index) => (rows[index].samples[contender] ??= []).push(value));
    const elapsed = process.uptime().toFixed().padStart(3);
    console.error(
      `${elapsed} s  ${name}, ${contender}: ${values.map((value) => cell([value])).join('; ')}`,
    );
  }
  for (let round = 0; round < (measure.once ? 1 : rounds); round++) {
    if (measure.sideBySide) await Promise.all(turns.map(takeTurn));
    else for (const turn of turns) await takeTurn(turn);
    turns.push(turns.shift()!);
  }
  await Promise.all(bed.peers.splice(0).map((peer) => peer.close()));
  await measure.tidy?.();
  return rows;
}

function describeRun({ browser }: Bed, rounds: number) {
  const server = execFileSync(findServer(), ['--version'], { encoding: 'utf8' }).trim();
  const memory = Math.round(totalmem() / 2 ** 30);
  return [
    `Median (lowest–highest) of interleaved rounds: ${rounds}. A lone figure is one sample.`,
    `${availableParallelism()} cores of ${cpus()[0].model}, ${memory} GiB, ${type()} ${machine()}.`,
    `Chromium ${browser.version()}, ${server}, all on loopback.`,
  ].join('\n');
}

async function main() {
  const { names, rounds } = readArguments();
  const bed = await Bed.start();
  const rows: Row[] = [];
  const tables: string[] = [];
  try {
    for (const name of names) {
      const measure = measures.get(name)!;
      const taken = await take(bed, name, measure, rounds);
      if (measure.columns) tables.push(pairedTable(taken, measure.columns));
      else rows.push(...taken);
    }
  } finally {
    if (rows.length > 0) tables.unshift(table(rows));
    if (tables.length > 0) console.log(`\n${[...tables, describeRun(bed, rounds)].join('\n\n')}`);
    await bed.stop();
  }
}

main().catch((error) => {
  console.error(error instanceof SetupError ? error.message : error);
  process.exit(1);
});

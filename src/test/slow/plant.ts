import { build } from 'esbuild';
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';

const SIMULATION = resolve('src/test/simulation');
/** A bug may well be an endless loop. */
const HEAP_LIMIT = '--max-old-space-size=700';
const FOLDER = resolve('node_modules/.cache/planted');

/** A file of src/room, a text that it holds exactly once, and what to put there. */
export type Edit = [file: string, from: string, to: string];

/** Runs files of the simulation on edited source, up to the first failure. `title` picks among their tests. */
export async function runEdited([file, from, to]: Edit, tests: string[], title = '') {
  const path = resolve('src/room', `${file}.ts`);
  const [before, ...after] = readFileSync(path, 'utf8').split(from);
  assert.equal(after.length, 1, `${file}.ts no longer has exactly one "${from}"`);

  mkdirSync(FOLDER, { recursive: true });
  const outfile = join(FOLDER, `${process.pid}.cjs`);
  const contents = [
    "require('fast-check').configureGlobal({ endOnFailure: true });",
    ...tests.map((name) => `require('./${name}.test.ts');`),
  ].join('\n');
  const edited = { contents: before + to + after[0], loader: 'ts' } as const;
  await build({
    stdin: { contents, resolveDir: SIMULATION },
    bundle: true,
    platform: 'node',
    packages: 'external',
    logLevel: 'error',
    outfile,
    plugins: [
      {
        name: 'plant',
        setup: (plugin) =>
          plugin.onLoad({ filter: /\.ts$/ }, (each) => (each.path === path ? edited : undefined)),
      },
    ],
  });
  const options = ['--no-config', '--bail', '--fail-zero', '--timeout=0', '--reporter=dot'];
  const { status, stdout, stderr } = spawnSync(
    process.execPath,
    [HEAP_LIMIT, 'node_modules/mocha/bin/_mocha', ...options, `--grep=${title}.*`, outfile],
    { encoding: 'utf8', timeout: 100_000 },
  );
  rmSync(outfile);
  return { hasPassed: status === 0, output: stdout + stderr };
}

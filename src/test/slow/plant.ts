import { type BuildOptions, build } from 'esbuild';
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative, resolve } from 'node:path';

/** A bug may well be an endless loop. */
const HEAP_LIMIT = '--max-old-space-size=700';
const TIME_LIMIT = 100_000;
const FOLDER = resolve('node_modules/.cache/planted');
/** The Node companion is built here, so that it finds rtc-node. */
const BESIDE_RTC_NODE = resolve('src/test/rtc-node/node_modules');

/** A source file, a text that it holds exactly once, and what to put there. */
export type Edit = [file: string, from: string, to: string];

/** The path of an edit's file, for each kind of run. */
export const roomSource = (file: string) => resolve('src/room', `${file}.ts`);
export const agentSource = (file: string) => resolve('src', `${file}.ts`);
export const pythonSource = (file: string) => resolve('python/livekit_reliable', `${file}.py`);

/** The text of a file after an edit. */
export function edited(path: string, from: string, to: string) {
  const [before, ...after] = readFileSync(path, 'utf8').split(from);
  assert.equal(after.length, 1, `${path} no longer has exactly one "${from}"`);
  return before + to + after[0];
}

function run(command: string, args: string[], options: { cwd?: string; env?: NodeJS.ProcessEnv }) {
  const { status, stdout, stderr, error } = spawnSync(command, args, {
    ...options,
    encoding: 'utf8',
    timeout: TIME_LIMIT,
  });
  return { hasPassed: status === 0, output: `${stdout}${stderr}${error ?? ''}` };
}

/** Runs a Mocha file on edited source, up to the first failure. `title` picks among its tests. */
async function runMocha(path: string, source: string, test: string, title: string) {
  mkdirSync(FOLDER, { recursive: true });
  const tests = join(FOLDER, `${process.pid}.cjs`);
  const companion = join(BESIDE_RTC_NODE, `planted-${process.pid}.mjs`);
  const planted = { contents: source, loader: 'ts' } as const;
  const common: BuildOptions = {
    bundle: true,
    platform: 'node',
    packages: 'external',
    // src/agent/tsconfig.json maps this to a path, which esbuild would bundle.
    external: ['@livekit/rtc-node'],
    logLevel: 'error',
    plugins: [
      {
        name: 'plant',
        setup: (plugin) =>
          plugin.onLoad({ filter: /\.ts$/ }, (each) => (each.path === path ? planted : undefined)),
      },
    ],
  };
  const contents = `require('fast-check').configureGlobal({ endOnFailure: true });
    require('./${test}.test.ts');`;
  const options = ['--no-config', '--bail', '--fail-zero', '--timeout=0', '--reporter=dot'];
  try {
    await Promise.all([
      build({ ...common, stdin: { contents, resolveDir: resolve('src/test') }, outfile: tests }),
      build({ ...common, entryPoints: ['src/agent/index.ts'], format: 'esm', outfile: companion }),
    ]);
    return run(
      process.execPath,
      [HEAP_LIMIT, 'node_modules/mocha/bin/_mocha', ...options, `--grep=${title}.*`, tests],
      { env: { ...process.env, PLANTED_COMPANION: companion } },
    );
  } finally {
    for (const built of [tests, companion]) rmSync(built, { force: true });
  }
}

/** The simulation, with a file of src/room edited. `test` is a file of src/test/simulation. */
export function runSimulation([file, from, to]: Edit, test: string, title = '') {
  const path = roomSource(file);
  return runMocha(path, edited(path, from, to), `simulation/${test}`, title);
}

/** The tests of agent links, with a file of src edited. `test` is a file of src/test/agent. */
export function runAgentTests([file, from, to]: Edit, test: string, title = '') {
  const path = agentSource(file);
  return runMocha(path, edited(path, from, to), `agent/${test}`, title);
}

/** Pytest, on a copy of the Python companion with a module edited. `test` is a file of python/tests. */
export async function runPytest([file, from, to]: Edit, test: string, title = '') {
  const path = pythonSource(file);
  const source = edited(path, from, to);
  const copy = mkdtempSync(join(tmpdir(), 'livekit-planted-'));
  try {
    cpSync('python/livekit_reliable', join(copy, 'livekit_reliable'), { recursive: true });
    writeFileSync(join(copy, relative('python', path)), source);
    const options = ['--exitfirst', '--tb=native', '-o', `pythonpath=${copy}`, '-k', title];
    return run(
      resolve('python/.venv/bin/python'),
      ['-m', 'pytest', ...options, resolve(`python/tests/test_${test}.py`)],
      { cwd: copy },
    );
  } finally {
    rmSync(copy, { recursive: true });
  }
}

// Builds dist/, unless it is already up to date. With --quick: only the main bundles, the
// E2EE worker and the agent's companion, with no type check.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs, promisify } from 'node:util';
import { bundleAgent, declareAgent } from './build-agent.mjs';
import { bundleQuickly } from './quick-build.mjs';

const STAMP = 'dist/.inputs';
const COMPILED = 'dist/.compiled';
const SETTINGS = [
  'package.json',
  'package-lock.json',
  'rollup.config.js',
  'scripts/build.mjs',
  'scripts/build-agent.mjs',
  'scripts/downlevel.mjs',
  'scripts/quick-build.mjs',
  'tsconfig.json',
  'tsconfig.core.json',
];

function hashInputs() {
  const staged = readdirSync('staged', { recursive: true }).map((name) => join('staged', name));
  const hash = createHash('sha256');
  for (const path of [...SETTINGS, ...staged.sort()]) {
    if (existsSync(path) && statSync(path).isFile()) hash.update(path).update(readFileSync(path));
  }
  return hash.digest('hex');
}

const tsc = (...args) =>
  promisify(execFile)(process.execPath, [
    'node_modules/typescript/bin/tsc',
    ...['--noEmit', 'false', '--declaration', ...args],
  ]);

/** Checks and compiles once for all four bundles, and leaves the main declarations in dist/src. */
const compile = () =>
  tsc(
    '--outDir',
    COMPILED,
    '--declarationDir',
    'dist',

    '--sourceMap',
    '--inlineSources',
  );

async function emitOtherDeclarations() {
  await tsc('-p', 'tsconfig.core.json', '--emitDeclarationOnly');
  const { downlevel } = await import('./downlevel.mjs');
  downlevel('dist/src', 'dist/ts4.2');
  downlevel('dist/core/types/src', 'dist/core/ts4.2');
}

async function emitBundles() {
  const { rollup } = await import('rollup');
  const { default: configure } = await import('../rollup.config.js');
  const writes = [];
  for (const { output, ...input } of configure({ compiled: COMPILED })) {
    const bundle = await rollup(input);
    writes.push(Promise.all(output.map((options) => bundle.write(options))));
  }
  await Promise.all(writes);
}

async function build() {
  const { quick } = parseArgs({ options: { quick: { type: 'boolean' } } }).values;
  process.chdir(fileURLToPath(new URL('..', import.meta.url)));
  await import('./stage.mjs');

  const full = hashInputs();
  const wanted = quick ? `${full} quick` : full;
  if (existsSync(STAMP) && [full, wanted].includes(readFileSync(STAMP, 'utf8'))) return;

  console.error('Building dist/');
  rmSync('dist', { recursive: true, force: true });
  await bundleAgent();
  if (quick) {
    await bundleQuickly();
  } else {
    await compile();
    await Promise.all([emitOtherDeclarations(), emitBundles(), declareAgent()]);
    rmSync(COMPILED, { recursive: true });
  }
  writeFileSync(STAMP, wanted);
}

try {
  await build();
} catch (error) {
  console.error(`The build failed:\n${error.stdout || error.message}`);
  process.exit(1);
}

// Builds dist/, unless it is already up to date. With --quick: only the UMD bundle and the
// E2EE worker, with no type check.
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs, promisify } from 'node:util';

const STAMP = 'dist/.inputs';
const SETTINGS = [
  'package.json',
  'package-lock.json',
  'rollup.config.js',
  'scripts/build.mjs',
  'scripts/downlevel.mjs',
  'scripts/internal-names.cjs',
  'scripts/rollup-plugins.cjs',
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

async function emitDeclarations() {
  const tsc = (...args) =>
    promisify(execFile)(process.execPath, ['node_modules/typescript/bin/tsc', ...args]);
  const emit = ['--noEmit', 'false', '--declaration', '--emitDeclarationOnly'];
  await tsc('-p', 'tsconfig.json', ...emit, '--declarationMap');
  await tsc('-p', 'tsconfig.core.json', ...emit);
  const { downlevel } = await import('./downlevel.mjs');
  downlevel('dist/src', 'dist/ts4.2');
  downlevel('dist/core/types/src', 'dist/core/ts4.2');
}

async function emitBundles(quick) {
  const { rollup } = await import('rollup');
  const { default: configure } = await import('../rollup.config.js');
  const writes = [];
  for (const { output, ...input } of configure({ quick })) {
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
  await Promise.all([!quick && emitDeclarations(), emitBundles(quick)]);
  writeFileSync(STAMP, wanted);
}

try {
  await build();
} catch (error) {
  console.error(`The build failed:\n${error.stdout || error.message}`);
  process.exit(1);
}

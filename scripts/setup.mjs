// Readies a fresh clone. It imports only Node's own modules, so it runs with no node_modules.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));

/** Runs npm in the project's root, and says whether it succeeded. */
export function npm(...args) {
  const options = { cwd: root, stdio: 'inherit', shell: process.platform === 'win32' };
  return spawnSync('npm', args, options).status === 0;
}

export function exit(...lines) {
  console.error(lines.join('\n'));
  process.exit(1);
}

function matchesLockfile() {
  const read = (...path) => JSON.parse(readFileSync(join(root, ...path), 'utf8'));
  return Object.entries(read('package-lock.json').packages).every(
    ([folder, { version, optional }]) =>
      !folder ||
      optional ||
      (existsSync(join(root, folder, 'package.json')) &&
        read(folder, 'package.json').version === version),
  );
}

/** Installs the locked dependencies unless they are all there, and says whether they now are. */
export function installDependencies() {
  if (matchesLockfile()) return true;
  console.error('Installing dependencies.');
  // No dependency needs its install script, and our own would build before the caller asks.
  return npm('ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund');
}

/** Installs what is missing and builds dist/. Exits with a message if it cannot. */
export function setUp(...buildArguments) {
  if (!installDependencies()) exit('"npm ci" failed with the error above.');
  if (!npm('run', '--silent', 'build', '--', ...buildArguments)) {
    exit('"npm run build" failed with the error above.');
  }
}

// What the two companions are tested with: rtc-node, and a Python environment in python/.venv.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { root } from './setup.mjs';

const isWindows = process.platform === 'win32';
const folder = join(root, 'python');
const python = join(folder, '.venv', isWindows ? 'Scripts' : 'bin', 'python');

async function run(cwd, command, ...args) {
  const child = spawn(command, args, { cwd, stdio: 'inherit', shell: isWindows });
  const [status] = await once(child, 'exit').catch((error) => [console.error(error.message)]);
  return status === 0;
}

/** Runs `install` unless `stamp` shows that it has run for this very `list`. */
async function installOnce(list, stamp, install) {
  const wanted = readFileSync(list, 'utf8');
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === wanted) return true;
  const isDone = await install();
  if (isDone) writeFileSync(stamp, wanted);
  else console.error(`Could not install what ${list} lists.`);
  return isDone;
}

export function installRtcNode() {
  const at = join(root, 'src/test/rtc-node');
  return installOnce(join(at, 'package-lock.json'), join(at, 'node_modules/.installed'), () =>
    run(at, 'npm', 'ci', '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'),
  );
}

/** Both at once. Resolves with whether they are there. */
export async function installAgentTools() {
  const list = join(folder, 'requirements-dev.txt');
  const pip = ['-m', 'pip', 'install', '--quiet', '--disable-pip-version-check', '-r', list];
  const environment = installOnce(
    list,
    join(folder, '.venv/.installed'),
    async () =>
      (await run(folder, isWindows ? 'python' : 'python3', '-m', 'venv', '.venv')) &&
      run(folder, python, ...pip),
  );
  return (await Promise.all([environment, installRtcNode()])).every(Boolean);
}

/** Runs ruff, mypy and pytest. */
export function checkPython() {
  const tool = (args, stdio = 'inherit') =>
    spawnSync(python, ['-m', ...args], { cwd: folder, stdio, encoding: 'utf8' });
  const ours = ['--config', 'pyproject.toml', '.', '../src/test/slow/clients', '../src/test/sdks'];
  const checks = [['ruff', 'check', ...ours], ['ruff', 'format', '--check', ...ours], ['mypy']];
  const results = checks.map((args) => tool(args));
  const tests = tool(['pytest', '-q'], ['ignore', 'pipe', 'inherit']);
  console.log(tests.stdout);
  const count = (word) =>
    Number(new RegExp(`(\\d+) ${word}.* in \\d`).exec(tests.stdout)?.[1] ?? 0);
  const isClean = [...results, tests].every(({ status }) => status === 0);
  return { isClean, passed: count('passed'), failed: count('failed') };
}

// Takes a fresh clone to a verdict. Arguments name suites, which are folders of src/test, or
// `python`; with none, it lints, type-checks and runs every suite but the slow one.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { constants, setPriority, tmpdir } from 'node:os';
import { join } from 'node:path';
import { checkPython, installAgentTools } from './agent-tools.mjs';
import { installDependencies, npm, root } from './setup.mjs';

const DEFAULT_SUITES = ['unit', 'simulation', 'package', 'agent', 'python', 'browser', 'sdks'];
const BROWSERLESS_SUITES = ['unit', 'simulation', 'package', 'agent', 'python'];
const COMPANION_SUITES = ['agent', 'python', 'sdks', 'slow'];
const MOCHA = 'node_modules/mocha/bin/mocha.js';

const total = { passed: 0, failed: 0 };
const failedSteps = [];

function node(...args) {
  return spawnSync(process.execPath, args, { cwd: root, stdio: 'inherit' }).status === 0;
}

/** A step that fails counts as one failure, unless it has counted its own. */
function step(title, run) {
  console.log(`\n== ${title}`);
  const failedBefore = total.failed;
  if (run() && total.failed === failedBefore) return true;
  total.failed = Math.max(total.failed, failedBefore + 1);
  failedSteps.push(title);
  return false;
}

function runPython() {
  const { isClean, passed, failed } = checkPython();
  total.passed += passed;
  total.failed += failed;
  return isClean;
}

function runSuite(suite) {
  const folder = mkdtempSync(join(tmpdir(), 'livekit-tally-'));
  const tally = join(folder, 'tally.json');
  const succeeded = node(
    ...(suite === 'sdks' ? ['--import=tsx', 'scripts/isolated-mocha.ts'] : [MOCHA]),
    '--reporter=scripts/tally-reporter.cjs',
    `--reporter-option=tally=${tally}`,
    `src/test/${suite}`,
  );
  const finished = existsSync(tally);
  if (finished) {
    const { passes, failures } = JSON.parse(readFileSync(tally, 'utf8'));
    total.passed += passes;
    total.failed += failures;
  }
  rmSync(folder, { recursive: true });
  return succeeded && finished;
}

/** The server's first build takes minutes, so it gets the CPU that the other steps leave. */
async function findPrograms() {
  const options = { cwd: root, stdio: 'inherit' };
  const child = spawn(process.execPath, ['--import=tsx', 'scripts/programs.ts'], options);
  setPriority(child.pid, constants.priority.PRIORITY_LOW);
  const [status] = await once(child, 'exit');
  return status === 0;
}

async function runSteps(named) {
  const everything = named.length === 0;
  const suites = everything ? DEFAULT_SUITES : named;

  if (!step('Dependencies', installDependencies)) return;
  const needsBrowser = (suite) => !BROWSERLESS_SUITES.includes(suite);
  const programs = suites.some(needsBrowser) && findPrograms();
  const tools = suites.some((suite) => COMPANION_SUITES.includes(suite)) && installAgentTools();
  if (everything) step('Lint', () => npm('run', '--silent', 'lint'));
  if (!step('Type-check and build', () => npm('run', '--silent', 'build'))) return;
  const tsc = 'node_modules/typescript/bin/tsc';
  if (everything) step('Type-check the bed, bench and demo', () => node(tsc, '-p', 'src/test'));
  for (const suite of suites) {
    const canRun =
      (!needsBrowser(suite) || (await programs)) &&
      (!COMPANION_SUITES.includes(suite) || (await tools));
    if (suite === 'agent')
      step('Type-check src/agent', () => canRun && node(tsc, '-p', 'src/agent'));
    if (suite === 'python') step('python/', () => canRun && runPython());
    else step(`src/test/${suite}`, () => canRun && runSuite(suite));
  }
}

await runSteps(process.argv.slice(2));
if (failedSteps.length > 0) console.log(`\nFailed: ${failedSteps.join(', ')}`);
console.log(`${total.passed} passed, ${total.failed} failed`);
process.exitCode = total.failed > 0 ? 1 : 0;

import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { SetupError, root } from '../../bed';
import { findIp } from './programs';

// rtc-node gathers no candidate on loopback alone, so it gets a veth pair that leads nowhere.
const NETWORK = [
  'link set lo up',
  'link add near type veth peer name far',
  'address add 127.0.0.2/32 dev near',
  'link set near up',
  'link set far up',
];

const UNSHARE = ['--net', ...(process.getuid?.() === 0 ? [] : ['--map-root-user'])];

export const canIsolate = () => spawnSync('unshare', [...UNSHARE, 'true']).status === 0;

/** Runs mocha in a network namespace with no way out, and returns its exit status. */
export function runMochaIsolated(args: string[], env: NodeJS.ProcessEnv = {}) {
  if (!canIsolate()) {
    throw new SetupError(
      'Could not make a network namespace. This needs Linux, and root or user namespaces.',
    );
  }
  const script = [...NETWORK.map((step) => `"$0" ${step}`), 'exec "$@"'].join(' && ');
  const mocha = [process.execPath, 'node_modules/mocha/bin/mocha.js', ...args];
  return spawnSync('unshare', [...UNSHARE, 'sh', '-c', script, findIp(), ...mocha], {
    cwd: root,
    stdio: 'inherit',
    env: { ...process.env, ...env },
  }).status;
}

/** The same for the tests of a file in this folder whose titles hold `title`. */
export const runIsolated = (file: string, title: string) =>
  runMochaIsolated([join(__dirname, file), '--fgrep', title]);

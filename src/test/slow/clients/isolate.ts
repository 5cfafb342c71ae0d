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

/**
 * Runs the tests of a file in this folder whose titles hold `title`, in a network namespace with no
 * way out, and returns mocha's exit status.
 */
export function runIsolated(file: string, title: string) {
  const mocha = ['node_modules/mocha/bin/mocha.js', join(__dirname, file), '--fgrep', title];
  const unshare = ['--net', ...(process.getuid?.() === 0 ? [] : ['--map-root-user'])];
  if (spawnSync('unshare', [...unshare, 'true']).status !== 0) {
    throw new SetupError(
      'Could not make a network namespace. This needs Linux, and root or user namespaces.',
    );
  }
  const script = [...NETWORK.map((step) => `"$0" ${step}`), 'exec "$@"'].join(' && ');
  const args = [...unshare, 'sh', '-c', script, findIp(), process.execPath, ...mocha];
  return spawnSync('unshare', args, { cwd: root, stdio: 'inherit' }).status;
}

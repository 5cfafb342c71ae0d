import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { root } from '../../bed';
import { run } from '../install/App';

/** Version 2.25.1000, which rooms go on running beside every later one. */
const COMMIT = '3be2b8593fdd3f59e0e1d7bc2d079e5d2264d153';

/** The `dist` folder of the released commit, built into the user's cache if it is not there. */
export function releasedDist() {
  const cache = join(
    process.env.XDG_CACHE_HOME || join(homedir(), '.cache'),
    'livekit-client-reliable',
  );
  const dist = join(cache, `dist-${COMMIT}`);
  if (existsSync(dist)) return dist;

  console.error(`Building the released commit into ${dist}. It needs a clone with its history.`);
  mkdirSync(cache, { recursive: true });
  const checkout = mkdtempSync(join(cache, 'checkout-'));
  try {
    run(root, 'git', 'archive', `--output=${join(checkout, 'source.tar')}`, COMMIT);
    run(checkout, 'tar', '-xf', 'source.tar');
    run(checkout, 'npm', 'ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund');
    run(checkout, 'npm', 'run', 'build');
    renameSync(join(checkout, 'dist'), dist);
  } finally {
    rmSync(checkout, { recursive: true, force: true });
  }
  return dist;
}

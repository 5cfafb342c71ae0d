import { homedir } from 'node:os';
import { join } from 'node:path';
import {
  SetupError,
  executableSuffix,
  findBySetting,
  findOnPath,
  install,
  isExecutable,
} from './programs';

const VERSION = 'v1.13.5';
const ALTERNATIVE = 'put livekit-server on PATH, or set LIVEKIT_SERVER to its path.';

/** The path of a LiveKit server, built into the user's cache if there is none. */
export function findServer() {
  return findBySetting('LIVEKIT_SERVER') ?? findOnPath('livekit-server') ?? buildServer();
}

function buildServer() {
  const cache = process.env.XDG_CACHE_HOME || join(homedir(), '.cache');
  const folder = join(cache, 'livekit-client-reliable', VERSION);
  const binary = join(folder, `server${executableSuffix}`);
  if (isExecutable(binary)) return binary;

  const go = findOnPath('go');
  if (!go) {
    throw new SetupError(
      `Found no LiveKit server, and no Go to build one. Install Go 1.26, ${ALTERNATIVE}`,
    );
  }
  console.error(`Building LiveKit server ${VERSION} into ${folder}. This takes minutes, once.`);
  const source = `github.com/livekit/livekit-server/cmd/server@${VERSION}`;
  if (!install(go, ['install', source], { GOBIN: folder, CGO_ENABLED: '0' })) {
    throw new SetupError(
      `"go install ${source}" failed; it needs Go 1.26. Fix the error above, ${ALTERNATIVE}`,
    );
  }
  return binary;
}

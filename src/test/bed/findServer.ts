import { homedir } from 'node:os';
import { join } from 'node:path';
import { buildNegotiatedServer } from './buildNegotiatedServer';
import {
  SetupError,
  executableSuffix,
  findBySetting,
  findOnPath,
  install,
  isExecutable,
} from './programs';

const MODULE = 'github.com/livekit/livekit-server';
const VERSION = 'v1.13.5';
/** No debug information. With a larger heap for the compiler, that shortens a first test run. */
const QUICKLY = ['-gcflags=all=-dwarf=false', '-ldflags=-s -w'];
const ALTERNATIVE = ', put livekit-server on PATH, or set LIVEKIT_SERVER to its path';

/**
 * `v1.7.2` keeps no message sequence, like every server before 1.9.1. `negotiated` stands in for
 * the servers of protocol 18, which do not build from the Go module proxy.
 */
export type ServerKind = 'v1.7.2' | 'negotiated';

/** The path of a LiveKit server, built into the user's cache if there is none. */
export function findServer(kind?: ServerKind) {
  if (kind === 'negotiated') {
    return buildOnce(`${VERSION}-negotiated`, (go, binary) =>
      buildNegotiatedServer(go, `${MODULE}@${VERSION}`, binary),
    );
  }
  if (kind) return buildRelease(kind);
  return (
    findBySetting('LIVEKIT_SERVER') ??
    findOnPath('livekit-server') ??
    buildRelease(VERSION, ALTERNATIVE)
  );
}

function buildRelease(version: string, alternative?: string) {
  const build = (go: string, binary: string) =>
    install(go, ['install', ...QUICKLY, `${MODULE}/cmd/server@${version}`], {
      GOBIN: join(binary, '..'),
      CGO_ENABLED: '0',
      GOGC: '400',
    });
  return buildOnce(version, build, alternative);
}

function buildOnce(name: string, build: (go: string, binary: string) => boolean, alternative = '') {
  const cache = process.env.XDG_CACHE_HOME || join(homedir(), '.cache');
  const folder = join(cache, 'livekit-client-reliable', name);
  const binary = join(folder, `server${executableSuffix}`);
  if (isExecutable(binary)) return binary;

  const go = findOnPath('go');
  if (!go) {
    throw new SetupError(
      `Found no LiveKit server ${name}, and no Go to build one. Install Go 1.26${alternative}.`,
    );
  }
  console.error(`Building LiveKit server ${name} into ${folder}. This takes minutes, once.`);
  if (!build(go, binary)) {
    throw new SetupError(
      `Could not build LiveKit server ${name}; it needs Go 1.26. Fix the error above${alternative}.`,
    );
  }
  return binary;
}

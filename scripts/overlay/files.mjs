// Where the parts of the overlay lie. A file is named by its path from a root: `src/room/Room.ts`.
import { existsSync, readFileSync, readdirSync, statSync } from 'node:fs';
import { join, sep } from 'node:path';
import { root } from '../setup.mjs';

export const upstream = join(root, 'node_modules/livekit-client-upstream');
export const staged = join(root, 'staged');

const [ENGINE, STOCK_ENGINE] = ['src/room/RTCEngine.ts', 'src/room/StockRTCEngine.ts'];
export const stagedName = (file) => (file === ENGINE ? STOCK_ENGINE : file);
export const upstreamName = (file) => (file === STOCK_ENGINE ? ENGINE : file);

export const versionOf = (folder) =>
  JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')).version;

/** The text of each file under `folder`/src. */
export function readSource(folder, isWanted = () => true) {
  if (!existsSync(join(folder, 'src'))) return new Map();
  return new Map(
    readdirSync(join(folder, 'src'), { recursive: true })
      .map((name) => `src/${name.replaceAll(sep, '/')}`)
      .filter((file) => !file.includes('/.') && isWanted(file))
      .filter((file) => statSync(join(folder, file)).isFile())
      .sort()
      .map((file) => [file, readFileSync(join(folder, file), 'utf8')]),
  );
}

export const readOurSource = () =>
  readSource(root, (file) => file.endsWith('.ts') && !file.startsWith('src/test/'));

import { readFileSync, readdirSync, statSync } from 'node:fs';
import { join, sep } from 'node:path';
import { root } from '../bed/builds';

/** A built package on disk. */
function packageAt(folder: string) {
  const path = (file: string) => join(folder, file);
  const read = (file: string) => readFileSync(path(file), 'utf8');
  const distFiles = () =>
    readdirSync(path('dist'), { recursive: true, encoding: 'utf8' })
      .map((name) => `dist/${name.replaceAll(sep, '/')}`)
      .filter((file) => statSync(path(file)).isFile());
  return { path, read, distFiles, manifest: JSON.parse(read('package.json')) };
}

export type Package = ReturnType<typeof packageAt>;

export const ours = packageAt(root);
export const upstream = packageAt(join(root, 'node_modules/livekit-client-upstream'));

/** The entries of `wanted` that `present` lacks. */
export function missing(wanted: string[], present: string[]) {
  const found = new Set(present);
  return wanted.filter((entry) => !found.has(entry));
}

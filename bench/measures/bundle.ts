import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { buildSync } from 'esbuild';
import { distOf } from '../../src/test/bed';
import { type Measure, SDKS, forEachOf } from '../Measure';

const gzippedKilobytes = (code: Uint8Array) => gzipSync(code).length / 1000;

function shakeCore(dist: string) {
  const stdin = { contents: "export { createRoom } from './core/core.mjs'", resolveDir: dist };
  const { outputFiles } = buildSync({
    stdin,
    bundle: true,
    minify: true,
    format: 'esm',
    write: false,
    logLevel: 'error',
  });
  return outputFiles[0].contents;
}

export const bundle: Measure = {
  rows: ['Gzipped UMD bundle, kB', 'Gzipped `createRoom` alone from `./core`, kB'],
  once: true,
  prepare: forEachOf(SDKS, async (_bed, build) => async () => [
    gzippedKilobytes(readFileSync(join(distOf(build), 'livekit-client.umd.js'))),
    gzippedKilobytes(shakeCore(distOf(build))),
  ]),
};

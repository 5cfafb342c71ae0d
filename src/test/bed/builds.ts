import { join, resolve } from 'node:path';

export const root = resolve(__dirname, '../../..');

/** `fork` is our build; `stock` is upstream's. */
export type Build = 'fork' | 'stock';

/** The `dist` folder of a build. With TEST_UPSTREAM=1, upstream stands in for the fork too. */
export function distOf(build: Build) {
  return build === 'stock' || process.env.TEST_UPSTREAM === '1'
    ? join(root, 'node_modules/livekit-client-upstream/dist')
    : join(root, 'dist');
}

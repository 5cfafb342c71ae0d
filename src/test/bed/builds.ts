import { join, resolve } from 'node:path';

export const root = resolve(__dirname, '../../..');

/** `fork` is our build; `stock` is upstream's. */
export type Build = 'fork' | 'stock';

/**
 * The `dist` folder of a build. To see a test fail, give the fork's part to another build:
 * TEST_DIST names its folder, and TEST_UPSTREAM=1 picks upstream.
 */
export function distOf(build: Build) {
  return build === 'stock' || process.env.TEST_UPSTREAM === '1'
    ? join(root, 'node_modules/livekit-client-upstream/dist')
    : resolve(root, process.env.TEST_DIST || 'dist');
}

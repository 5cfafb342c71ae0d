// The main bundles and the E2EE worker for a current browser: not checked, lowered or minified.
import { build } from 'esbuild';

const bundle = (input, file, options) =>
  build({
    entryPoints: [`staged/src/${input}`],
    outfile: `dist/livekit-client.${file}`,
    tsconfig: 'tsconfig.json',
    bundle: true,
    keepNames: true,
    sourcemap: true,
    define: { 'crypto.randomUUID': 'randomUuid' },
    inject: ['staged/src/room/livekit/platform/random.ts'],
    logLevel: 'silent',
    ...options,
  });

export const bundleQuickly = () =>
  Promise.all([
    bundle('index.ts', 'umd.js', {
      globalName: 'LivekitClient',
      footer: { js: "if (typeof module === 'object') module.exports = LivekitClient;" },
    }),
    bundle('index.ts', 'esm.mjs', { format: 'esm' }),
    bundle('e2ee/worker/e2ee.worker.ts', 'e2ee.worker.js'),
    bundle('e2ee/worker/e2ee.worker.ts', 'e2ee.worker.mjs', { format: 'esm' }),
  ]);

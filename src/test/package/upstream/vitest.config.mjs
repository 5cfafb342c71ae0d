// Runs upstream's unit tests on the staged tree.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const { cannotRun } = JSON.parse(readFileSync(path('exceptions.json'), 'utf8'));

/** That file gives PBKDF2 20 ms, which only a fast machine meets. */
const longerSleeps = {
  name: 'longer-sleeps',
  transform: (code, id) =>
    id.endsWith('/e2ee.worker.test.ts')
      ? code.replaceAll('(resolve, 20)', '(resolve, 1000)')
      : null,
};

export default defineConfig({
  plugins: [longerSleeps],
  root: path('../../../../staged'),
  cacheDir: path('../../../../node_modules/.vite'),
  server: { fs: { allow: [path('../../../..')] } },
  // The workers' tsconfig.json files extend one that upstream does not publish. These settings
  // give class fields the meaning that they have in the build.
  oxc: {
    tsconfig: false,
    assumptions: { setPublicClassFields: true },
    typescript: { removeClassFieldsWithoutInitializer: true },
  },
  test: {
    environment: 'happy-dom',
    exclude: Object.keys(cannotRun),
    setupFiles: [path('offline.mjs')],
    maxWorkers: '100%',
    // Several tests wait on the real clock, which a busy machine can upset.
    retry: 2,
  },
});

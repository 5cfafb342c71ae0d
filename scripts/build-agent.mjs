// The export ./agent. Building it needs no rtc-node, which a git install would otherwise fetch:
// `npm test` checks its types.
import { readFileSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

const bundle = (format, extension) =>
  build({
    entryPoints: ['staged/src/agent/index.ts'],
    outfile: `dist/agent.${extension}`,
    tsconfig: 'tsconfig.json',
    bundle: true,
    platform: 'node',
    target: 'node20',
    format,
    external: ['@livekit/rtc-node'],
    logLevel: 'silent',
  });

/** rtc-node has a build of each kind too, and the companion must share the app's. */
export const bundleAgent = () => Promise.all([bundle('esm', 'mjs'), bundle('cjs', 'cjs')]);

/** One file, so that it is a module for every resolver, and shares the app's `Room` type. */
export async function declareAgent() {
  const { default: ts } = await import('typescript');
  const declare = (name) =>
    ts.transpileDeclaration(readFileSync(`staged/src/agent/${name}.ts`, 'utf8'), {}).outputText;
  const joined = declare('index') + declare('options');
  const text = joined.replace(/^.* from '\.\/options';\n/gm, '');
  for (const extension of ['mts', 'cts']) writeFileSync(`dist/agent.d.${extension}`, text);
}

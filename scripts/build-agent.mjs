// The export ./agent. Building it needs no rtc-node, which a git install would otherwise fetch:
// `npm test` checks its types.
import { readFileSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

export const bundleAgent = () =>
  build({
    entryPoints: ['staged/src/agent/index.ts'],
    outfile: 'dist/agent.mjs',
    tsconfig: 'tsconfig.json',
    bundle: true,
    platform: 'node',
    target: 'node20',
    format: 'esm',
    external: ['@livekit/rtc-node'],
    logLevel: 'silent',
  });

/** One file, so that it is a module for every resolver, and shares the app's `Room` type. */
export async function declareAgent() {
  const { default: ts } = await import('typescript');
  const declare = (name) =>
    ts.transpileDeclaration(readFileSync(`staged/src/agent/${name}.ts`, 'utf8'), {}).outputText;
  const joined = declare('index') + declare('options');
  writeFileSync('dist/agent.d.mts', joined.replace(/^.* from '\.\/options';\n/gm, ''));
}

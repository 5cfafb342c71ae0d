import { buildSync } from 'esbuild';

/** Bundles a module into a classic script that puts its exports in the global `globalName`. */
export function bundle(entry: string, globalName: string) {
  const { outputFiles } = buildSync({
    entryPoints: [entry],
    globalName,
    footer: { js: `globalThis.${globalName} = ${globalName};` },
    bundle: true,
    write: false,
    logLevel: 'silent',
    target: 'es2022',
  });
  return outputFiles[0].text;
}

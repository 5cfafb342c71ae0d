import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { type Peer, root } from '../../bed';

function codeUnder(heading: string) {
  const sections = readFileSync(join(root, 'docs/recipes.md'), 'utf8').split(/^## /m);
  const section = sections.find((text) => text.startsWith(`${heading}\n`));
  const code = section?.match(/^```ts\n(.*?)^```/ms)?.[1];
  if (!code) throw new Error(`docs/recipes.md has no code under "${heading}"`);
  return code;
}

/**
 * Runs the code under a heading of docs/recipes.md in the page, on the page's own SDK, and puts its
 * exports in `notes`. `appended` can export what the recipe imports.
 */
export function loadRecipe(peer: Peer, heading: string, appended = '') {
  const { outputFiles } = buildSync({
    stdin: { contents: codeUnder(heading) + appended, loader: 'ts', resolveDir: root },
    bundle: true,
    format: 'cjs',
    external: ['livekit-client'],
    write: false,
    logLevel: 'silent',
  });
  return peer.run(({ sdk, notes }, code) => {
    const module = { exports: {} };
    new Function('module', 'require', code)(module, () => sdk);
    Object.assign(notes, module.exports);
  }, outputFiles[0].text);
}

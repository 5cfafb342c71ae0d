// Builds staged/: upstream's source, then patches/, then our src/ on top.
import {
  cpSync,
  existsSync,
  readFileSync,
  readdirSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parsePatch } from 'diff';

const root = fileURLToPath(new URL('..', import.meta.url));
const upstream = join(root, 'node_modules/livekit-client-upstream');
const staged = join(root, 'staged');

/** Line numbers are ignored: a hunk fits only where its old text stands exactly once. */
function applyHunk(text, hunk) {
  const side = (omitted) =>
    hunk.lines
      .filter((line) => !line.startsWith(omitted))
      .map((line) => `\n${line.slice(1)}`)
      .join('') + '\n';
  const parts = `\n${text}`.split(side('+'));
  if (parts.length !== 2) {
    throw new Error(`the hunk at line ${hunk.oldStart} matches ${parts.length - 1} places`);
  }
  return parts.join(side('-')).slice(1);
}

/** Applies one patch file and returns a line for each hunk that does not fit. */
function applyPatch(name) {
  const misfits = [];
  for (const { newFileName, hunks } of parsePatch(
    readFileSync(join(root, 'patches', name), 'utf8'),
  )) {
    const file = newFileName.replace(/^b\//, '');
    const path = join(staged, file);
    for (const hunk of hunks) {
      try {
        writeFileSync(path, applyHunk(readFileSync(path, 'utf8'), hunk));
      } catch (error) {
        misfits.push(
          `patches/${name}: ${file}: ${existsSync(path) ? error.message : 'no such file'}`,
        );
      }
    }
  }
  return misfits;
}

rmSync(staged, { recursive: true, force: true });
cpSync(join(upstream, 'src'), join(staged, 'src'), { recursive: true });
// src/version.ts reads this, so the server is told upstream's version.
const { version } = JSON.parse(readFileSync(join(upstream, 'package.json'), 'utf8'));
writeFileSync(join(staged, 'package.json'), JSON.stringify({ version }));
const fork = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
writeFileSync(join(staged, 'fork.json'), JSON.stringify({ version: fork.version }));

const misfits = readdirSync(join(root, 'patches'))
  .filter((name) => name.endsWith('.patch'))
  .sort()
  .flatMap(applyPatch);
if (misfits.length > 0) {
  console.error(
    `These patches do not fit livekit-client ${version}:\n${[...new Set(misfits)].join('\n')}`,
  );
  process.exit(1);
}

renameSync(join(staged, 'src/room/RTCEngine.ts'), join(staged, 'src/room/StockRTCEngine.ts'));
cpSync(join(root, 'src'), join(staged, 'src'), {
  recursive: true,
  filter: (path) => path !== join(root, 'src/test'),
});

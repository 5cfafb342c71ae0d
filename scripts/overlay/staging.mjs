// Composes staged/, and knows what was edited there since.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { root } from '../setup.mjs';
import { readOurSource, readSource, staged, stagedName, upstream, versionOf } from './files.mjs';
import { applyHunks, readPatches } from './patch-files.mjs';

/** The hash of each file as it was staged. */
const RECORD = join(staged, '.hashes.json');

const hash = (text) => text && createHash('sha256').update(text).digest('hex');
const readRecord = () => existsSync(RECORD) && JSON.parse(readFileSync(RECORD, 'utf8'));

/**
 * Leads an editor from upstream's imports of our file to the original (see src/tsconfig.json). If it
 * saw the staged copy too, it would take each class for two that do not match.
 */
function editorRedirect(file, text) {
  const name = file.replace(/\.ts$/, '');
  const original = posix.relative(posix.dirname(`staged/${file}`), name);
  const exported = /^export default /m.test(text) ? ['*', '{ default }'] : ['*'];
  return [
    `${name}.editor.ts`,
    exported.map((what) => `export ${what} from '${original}';\n`).join(''),
  ];
}

/** Upstream's source, then patches/, then our src/ on top. Hunks that do not fit are left out. */
export function compose() {
  const source = new Map([...readSource(upstream)].map(([file, text]) => [file, text.split('\n')]));
  const misfits = [];
  for (const { name, files } of readPatches()) {
    for (const [file, hunks] of files) {
      const report = (problem) => misfits.push(`patches/${name}: ${file}: ${problem}`);
      if (!source.has(file)) {
        report('no such file');
        continue;
      }
      const result = applyHunks(source.get(file), hunks);
      source.set(file, result.lines);
      result.misfits.forEach(report);
    }
  }
  const tree = new Map([...source].map(([file, lines]) => [stagedName(file), lines.join('\n')]));
  for (const [file, text] of readOurSource())
    tree.set(file, text).set(...editorRedirect(file, text));
  return { tree, misfits };
}

/** The files of staged/src that were changed or added, and that staging `tree` would not keep. */
export function editsNotIn(tree) {
  const record = readRecord();
  if (!record) return [];
  return [...readSource(staged)].filter(
    ([file, text]) => hash(text) !== record[file] && text !== tree.get(file),
  );
}

export const wasStagedAs = (file, text) => readRecord()[file] === hash(text);

export function writeStaged(tree) {
  rmSync(staged, { recursive: true, force: true });
  for (const [file, text] of tree) {
    mkdirSync(dirname(join(staged, file)), { recursive: true });
    writeFileSync(join(staged, file), text);
  }
  // src/version.ts reads the first, so the server is told upstream's version.
  writeFileSync(join(staged, 'package.json'), JSON.stringify({ version: versionOf(upstream) }));
  writeFileSync(join(staged, 'fork.json'), JSON.stringify({ version: versionOf(root) }));
  const hashes = [...tree].map(([file, text]) => [file, hash(text)]);
  writeFileSync(RECORD, JSON.stringify(Object.fromEntries(hashes)));
}

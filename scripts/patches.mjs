// Writes edits to upstream's files in staged/src back to patches/. An edit joins the patch whose
// lines it touches; any other goes to the patch named: npm run patches -- <name> [purpose]
import { readOurSource, readSource, upstream, upstreamName } from './overlay/files.mjs';
import { readPatches, writePatch } from './overlay/patch-files.mjs';
import { regenerate } from './overlay/regenerate.mjs';
import { compose, editsNotIn, wasStagedAs } from './overlay/staging.mjs';
import { exit } from './setup.mjs';

const [wanted, purpose] = process.argv.slice(2);
const name = wanted?.replace(/(\.patch)?$/, '.patch');
const patches = readPatches();
if (name && !patches.some((patch) => patch.name === name)) {
  if (!/^[\w-]+\.patch$/.test(name)) exit('Name the patch with letters, digits and dashes.');
  if (!purpose) exit(`A new patch needs a purpose: npm run patches -- ${wanted} "What it is for."`);
  patches.push({ name, purpose, files: new Map() });
  patches.sort((a, b) => (a.name < b.name ? -1 : 1));
}

const [originals, ours] = [readSource(upstream), readOurSource()];
const { tree, misfits } = compose();
const changed = new Set();

for (const [stagedFile, edited] of editsNotIn(tree)) {
  const file = upstreamName(stagedFile);
  if (ours.has(stagedFile) || !originals.has(file)) {
    exit(`staged/${stagedFile} is not upstream's. Copy it to ${stagedFile}, or undo the edit.`);
  }
  if (!wasStagedAs(stagedFile, tree.get(stagedFile))) {
    exit(
      `The patches for ${file}, or upstream's file, changed after it was staged.`,
      'Set your edit aside, run "npm run stage -- --discard", and make it again.',
    );
  }
  const patchForNew = (line) =>
    name
      ? patches.findIndex((patch) => patch.name === name)
      : exit(
          `The edit near staged/${stagedFile}:${line} touches no patch's lines.`,
          'Name a patch for it: npm run patches -- <name> [purpose]',
        );
  const before = patches.map(({ files }) => files.get(file) ?? []);
  regenerate(originals.get(file), edited, before, patchForNew).forEach((hunks, i) => {
    if (hunks === before[i]) return;
    patches[i].files.set(file, hunks);
    changed.add(patches[i]);
  });
}

changed.forEach(writePatch);
for (const patch of changed) console.log(`Updated patches/${patch.name}`);
if (changed.size === 0) console.log('staged/ holds no edit that the patches lack.');
const remaining = compose().misfits;
for (const misfit of misfits) if (!remaining.includes(misfit)) console.log(`Dropped: ${misfit}`);
await import('./stage.mjs');

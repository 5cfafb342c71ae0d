// Counts the places where the fork depends on upstream's insides. With --list, it names them.
import './stage.mjs';
import { readSource, upstream } from './overlay/files.mjs';
import { readPatches } from './overlay/patch-files.mjs';
import { codeOf, findReliance } from './overlay/reliance.mjs';
import { exit } from './setup.mjs';

const { overridden, reached, mirrored } = findReliance();
const hunks = readPatches().flatMap(({ name, files }) =>
  [...files].flatMap(([file, inFile]) => inFile.map(() => `${file} ${name}`)),
);
const lists = {
  hunks,
  'private members reached': reached,
  overrides: overridden,
  mirrors: mirrored,
};
for (const [title, list] of Object.entries(lists)) {
  console.log(`${title}: ${list.length}`);
  if (process.argv.includes('--list')) list.forEach((entry) => console.log(`  ${entry}`));
}

const source = readSource(upstream);
const unknown = mirrored.filter((target) => !codeOf(target, source));
if (unknown.length > 0) exit('These @mirrors tags name nothing in upstream:', ...unknown);

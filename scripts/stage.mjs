// Builds staged/: upstream's source, then patches/, then our src/ on top. With --discard, it does so
// even over edits made there.
import { upstream, versionOf } from './overlay/files.mjs';
import { compose, editsNotIn, writeStaged } from './overlay/staging.mjs';
import { exit } from './setup.mjs';

const { tree, misfits } = compose();
const edits = process.argv.includes('--discard') ? [] : editsNotIn(tree);
if (edits.length > 0) {
  exit(
    'Staging would overwrite your edits to:',
    ...edits.map(([file]) => `  staged/${file}`),
    'Keep them with "npm run patches", or drop them with "npm run stage -- --discard".',
  );
}
writeStaged(tree);
if (misfits.length > 0) {
  exit(`These patches do not fit livekit-client ${versionOf(upstream)}:`, ...misfits);
}

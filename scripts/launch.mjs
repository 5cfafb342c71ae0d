// Readies a fresh clone, then runs a TypeScript program: node scripts/launch.mjs <file> [arguments]
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { root, setUp } from './setup.mjs';

const [program] = process.argv.splice(2, 1);
setUp();
const require = createRequire(import.meta.url);
require('tsx/cjs');
require(join(root, program));

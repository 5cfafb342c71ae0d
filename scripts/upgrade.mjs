// Moves the pin to another livekit-client release, reapplies the patches and runs the checks.
// After mending a patch, run it again: it changes nothing twice.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { INHERITED_FIELDS, inherit } from './inherited-fields.mjs';
import { readSource, upstream } from './overlay/files.mjs';
import { installDependencies, npm, root } from './setup.mjs';

const PIN = 'livekit-client-upstream';
const CHANGES = 'upstream-changes.diff';
const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));
const minorOf = (version) => version.split('.', 2).join('.');
const install = (...args) => npm('install', '--include=dev', '--ignore-scripts', ...args);

function stop(message) {
  console.error(`\n${message}`);
  process.exit(1);
}

function editManifest(edit) {
  const manifest = readJson('package.json');
  edit(manifest);
  writeFileSync('package.json', `${JSON.stringify(manifest, null, 2)}\n`);
}

function movePin(version) {
  if (!install('--save-dev', '--save-exact', `${PIN}@npm:livekit-client@${version}`)) {
    stop(`Could not install livekit-client ${version}.`);
  }
  const inherited = readJson(`node_modules/${PIN}/package.json`);
  editManifest((manifest) => {
    for (const field of INHERITED_FIELDS) manifest[field] = inherit(inherited, field);
  });
  if (!install()) stop(`Could not install the dependencies of livekit-client ${version}.`);
}

/** Moves the pin, and shows what changed in the code that we override, reach into or mirror. */
async function movePinAndCompare(version) {
  if (!installDependencies()) stop('Could not install the current dependencies.');
  if (!npm('run', '--silent', 'stage')) stop('The current release must stage before an upgrade.');
  const { diffTargets, findReliance } = await import('./overlay/reliance.mjs');
  const targets = Object.values(findReliance()).flat();
  const before = readSource(upstream);
  movePin(version);

  const diffs = diffTargets(targets, before, readSource(upstream));
  const summary = `Upstream changed ${diffs.length} of the ${new Set(targets).size} members and functions that we rely on.`;
  const report = [`${summary}\n`, ...diffs].join('');
  writeFileSync(CHANGES, report);
  console.log(`\n${report}`);
}

/** Adds a changeset. A new minor is versioned at once, since changesets cannot count from 1000. */
function recordChange(version) {
  const { name, version: current } = readJson('package.json');
  const summary = `Carry livekit-client ${version}.`;
  if (readFileSync('CHANGELOG.md', 'utf8').includes(summary)) return;
  writeFileSync('.changeset/upstream.md', `---\n'${name}': patch\n---\n\n${summary}\n`);
  if (minorOf(version) === minorOf(current)) return;
  editManifest((manifest) => (manifest.version = `${minorOf(version)}.999`));
  if (!npm('run', 'release:version')) stop('Could not set the version.');
}

function listMentions(version) {
  const exempt = [':!CHANGELOG.md', ':!*package-lock.json'];
  const args = ['grep', '--line-number', '--fixed-strings', version, '--', ...exempt];
  const { stdout } = spawnSync('git', args, { encoding: 'utf8' });
  if (stdout) console.log(`\nThese lines still name ${version}:\n${stdout}`);
}

const [version, ...rest] = process.argv.slice(2);
if (!/^\d+\.\d+\.\d+$/.test(version) || rest.length > 0) {
  stop('Name one exact release of livekit-client, as in: npm run upgrade -- 2.26.0');
}
process.chdir(root);
const previous = readJson('package.json').devDependencies[PIN].split('@').at(-1);

if (previous === version) {
  movePin(version);
} else {
  await movePinAndCompare(version);
  listMentions(previous);
}
if (!npm('run', '--silent', 'stage')) stop('Mend the patches above, then run this command again.');
recordChange(version);
if (!npm('test')) stop(`The patches fit livekit-client ${version}, but the checks above fail.`);
console.log(`\nlivekit-client ${version} is in place. Before a release: npm run test:slow`);
if (existsSync(CHANGES)) console.log(`Read ${CHANGES}, and carry over what our code needs.`);

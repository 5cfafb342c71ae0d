// Finds, installs or builds what the other clients need.
import { copyFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { SetupError, root } from '../../bed';
import { findBySetting, findOnPath, install } from '../../bed/programs';

export const goParticipant = join(root, 'node_modules/.cache/go-participant');

/** The command for a script in ./node. Outside production, rtc-node logs at debug level. */
export const onRtcNode = (script: string) => [
  'env',
  'NODE_ENV=production',
  process.execPath,
  join(__dirname, 'node', script),
];

export function buildGoParticipant() {
  const build = ['build', '-C', join(__dirname, 'go'), '-buildvcs=false', '-o', goParticipant];
  if (!install('go', build, { CGO_ENABLED: '0' })) {
    throw new SetupError('Could not build the Go participant. It needs Go 1.26 on PATH.');
  }
}

function installPackages(folder: string) {
  const quietly = ['--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'];
  if (!install('npm', ['ci', '--prefix', join(__dirname, folder), ...quietly])) {
    throw new SetupError(`Could not install the packages of src/test/slow/clients/${folder}.`);
  }
}

export const installNodeClients = () => installPackages('node');

/** The command for a script, by default in ./workers, on the Python of this folder's environment. */
export const onPython = (folder: string, script: string) => [
  'env',
  `PYTHONPATH=${join(root, 'python')}`,
  join(folder, '.venv/bin/python'),
  resolve(__dirname, 'workers', script),
];

/** Installs a folder's package.json and, in an environment of its own, its requirements.txt. */
function installBoth(folder: string) {
  const at = (path: string) => join(__dirname, folder, path);
  const pip = ['install', '--quiet', '--disable-pip-version-check', '-r', at('requirements.txt')];
  installPackages(folder);
  if (!install('python3', ['-m', 'venv', at('.venv')]) || !install(at('.venv/bin/pip'), pip)) {
    throw new SetupError(
      `Could not install ${at('requirements.txt')}. It needs Python 3.10 or later.`,
    );
  }
}

/** The agent frameworks for Node and for Python. */
export const installFrameworks = () => installBoth('workers');

/** The oldest SDKs that the companions support. */
export const installOldestSdks = () => installBoth('oldest');

/** Puts the companion beside a folder's rtc-node, and returns the folder of packages that both are in. */
export function withCompanion(folder: string) {
  const packages = join(folder, 'node_modules');
  copyFileSync(join(root, 'dist/agent.mjs'), join(packages, 'agent.mjs'));
  return packages;
}

/** The path of a program. As root on Debian, its package is installed if it is missing. */
function findOrInstall(debianPackage: string, ...names: string[]) {
  if (!findOnPath(...names) && findOnPath('apt-get') && process.getuid?.() === 0) {
    install('apt-get', ['update', '-qq']);
    install('apt-get', ['install', '-y', '-qq', '--no-install-recommends', debianPackage], {
      DEBIAN_FRONTEND: 'noninteractive',
    });
  }
  const path = findOnPath(...names);
  if (!path) throw new SetupError(`Found no ${names[0]} on PATH. Install ${debianPackage}.`);
  return path;
}

export const findIp = () => findOrInstall('iproute2', 'ip');

export const findFirefox = () =>
  findBySetting('FIREFOX') ?? findOrInstall('firefox-esr', 'firefox', 'firefox-esr');

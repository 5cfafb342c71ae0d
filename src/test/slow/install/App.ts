import { spawnSync } from 'node:child_process';
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readdirSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { root } from '../../bed';

export type Manager = 'npm' | 'pnpm';

const readJson = (path: string) => JSON.parse(readFileSync(path, 'utf8'));
export const manifest = readJson(join(root, 'package.json'));
export const UPSTREAM: string = manifest.devDependencies['livekit-client-upstream'];

let scratch: string | undefined;

/** A new folder outside the checkout, removed when the tests end. */
function newFolder() {
  if (!scratch) {
    scratch = mkdtempSync(join(tmpdir(), 'livekit-install-'));
    process.on('exit', () => rmSync(scratch!, { recursive: true, force: true }));
  }
  return mkdtempSync(join(scratch, 'app-'));
}

/** Runs a command and returns its output. Throws with the output if it fails. */
export function run(cwd: string, command: string, ...args: string[]) {
  const options = { cwd, encoding: 'utf8', maxBuffer: 1 << 26, timeout: 900_000 } as const;
  const { status, stdout, stderr, error } = spawnSync(command, args, options);
  if (status !== 0) throw new Error(`${command} ${args.join(' ')}: ${error ?? stdout + stderr}`);
  return stdout;
}

/** A git URL for the working tree as it stands, with nothing built. */
function gitUrl() {
  const repository = newFolder();
  const files = run(root, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
  for (const file of files.split('\0').filter((name) => name && existsSync(join(root, name)))) {
    cpSync(join(root, file), join(repository, file));
  }
  const author = ['-c', 'user.name=test', '-c', 'user.email=test@example.invalid'];
  run(repository, 'git', 'init');
  run(repository, 'git', 'add', '.');
  run(repository, 'git', ...author, 'commit', '--no-gpg-sign', '--message=Snapshot');
  return `git+${pathToFileURL(repository)}#${run(repository, 'git', 'rev-parse', 'HEAD').trim()}`;
}

/** The React app in ./app, with a `livekit-client` of our choice. */
export class App {
  readonly folder = newFolder();

  constructor(readonly manager: Manager = 'npm') {
    cpSync(join(__dirname, 'app'), this.folder, { recursive: true });
  }

  path(file: string) {
    return join(this.folder, file);
  }

  write(file: string, text: string) {
    mkdirSync(dirname(this.path(file)), { recursive: true });
    writeFileSync(this.path(file), text);
  }

  /** Sets top-level fields of package.json. */
  configure(fields: object) {
    const merged = { ...readJson(this.path('package.json')), ...fields };
    this.write('package.json', JSON.stringify(merged));
  }

  add(...packages: string[]) {
    this.manage('add', ...packages);
  }

  /** Resolves every dependency afresh. */
  reinstall() {
    for (const file of ['node_modules', 'package-lock.json', 'pnpm-lock.yaml']) {
      rmSync(this.path(file), { recursive: true, force: true });
    }
    this.manage('install');
  }

  /** Fails on a peer conflict. */
  private manage(...args: string[]) {
    args.push('--prefer-offline');
    if (this.manager === 'npm') run(this.folder, 'npm', ...args, '--strict-peer-deps');
    else
      this.node(
        join(root, 'node_modules/pnpm/bin/pnpm.cjs'),
        ...args,
        '--strict-peer-dependencies',
      );
  }

  /** With TEST_UPSTREAM=1, upstream stands in for the fork. */
  addFork(source: 'a tarball' | 'a git URL') {
    if (process.env.TEST_UPSTREAM === '1') return this.add(`livekit-client@${UPSTREAM}`);
    if (source === 'a git URL') {
      const url = gitUrl();
      if (this.manager === 'pnpm') {
        this.write('pnpm-workspace.yaml', `onlyBuiltDependencies: ['${manifest.name}@${url}']\n`);
      }
      return this.add(`livekit-client@${url}`);
    }
    mkdirSync(this.path('vendor'));
    run(root, 'npm', 'pack', '--pack-destination', this.path('vendor'));
    return this.add(`livekit-client@file:vendor/${manifest.name}-${manifest.version}.tgz`);
  }

  /** Every installed copy of the SDK, ours or upstream's, as `name@version`. */
  copies(folder = this.path('node_modules')): string[] {
    if (existsSync(join(folder, 'dist/livekit-client.umd.js'))) {
      const { name, version } = readJson(join(folder, 'package.json'));
      return [`${name}@${version}`, ...this.copiesBelow(folder)];
    }
    return this.copiesBelow(folder);
  }

  private copiesBelow(folder: string) {
    return readdirSync(folder, { withFileTypes: true })
      .filter((entry) => entry.isDirectory())
      .flatMap((entry) => this.copies(join(folder, entry.name)));
  }

  node(...args: string[]) {
    return run(this.folder, process.execPath, ...args).trim();
  }

  build() {
    return this.node('node_modules/vite/bin/vite.js', 'build');
  }
}

import { spawnSync } from 'node:child_process';
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  readdirSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { ours } from '../../package/packages';

export const UPSTREAM = 'node_modules/livekit-client-upstream';

/** Stages for real, "installs" the release in next/, and lets every other command succeed. */
const NPM = `#!/bin/sh
case "$*" in
  *" stage") exec node scripts/stage.mjs ;;
  *livekit-client@*) cp -R next/. ${UPSTREAM} ;;
esac
`;

/** Our scripts in a scratch folder, around a tiny upstream. */
export class Project {
  private readonly folder = mkdtempSync(join(tmpdir(), 'livekit-overlay-'));

  constructor(files: Record<string, string>) {
    for (const path of ['scripts', 'tsconfig.json']) {
      cpSync(ours.path(path), this.path(path), { recursive: true });
    }
    const devDependencies = { 'livekit-client-upstream': 'npm:livekit-client@1.0.0' };
    const defaults = {
      'package.json': JSON.stringify({ name: 'fork', version: '1.0.1000', devDependencies }),
      'package-lock.json': '{ "packages": {} }',
      'CHANGELOG.md': '',
      '.changeset/config.json': '{}',
      'patches/.keep': '',
      [`${UPSTREAM}/package.json`]: '{ "version": "1.0.0" }',
    };
    for (const [file, text] of Object.entries({ ...defaults, ...files })) this.write(file, text);
    this.write('bin/npm', NPM, 0o755);
    for (const name of ['node_modules/diff', 'node_modules/typescript']) {
      symlinkSync(ours.path(name), this.path(name));
    }
  }

  path(file: string) {
    return join(this.folder, file);
  }

  read(file: string) {
    return readFileSync(this.path(file), 'utf8');
  }

  write(file: string, text: string, mode?: number) {
    mkdirSync(dirname(this.path(file)), { recursive: true });
    writeFileSync(this.path(file), text, { mode });
  }

  edit(file: string, from: string, to: string) {
    if (!this.read(file).includes(from)) throw new Error(`${file} lacks ${from}`);
    this.write(file, this.read(file).replace(from, to));
  }

  patches() {
    const names = readdirSync(this.path('patches')).filter((name) => name.endsWith('.patch'));
    return Object.fromEntries(names.map((name) => [name, this.read(`patches/${name}`)]));
  }

  /** Returns the script's output. Throws with it if the script fails. */
  run(script: string, ...args: string[]) {
    const { status, stdout, stderr } = spawnSync(
      process.execPath,
      [`scripts/${script}.mjs`, ...args],
      {
        cwd: this.folder,
        env: { ...process.env, PATH: this.path('bin') + delimiter + process.env.PATH },
        encoding: 'utf8',
      },
    );
    if (status !== 0) throw new Error(stdout + stderr);
    return stdout;
  }

  remove() {
    rmSync(this.folder, { recursive: true });
  }
}

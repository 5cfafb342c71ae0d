import { spawnSync } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, join } from 'node:path';

/** Something the bed needs cannot be had. The message is all that a user needs to see. */
export class SetupError extends Error {
  override name = 'SetupError';
}

export const executableSuffix = process.platform === 'win32' ? '.exe' : '';

export function isExecutable(path: string) {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

export function findOnPath(...names: string[]) {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return names
    .flatMap((name) => folders.map((folder) => join(folder, name + executableSuffix)))
    .find(isExecutable);
}

/** The program that an environment variable names, if it is set. */
export function findBySetting(variable: string) {
  const setting = process.env[variable];
  if (!setting) return undefined;
  const path = isExecutable(setting) ? setting : findOnPath(setting);
  if (!path) throw new SetupError(`${variable} is "${setting}", which is not an executable file.`);
  return path;
}

/** Runs an installer with its output on stderr, and says whether it succeeded. */
export function install(command: string, args: string[], env: NodeJS.ProcessEnv = {}) {
  const options = { stdio: [0, 2, 2], env: { ...process.env, ...env } };
  return spawnSync(command, args, options).status === 0;
}

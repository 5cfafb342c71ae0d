import { join } from 'node:path';
import { root } from '../bed';
import { onPython, withCompanion } from '../slow/clients/programs';

/** What not every SDK has. */
export type Feature =
  'node' | 'python' | 'interceptors' | 'compress' | 'sendBytes' | 'longCalls' | 'streamErrors';

export interface Sdk {
  name: string;
  has: Feature[];
  /** The command that starts an agent. */
  command: () => string[];
}

const node = (folder: string) => () => [
  ...['env', 'NODE_ENV=production', process.execPath],
  ...[join(__dirname, 'apps/agent.mjs'), withCompanion(join(root, folder))],
];
const python = (folder: string) => () =>
  onPython(join(root, folder), join(__dirname, 'apps/agent.py'));

const NEWEST: Sdk[] = [
  {
    name: 'rtc-node',
    has: ['node', 'interceptors', 'compress', 'longCalls', 'streamErrors'],
    command: node('src/test/rtc-node'),
  },
  {
    name: 'Python',
    has: ['python', 'interceptors', 'compress', 'longCalls', 'streamErrors', 'sendBytes'],
    command: python('python'),
  },
];

const OLDEST: Sdk[] = [
  {
    name: 'the oldest rtc-node',
    has: ['node', 'compress', 'longCalls', 'streamErrors'],
    command: node('src/test/slow/clients/oldest'),
  },
  { name: 'the oldest Python', has: ['python'], command: python('src/test/slow/clients/oldest') },
];

/** The slow suite sets TEST_SDKS. */
export const ARE_OLDEST = process.env.TEST_SDKS === 'oldest';
export const SDKS = ARE_OLDEST ? OLDEST : NEWEST;

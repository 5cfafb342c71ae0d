import { join } from 'node:path';
import { type Server, root, until } from '../../bed';
import { ForeignClient } from './ForeignClient';
import { onPython, withCompanion } from './programs';

const onNode = (folder: string) => [
  ...['env', 'NODE_ENV=production', process.execPath],
  ...[join(__dirname, 'workers/puppet.mjs'), withCompanion(folder)],
];

export const SDKS = {
  'rtc-node 1.x': () => onNode(join(root, 'src/test/rtc-node')),
  'rtc-node 0.13': () => onNode(join(__dirname, 'workers')),
  Python: () => onPython(join(root, 'python'), 'puppet.py'),
};

export interface PuppetSettings {
  /** Turns E2EE on. */
  key?: string;
  /** When it calls `reliable()`: before it connects, or afterwards and twice. */
  companion?: 'before' | 'after' | 'never';
}

/** ./workers/puppet.mjs or puppet.py, with the identity `agent`. */
export class Puppet extends ForeignClient {
  private commands = 0;

  static async join(
    server: Server,
    room: string,
    sdk: keyof typeof SDKS,
    settings: PuppetSettings = {},
  ) {
    const token = await server.token(room, 'agent', {}, 'agent');
    const puppet = new Puppet([...SDKS[sdk](), JSON.stringify(settings), server.url, token]);
    await puppet.reported('connected');
    return puppet;
  }

  /** Runs one of its commands to the end. */
  async do(name: string, argument: object = {}) {
    const id = `${++this.commands}`;
    this.command(id, `${name} ${JSON.stringify(argument)}`);
    const find = () => this.reports.find(({ event, from }) => event === 'done' && from === id);
    const { value, error } = JSON.parse((await until(`it has done ${name}`, find, 120_000)).text!);
    if (error) throw new Error(`${name} failed: ${error}`);
    return value;
  }

  texts(event: string, from?: string) {
    return this.reports
      .filter((report) => report.event === event && (!from || report.from === from))
      .map(({ text }) => text);
  }

  kill() {
    this.child.kill('SIGKILL');
  }
}

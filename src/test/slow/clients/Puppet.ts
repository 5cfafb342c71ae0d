import { once } from 'node:events';
import { join } from 'node:path';
import { type Server, root } from '../../bed';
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
  /** In Node: gives the companion the output that `hum` plays on, and reports its `away` and `back`. */
  waits?: boolean;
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
    const signal = AbortSignal.timeout(120_000);
    while (!find()) {
      if (this.child.stdout.closed) throw new Error(`It exited:\n${this.log.join('\n')}`);
      await once(this.changes, 'news', { signal }).catch(() => {
        throw new Error(`Waited in vain until it has done ${name}`);
      });
    }
    const { value, error } = JSON.parse(find()!.text!);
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

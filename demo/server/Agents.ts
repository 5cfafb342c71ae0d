import { type ChildProcess, spawn } from 'node:child_process';
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { installRtcNode } from '../../scripts/agent-tools.mjs';
import { root } from '../../src/test/bed/builds';
import { SetupError } from '../../src/test/bed/programs';
import type { Tickets } from '../api';

const PACKAGES = join(root, 'src/test/rtc-node/node_modules');

/** ./agent.mjs, in a process that ends with its stdin. */
export class Agents {
  private readonly child: ChildProcess;

  static async install() {
    if (!(await installRtcNode())) throw new SetupError('The agent needs @livekit/rtc-node.');
    copyFileSync(join(root, 'dist/agent.mjs'), join(PACKAGES, 'agent.mjs'));
  }

  constructor(url: string, { stock, fork }: Tickets) {
    const args = [join(__dirname, 'agent.mjs'), PACKAGES, url, stock.token, fork.token];
    const env = { ...process.env, NODE_ENV: 'production' };
    this.child = spawn(process.execPath, args, { env, stdio: ['pipe', 'ignore', 'inherit'] });
    this.child.stdin!.on('error', () => {});
  }

  say(n: string, text: string) {
    this.child.stdin!.write(`${JSON.stringify([n, text])}\n`);
  }

  close() {
    this.child.stdin!.end();
  }
}

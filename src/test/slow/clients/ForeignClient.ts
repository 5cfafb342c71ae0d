import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { createInterface } from 'node:readline';
import { until } from '../../bed';

type AgentEvent = 'roomEvent' | 'said' | 'chat' | 'sound' | 'hangUp';
type PuppetEvent = 'begun' | 'listed' | 'failed' | 'done';

interface Report {
  event: 'connected' | 'reconnected' | 'data' | 'stream' | AgentEvent | PuppetEvent;
  text?: string;
  from?: string;
}

/**
 * A participant in a process of its own, whose last two arguments are a URL and a token. It takes one
 * command a line on stdin and leaves when that ends. It prints a JSON {@link Report} a line; all else
 * that it prints is its SDK's warnings and errors. All but the agent publish "hello" the moment they
 * connect, and answer the RPC method "echo".
 */
export class ForeignClient {
  readonly reports: Report[] = [];
  readonly log: string[] = [];
  protected readonly child: ChildProcessWithoutNullStreams;
  /** Emits `news` with each line, and when the process has ended. */
  protected readonly changes = new EventEmitter().setMaxListeners(0);
  private readonly closed: Promise<unknown>;

  constructor([program, ...args]: string[]) {
    this.child = spawn(program, args);
    this.closed = once(this.child, 'close');
    this.child.on('close', () => this.changes.emit('news'));
    for (const output of [this.child.stdout, this.child.stderr]) {
      createInterface(output).on('line', (line) => {
        if (line.startsWith('{"event"')) this.reports.push(JSON.parse(line));
        else this.log.push(line);
        this.changes.emit('news');
      });
    }
  }

  command(name: string, text = '') {
    this.child.stdin.write(`${name} ${text}\n`);
  }

  /** Waits for a report of `event`, with this `text` if one is given. */
  reported(event: Report['event'], text?: string) {
    const matches = (report: Report) => report.event === event && (!text || report.text === text);
    return until(
      `the client reports ${event} ${text ?? ''}`,
      () => {
        if (this.child.exitCode !== null) throw new Error(`It exited:\n${this.log.join('\n')}`);
        return this.reports.find(matches);
      },
      60_000,
    );
  }

  async leave() {
    this.child.stdin.end();
    await this.closed;
  }
}

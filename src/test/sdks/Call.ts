import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Bed, type Peer, type PeerOptions, until } from '../bed';
import { Puppet } from '../slow/clients/Puppet';
import type { Sdk } from './sdks';
import type { Step } from './steps';

/**
 * `user` is a page on our build, and `listener` a hidden one on upstream. `other` is a second agent,
 * which never has the companion.
 */
export type Name = 'agent' | 'user' | 'listener' | 'other';
export type Script = Partial<Record<Name, Step[]>>;

/** An app of ./apps, in a page or in a process. */
interface Member {
  do(command: string, argument?: object): Promise<any>;
  /** Its warnings and errors since this was last called. */
  takeLog(): string[];
  close(): unknown;
}

export interface CallSettings {
  hasCompanion: boolean;
  /** Turns E2EE on. */
  key?: string;
  /** Leaves out `listener` and `other`. */
  isPrivate?: boolean;
}

const STACK_FRAME = /^\s+at /;

/** Without the time and the process, which rtc-node's logger adds. */
function plainLine(line: string) {
  if (!line.startsWith('{"level"')) return line;
  const { level, msg } = JSON.parse(line);
  return `${level} ${msg}`;
}

/** One room, in which scripts are played one after another. */
export class Call {
  user!: Peer;
  private readonly members = new Map<Name, Member>();
  private readonly folder = mkdtempSync(join(tmpdir(), 'livekit-call-'));
  private readonly room: string;
  private rounds = 0;

  constructor(
    private readonly bed: Bed,
    private readonly sdk: Sdk,
    private readonly settings: CallSettings,
  ) {
    this.room = bed.newRoom();
  }

  /** The agent is first, so that its interceptors are there before anyone can be greeted. */
  async start() {
    const { hasCompanion, isPrivate, key } = this.settings;
    await Promise.all([this.addAgent('agent', hasCompanion), isPrivate || this.addAgent('other')]);
    [this.user] = await Promise.all([
      this.addPage('user', { e2ee: key ? { key } : undefined }),
      isPrivate || this.addPage('listener', { build: 'stock', grants: { hidden: true } }),
    ]);
    await this.acquaint();
    if (hasCompanion) await until('the link has begun', () => this.isLinked());
    await this.settle();
  }

  get names() {
    return [...this.members.keys()];
  }

  async play(script: Script) {
    for (const [name, steps] of Object.entries(script))
      await this.members.get(name as Name)!.do('play', { steps: JSON.stringify(steps) });
  }

  /**
   * Waits until everyone has read all that was sent, and each of `addressees` at least one message.
   * Returns those who waited in vain.
   */
  async settle(addressees: Name[] = [], senders: Name[] = []) {
    const markers = [...new Set<Name>(['agent', 'user', ...senders])];
    const round = ++this.rounds;
    const markOf = (name: Name) => `${name} ${round}`;
    const stuck = await Promise.all(
      [...this.members].map(async ([name, member]) => {
        if (markers.includes(name)) await member.do('end', { mark: markOf(name) });
        const marks = markers.filter((marker) => marker !== name).map(markOf);
        const count = addressees.includes(name) ? 1 : 0;
        return (await member.do('settle', { marks, count })) ? [] : [name];
      }),
    );
    return stuck.flat();
  }

  /**
   * Whether the agent confirms a message, as only a link lets it. If so, the page has also been told
   * the fate of what it sent before.
   */
  isLinked() {
    return this.user.run(
      ({ room: { localParticipant } }) =>
        new Promise<boolean>((resolve, reject) => {
          const onDelivery = ({ done, confirmed }) => {
            if (done || confirmed.length > 0) resolve(confirmed.includes('agent'));
          };
          const options = { reliable: true, topic: 'end', destinationIdentities: ['agent'] };
          localParticipant.publishData(new Uint8Array(1), { ...options, onDelivery }).catch(reject);
          setTimeout(resolve, 10_000, false);
        }),
    );
  }

  told(name: Name) {
    return this.members.get(name)!.do('told');
  }

  /** What each has observed since this was last called. */
  async report() {
    const reports = [...this.members].map(async ([name, member]) => [
      name,
      { ...(await member.do('report')), log: member.takeLog() },
    ]);
    return Object.fromEntries(await Promise.all(reports));
  }

  /** How many bytes the user's data channels have carried since this was last called. */
  takeCost() {
    return this.user.run(({ wire: { read, written } }) =>
      [...read.splice(0), ...written.splice(0)].reduce((sum, { length }) => sum + length, 0),
    );
  }

  async close() {
    await Promise.all([...this.members.values()].map((member) => member.close()));
    rmSync(this.folder, { recursive: true });
  }

  private async addAgent(name: Name, hasCompanion = false) {
    const { server } = this.bed;
    const settings = JSON.stringify({ hasCompanion, key: this.settings.key, folder: this.folder });
    const token = await server.token(this.room, name, {}, 'agent');
    const puppet = new Puppet([...this.sdk.command(), settings, server.url, token]);
    this.members.set(name, {
      do: (command, argument) => puppet.do(command, argument),
      takeLog: () =>
        puppet.log
          .splice(0)
          .filter((line) => !STACK_FRAME.test(line))
          .map(plainLine),
      close: () => puppet.kill(),
    });
    await puppet.reported('connected');
  }

  private async addPage(name: Name, options: PeerOptions) {
    const peer = await this.bed.open(this.room, name, { ...options, direct: true });
    this.members.set(name, {
      do: (command, argument) =>
        peer.run(({ notes }, [method, given]) => notes.app[method](given), [command, argument]),
      takeLog: () => [
        ...peer.pageErrors.splice(0),
        ...peer.consoleLines
          .splice(0)
          .filter(({ level }) => level === 'warning' || level === 'error')
          // What follows the message names the room and the session.
          .map(({ level, text }) => `${level} ${text.replace(/ \{room.*/s, '')}`),
      ],
      close: () => peer.close(),
    });
    await peer.addModule(join(__dirname, 'apps/App.mjs'), 'apps');
    await peer.run(({ sdk, room, notes, wire }, isUser) => {
      if (isUser) wire.record();
      const toFile = (file, bytes) => new File([bytes], file, { type: 'image/png' });
      notes.app = new globalThis.apps.App(sdk, room, toFile);
      notes.app.serve();
    }, name === 'user');
    await peer.connect();
    return peer;
  }

  private async acquaint() {
    for (const [name, member] of this.members) {
      const visible = this.names.filter((other) => other !== name && other !== 'listener');
      await until(`${name} lists ${visible}`, async () => {
        const listed = await member.do('listed');
        return visible.every((other) => listed.includes(other));
      });
    }
  }
}

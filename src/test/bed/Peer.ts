import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { VideoGrant } from 'livekit-server-sdk';
import type { ConsoleMessage, JSHandle, Page } from 'playwright-core';
import { Link } from './Link';
import type { Server } from './Server';
import type { Site } from './Site';
import type { Tabs } from './Tabs';
import { type Build, distOf } from './builds';
import { bundle } from './bundle';
import type * as PageScript from './page';
import type { Probe, ProbeSetup, SendOptions } from './page/Probe';
import type * as Sdk from './sdk';
import { until } from './until';

declare const bed: typeof PageScript;
declare const LivekitClient: typeof Sdk;

export interface PeerOptions {
  /** `fork` by default. */
  build?: Build;
  /** Which bundle of the build the page loads. `esm` by default, since that is what apps ship. */
  format?: 'esm' | 'umd';
  options?: Sdk.RoomOptions;
  grants?: VideoGrant;
  /** The participant's kind, which its token states. */
  kind?: 'agent';
  /** Runs in the page before the SDK loads. It sees no variable of the caller's. */
  beforeSdk?: () => unknown;
  /** Turns E2EE on. The worker comes from the peer's own build unless `worker` names another. */
  e2ee?: { key?: string; worker?: Build };
  /** Bypasses the link, so that the relay costs nothing and faults have no effect. */
  direct?: boolean;
  /** Reconnects at a fixed pace, in place of the default back-off. */
  retry?: ProbeSetup['retry'];
  /** Loads the `./core` entry point, and makes the room with the `rpc` extension alone. */
  core?: boolean;
}

export interface Surroundings {
  tabs: Tabs;
  site: Site;
  server: Server;
}

/** A participant in a page of its own, behind a link of its own. */
export class Peer {
  /** Uncaught exceptions and unhandled rejections. */
  readonly pageErrors: string[] = [];
  readonly consoleLines: { level: string; text: string }[] = [];
  private probe!: JSHandle<Probe>;
  private closed = false;

  private constructor(
    private readonly surroundings: Surroundings,
    readonly roomName: string,
    readonly identity: string,
    private readonly settings: PeerOptions,
    readonly page: Page,
    readonly link: Link,
  ) {
    page.on('pageerror', this.recordError).on('console', this.recordLine);
  }

  private readonly recordError = (error: Error) => this.pageErrors.push(error.stack || `${error}`);

  private readonly recordLine = (line: ConsoleMessage) => {
    this.consoleLines.push({ level: line.type(), text: line.text() });
    if (process.env.PAGE_LOG) console.log(`[${this.identity}] ${line.text()}`);
  };

  /** A peer that is ready to connect. */
  static async open(around: Surroundings, room: string, identity: string, options: PeerOptions) {
    const page = await around.tabs.take(around.site.url);
    const link = await Link.open(around.server.port);
    const peer = new Peer(around, room, identity, options, page, link);
    await peer.prepare();
    return peer;
  }

  /** Loads the page afresh, with a new room that is not yet connected. */
  async load() {
    await this.page.goto(this.surroundings.site.url);
    await this.prepare();
  }

  private async prepare() {
    const { server } = this.surroundings;
    const { build = 'fork', options = {}, grants, kind, e2ee, direct, retry, core } = this.settings;

    await this.addModule(join(__dirname, 'page/index.ts'), 'bed');
    if (!direct) {
      await this.page.evaluate(
        ([from, to]) => bed.rerouteCandidates(from, to),
        [server.port, this.link.relayPort],
      );
    }
    if (this.settings.beforeSdk) await this.page.evaluate(this.settings.beforeSdk);
    await this.loadSdk();
    const setup: ProbeSetup = {
      url: direct ? server.url : this.link.url,
      token: await server.token(this.roomName, this.identity, grants, kind),
      options,
      retry,
      core,
      e2ee: e2ee && {
        key: e2ee.key,
        workerUrl: this.urlOf(e2ee.worker ?? build, 'livekit-client.e2ee.worker.js'),
      },
    };
    this.probe = await this.page.evaluateHandle(
      (given) => new bed.Probe(LivekitClient, bed.wire, given as ProbeSetup),
      setup as unknown,
    );
    if (e2ee) await this.run((probe) => probe.enableEncryption());
  }

  private async loadSdk() {
    const { build = 'fork', format = 'esm', core } = this.settings;
    if (core) {
      const url = this.surroundings.site.script(`${build}/core.js`, () =>
        bundle(join(distOf(build), 'core/core.mjs'), 'LivekitClient'),
      );
      await this.page.addScriptTag({ url });
    } else if (format === 'umd') {
      await this.page.addScriptTag({ url: this.urlOf(build, 'livekit-client.umd.js') });
    } else {
      const url = this.urlOf(build, 'livekit-client.esm.mjs');
      // As text, or tsx would rewrite the import for Node.
      await this.page.evaluate(`import('${url}').then((sdk) => { window.LivekitClient = sdk; })`);
    }
  }

  private urlOf(build: Build, file: string) {
    const read = () => readFileSync(join(distOf(build), file));
    return this.surroundings.site.script(`${build}/${file}`, read);
  }

  /** Bundles a module and gives the page its exports as the global `globalName`. */
  async addModule(entry: string, globalName: string) {
    const url = this.surroundings.site.script(`${globalName}.js`, () => bundle(entry, globalName));
    await this.page.addScriptTag({ url });
  }

  /** Runs `script` in the page. It sees its two arguments, and no variable of the caller's. */
  run<Result, Arg = undefined>(script: (probe: Probe, arg: Arg) => Result, arg?: Arg) {
    return this.probe.evaluate(script as never, arg) as Promise<Awaited<Result>>;
  }

  /** Waits until `condition` is truthy in the page, and returns its value. */
  until<Result, Arg = undefined>(
    condition: (probe: Probe, arg: Arg) => Result,
    arg?: Arg,
    timeout?: number,
  ) {
    const what = `${this.identity} sees ${condition} ${JSON.stringify(arg) ?? ''}`;
    return until(what, () => this.run(condition, arg), timeout);
  }

  connect() {
    return this.run(({ connect }) => connect());
  }

  disconnect() {
    return this.run(({ room }) => room.disconnect());
  }

  simulate(scenario: Sdk.SimulationScenario) {
    return this.run(({ room }, name) => room.simulateScenario(name), scenario);
  }

  /** Publishes `count` numbered messages, awaiting each. */
  send(count = 1, options: SendOptions = {}) {
    return this.run(
      async ({ send }, given) => {
        for (let i = 0; i < given.count; i++) await send(given.options);
      },
      { count, options },
    );
  }

  sent() {
    return this.run(({ sent }) => sent);
  }

  received() {
    return this.run(({ received }) => received);
  }

  /** The recorded room events, all of them or those with the given names. */
  events(...names: string[]) {
    return this.run(
      ({ events }, wanted) => events.filter(({ name }) => !wanted.length || wanted.includes(name)),
      names,
    );
  }

  async close() {
    if (this.closed) return;
    this.closed = true;
    this.page.off('pageerror', this.recordError).off('console', this.recordLine);
    await this.surroundings.tabs.giveBack(this.page);
    this.link.close();
  }
}

import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import type { JSHandle, Page } from 'playwright-core';
import { type Bed, Link, bundle, distOf, root, until } from '../../bed';
import type * as Routing from '../../bed/page/rerouteCandidates';
import type * as Sdk from '../../bed/sdk';

declare const routing: typeof Routing;
declare const voiceApp: { start(settings: object): Promise<Sdk.Room> };

const built = (file: string) => join(distOf('fork'), file);

function bundleApp() {
  const [, example] = /^```jsx\n(.*?)^```/ms.exec(
    readFileSync(join(root, 'docs/agents.md'), 'utf8'),
  )!;
  writeFileSync(join(__dirname, 'node/node_modules/TypedLines.jsx'), example);
  return buildSync({
    entryPoints: [join(__dirname, 'node/voiceApp.jsx')],
    alias: { 'livekit-client': built('livekit-client.esm.mjs') },
    globalName: 'voiceApp',
    jsx: 'automatic',
    bundle: true,
    write: false,
  }).outputFiles[0].text;
}

/** ./node/voiceApp.jsx in a page, behind a link of its own. */
export class VoiceApp {
  private constructor(
    private readonly page: Page,
    readonly link: Link,
    private readonly room: JSHandle<Sdk.Room>,
  ) {}

  static async open({ context, server, site }: Bed, roomName: string, key?: string) {
    const [page, link] = await Promise.all([context.newPage(), Link.open(server.port)]);
    await page.goto(site.url);
    const reroute = join(root, 'src/test/bed/page/rerouteCandidates.ts');
    await page.addScriptTag({ content: bundle(reroute, 'routing') });
    await page.evaluate(
      ([from, to]) => routing.rerouteCandidates(from, to),
      [server.port, link.relayPort],
    );
    await page.addScriptTag({ url: site.script('voiceApp.js', bundleApp) });
    const room = await page.evaluateHandle((settings) => voiceApp.start(settings), {
      serverUrl: link.url,
      participantToken: await server.token(roomName, 'user'),
      key,
      workerUrl: site.script('worker.js', () =>
        readFileSync(built('livekit-client.e2ee.worker.js')),
      ),
    });
    return new VoiceApp(page, link, room);
  }

  /** Waits until the app shows this state. The app hangs up when `useAgent` fails. */
  shows(what: 'connection' | 'agent', state: RegExp) {
    return until(
      `the app shows the ${what} as ${state}`,
      async () => {
        if (await this.room.evaluate((room) => room.state === 'disconnected' && !!room.name)) {
          throw new Error('The app has hung up');
        }
        return state.test((await this.page.textContent(`#${what}`))!);
      },
      60_000,
    );
  }

  /** Waits for the transcription `last`, and returns all that are shown. */
  async transcriptUpTo(last: string) {
    await this.page.getByRole('list').getByText(last, { exact: true }).waitFor();
    return this.transcript();
  }

  transcript() {
    return this.page.locator('li').allTextContents();
  }

  text(selector: string) {
    return this.page.locator(selector).allTextContents();
  }

  async type(line: string) {
    await this.page.fill('input', line);
    await this.page.press('input', 'Enter');
    await until('the form is reset', async () => !(await this.page.inputValue('input')));
  }

  seesAgent() {
    const isListed = () => this.room.evaluate((room) => room.remoteParticipants.size);
    return until('the agent is in the room', isListed, 60_000);
  }

  failNode() {
    return this.room.evaluate((room) => room.simulateScenario('node-failure'));
  }

  sid() {
    return this.room.evaluate(({ localParticipant }) => localParticipant.sid);
  }

  microphoneSid() {
    return until('the microphone is published', () =>
      this.room.evaluate(
        ({ localParticipant }) => [...localParticipant.trackPublications.keys()][0],
      ),
    );
  }

  /** Waits until an audio element of the page plays something other than silence. */
  playsSound() {
    return until('the app plays sound', () =>
      this.page.evaluate(async () => {
        const element = document.querySelector('audio');
        const stream = element?.srcObject as MediaStream | undefined;
        if (!stream?.active || element!.paused) return false;
        const context = new AudioContext();
        const analyser = context.createAnalyser();
        context.createMediaStreamSource(stream).connect(analyser);
        await new Promise((resolve) => setTimeout(resolve, 300));
        const samples = new Float32Array(analyser.fftSize);
        analyser.getFloatTimeDomainData(samples);
        await context.close();
        return samples.some((sample) => sample > 0.05);
      }),
    );
  }

  /** From now on, counts the seconds for which the page's audio element plays sound. */
  async timeSound() {
    const meter = await this.page.evaluateHandle(() => {
      const [context, meter] = [new AudioContext(), { seconds: 0 }];
      const analyser = new AnalyserNode(context, { fftSize: 256 });
      const samples = new Float32Array(analyser.fftSize);
      let [tapped, last] = [undefined as unknown, performance.now()];
      setInterval(() => {
        const element = document.querySelector('audio');
        const track = (element?.srcObject as MediaStream | null)?.getAudioTracks()[0];
        if (track && track !== tapped)
          context.createMediaStreamSource(new MediaStream([(tapped = track)])).connect(analyser);
        analyser.getFloatTimeDomainData(samples);
        const isSound = element?.paused === false && samples.some((sample) => sample > 0.05);
        if (isSound) meter.seconds += (performance.now() - last) / 1000;
        last = performance.now();
      }, 20);
      return meter;
    });
    return () => meter.evaluate(({ seconds }) => seconds);
  }

  async close() {
    await this.page.close();
    this.link.close();
  }
}

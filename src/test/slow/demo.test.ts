import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { request } from 'node:http';
import { expect } from 'chai';
import type { Browser, Page } from 'playwright-core';
import { launchChromium, root, sleep, until } from '../bed';

describe('the demo', () => {
  let demo: ChildProcess;
  let url: URL;

  before(async () => {
    // What `npm start` runs once the build is there.
    demo = spawn(process.execPath, ['--import=tsx', 'demo/main.ts'], {
      cwd: root,
      stdio: ['ignore', 'pipe', 'inherit'],
    });
    let output = '';
    demo.stdout!.on('data', (text) => (output += text));
    url = new URL(await until('it prints its URL', () => /http:\S+/.exec(output)?.[0]));
  });

  after(() => demo.kill());

  describe('page', () => {
    const pageErrors: Error[] = [];
    let browser: Browser;
    let page: Page;

    const count = async (build: string, name: string) =>
      Number(await page.textContent(`#${build} [data-count=${name}]`));
    const button = (name: string) => page.getByRole('button', { name });
    const stateIs = (build: string, end: string, state: RegExp) =>
      page.locator(`#${build} [data-end=${end}]`, { hasText: state }).waitFor();
    const latestVerdict = (build: string, verdict: RegExp) =>
      page.locator(`#log tr:first-child [data-build=${build}] b`, { hasText: verdict }).waitFor();

    const latestChat = (build: string, note: RegExp) =>
      page.locator(`#${build} .chat li:last-child small`, { hasText: note }).waitFor();
    const agentStatus = (build: string) => page.textContent(`#${build} .call h3 b`);

    const lines = (build: string) =>
      page.locator(`#${build} .call li:not(.typed) span`).allTextContents();
    const presenceIs = (text: RegExp) =>
      page.locator('#fork .presence', { hasText: text }).waitFor();
    const listenTo = (name: string) =>
      page.getByRole('radiogroup', { name: "Agent's voice" }).getByRole('radio', { name }).check();

    /** The builds whose frames play any sound in the next second. */
    async function audible() {
      const peaks = page.frames().map(async (frame) => {
        const peak = await frame.evaluate(async () => {
          const audio = document.querySelector('audio');
          if (!audio?.srcObject || audio.paused || audio.muted || !audio.volume) return 0;
          const context = new AudioContext();
          const analyser = new AnalyserNode(context, { fftSize: 32768 });
          context.createMediaStreamSource(audio.srcObject as MediaStream).connect(analyser);
          await new Promise((resolve) => setTimeout(resolve, 1000));
          const samples = new Float32Array(analyser.fftSize);
          analyser.getFloatTimeDomainData(samples);
          await context.close();
          return Math.max(...samples);
        });
        return peak > 0.05 ? [/(\w+)\.html/.exec(frame.url())![1]] : [];
      });
      return (await Promise.all(peaks)).flat();
    }

    const hearOnly = (build: string) =>
      until(`only ${build} is heard`, async () => (await audible()).join() === build);

    async function flowing(...builds: string[]) {
      for (const build of builds) {
        const before = await count(build, 'delivered');
        await until(
          `${build} delivers`,
          async () => (await count(build, 'delivered')) > before + 2,
        );
      }
    }

    before(async () => {
      browser = await launchChromium();
      page = await browser.newPage();
      page.on('pageerror', (error) => pageErrors.push(error));
      await page.goto(url.href);
      await flowing('stock', 'fork');
    });

    after(() => browser.close());

    it("shows a newcomer's first words with no sender on upstream only", async () => {
      // The server announces joins every 3 s, so upstream can be lucky, but not every second.
      await until('upstream shows a message with no sender', async () => {
        await button('Add a newcomer').click();
        await sleep(1000);
        return count('stock', 'unnamed');
      });
      await until('the newcomers have left', () => page.frames().length === 7);
      expect(await count('fork', 'unnamed')).to.equal(0);
      await latestVerdict('fork', /^All \d+ arrived/);
    });

    it('drops signalling by keyboard alone, and both builds resume', async () => {
      for (let i = 0; i < 6; i++) await page.keyboard.press('Shift+Tab');
      expect(await page.textContent(':focus')).to.contain('Drop signalling');
      await page.keyboard.press('Enter');
      await stateIs('stock', 'sender', /resuming/);
      await stateIs('stock', 'sender', /^connected/);
      await latestVerdict('stock', /^All \d+ arrived/);
      await latestVerdict('fork', /^All \d+ arrived/);
    });

    it('is silent until an agent is chosen, and then plays that one', async () => {
      await until('both agents speak', async () => (await lines('stock')).length > 1);
      expect(await audible()).to.eql([]);
      await listenTo('upstream');
      await hearOnly('stock');
      await listenTo('off');
      expect(await audible()).to.eql([]);
      await listenTo('fork');
      await hearOnly('fork');
    });

    it("holds the fork's agent while the user is away, and upstream's talks on", async () => {
      await button('Go offline').click();
      await presenceIs(/User away waiting/);
      const [held, before] = [await lines('fork'), await lines('stock')];
      await presenceIs(/User away waiting 1\d s/);
      expect(await lines('fork')).to.eql(held);
      expect((await lines('stock')).length).to.be.above(before.length + 2);
      expect(await audible()).to.eql([]);

      await button('Come back online').click();
      await presenceIs(/User back waited \d\d s/);
      await hearOnly('fork');
      const next = page.locator('#fork .call li:not(.typed)').nth(held.length);
      await next.and(page.locator('.heard')).waitFor();
      const talkedOn = await lines('stock');
      expect(await next.locator('span').textContent()).to.equal(talkedOn[held.length]);
      expect(talkedOn.length).to.be.above((await lines('fork')).length + 2);
      expect(await count('fork', 'missing')).to.equal(0);
      for (const end of ['sender', 'caller']) await stateIs('stock', end, /^connected/);
      await flowing('stock', 'fork');
    });

    it('takes the receiver offline until it is brought back', async () => {
      await page.getByRole('radio', { name: 'receiver' }).check();
      await button('Go offline').click();
      await until('messages wait', async () => (await count('fork', 'waiting')) > 7);
      await stateIs('stock', 'receiver', /resuming/);
      await latestChat('fork', /^✓ /);
      await button('Come back online').click();
      await latestChat('fork', /delivered/);
      await flowing('stock', 'fork');
      await latestVerdict('fork', /^All \d+ arrived/);
      expect(await count('fork', 'late')).to.be.above(2);
      await page.getByRole('radio', { name: 'sender' }).check();
      await stateIs('stock', 'receiver', /^connected/);
    });

    it('switches the network, and the fork is back before upstream has noticed', async () => {
      await button('Switch network').click();
      // Its resume can be over between two updates of the page, but the backlog lasts.
      await until('messages wait', async () => (await count('fork', 'waiting')) > 4);
      await flowing('fork');
      expect(await page.textContent('#stock [data-end=sender]')).to.equal('connected');
      await latestVerdict('fork', /^All \d+ arrived/);
      await stateIs('stock', 'sender', /resuming|rejoining/);
      for (const end of ['sender', 'caller']) await stateIs('stock', end, /^connected/);
      await flowing('stock');
    });

    it('ticks a typed line, and shows it as text', async () => {
      await page.getByRole('textbox').fill('<b>hello</b>');
      await page.keyboard.press('Enter');
      await page.locator('#fork .chat li', { hasText: '<b>hello</b> ✓✓ delivered' }).waitFor();
      await latestChat('stock', /^✓ sent$/);
      for (const [build, tick] of Object.entries({ fork: '✓✓ delivered', stock: '✓ sent' })) {
        const hasText = `You: <b>hello</b> ${tick}, answered`;
        await page.locator(`#${build} .call li`, { hasText }).waitFor();
      }
    });

    it('keeps the agent and its whole transcript on the fork only', async () => {
      await button('Go offline').click();
      await button('Rejoin').click();
      for (const build of ['stock', 'fork']) await stateIs(build, 'caller', /rejoining/);
      await stateIs('stock', 'sender', /rejoining/);
      const missing = await count('stock', 'missing');
      const said = (await lines('stock')).length;
      await until('upstream talks on', async () => (await lines('stock')).length > said + 1);
      await button('Come back online').click();

      await until('upstream lacks a line', async () => (await count('stock', 'missing')) > missing);
      await page
        .locator('#fork .call li.typed small', { hasText: 'no answer' })
        .first()
        .waitFor({ state: 'detached' });
      await until(
        'the fork has caught up',
        async () => (await page.locator('#fork .call li.coming').count()) < 2,
      );
      expect(await count('fork', 'missing')).to.equal(0);
      expect(await agentStatus('stock')).to.equal('seen to leave');
      expect(await agentStatus('fork')).to.equal('in the call');
      await stateIs('stock', 'sender', /^connected/);
      await flowing('stock', 'fork');
    });

    for (const fault of ['Rejoin', 'Restart the server', 'Close the channel']) {
      it(`shows silent loss on upstream only after "${fault}"`, async () => {
        await button(fault).click();
        await latestVerdict('stock', /silently lost/);
        await flowing('fork');
        await latestVerdict('fork', /^All \d+ arrived/);
        await latestChat('fork', /delivered/);
        await stateIs('stock', 'sender', /^connected/);
        await stateIs('stock', 'receiver', /^connected/);
        await hearOnly('fork');
      });
    }

    it('charges what the closed channel goes on losing to it, and not to a later fault', async () => {
      const lostIn = async (row: number) =>
        parseInt((await page.textContent(`#log tr:nth-child(${row}) [data-build=stock] b`))!);
      const before = await lostIn(1);
      await button('Drop signalling').click();
      await latestVerdict('stock', /^\d+ waiting/);
      const sent = await count('stock', 'waiting');
      await until('the loss grows', async () => (await lostIn(2)) > before + sent + 10);
      expect(await page.textContent('#log tr:first-child [data-build=stock] b')).not.to.match(
        /lost/,
      );
    });

    it('accounts for every message, and draws the lost ones', async () => {
      await button('Pause').click();
      await until('all that the fork sent has arrived', async () => {
        const arrived = (await count('fork', 'delivered')) + (await count('fork', 'late'));
        return arrived === (await count('stock', 'sent'));
      });
      expect(await count('fork', 'duplicated')).to.equal(0);
      expect(await count('fork', 'reordered')).to.equal(0);

      const showsRed = (build: string) =>
        page.$eval(`#${build} canvas`, (canvas: HTMLCanvasElement) => {
          const { data } = canvas.getContext('2d')!.getImageData(0, 0, canvas.width, canvas.height);
          return data.some(
            (red, i) => i % 4 === 0 && red > 190 && data[i + 1] < 50 && data[i + 3] > 200,
          );
        });
      expect([await showsRed('stock'), await showsRed('fork')]).to.eql([true, false]);
      await until('the agent is silent too', async () => (await audible()).length === 0);
      expect(pageErrors).to.eql([]);
      expect(await page.textContent('#problem')).to.equal('');
    });

    it('fits a screen 320 pixels wide', async () => {
      await page.setViewportSize({ width: 320, height: 640 });
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).to.equal(320);
    });
  });

  describe('server', () => {
    async function statusOf(method: string, path: string, headers: Record<string, string>) {
      const [response] = await once(
        request(new URL(path, url), { method, headers }).end(),
        'response',
      );
      response.destroy();
      return response.statusCode;
    }

    it('refuses controls from another origin, or from none', async () => {
      for (const path of ['/visit', '/restart', '/link', '/newcomer', '/speech']) {
        expect(await statusOf('POST', path, { origin: 'http://other.invalid' })).to.equal(403);
        expect(await statusOf('POST', path, { origin: 'http://127.0.0.1:1' })).to.equal(403);
        expect(await statusOf('POST', path, {})).to.equal(403);
        expect(await statusOf('GET', path, {})).to.equal(404);
      }
      expect(await statusOf('POST', '/visit', { origin: url.origin })).to.equal(200);
    });

    it('refuses another host name', async () => {
      const host = `other.invalid:${url.port}`;
      expect(await statusOf('GET', '/', { host })).to.equal(403);
      expect(await statusOf('POST', '/visit', { host, origin: `http://${host}` })).to.equal(403);
    });

    it('stops the LiveKit server on Ctrl-C', async () => {
      const headers = { origin: url.origin };
      const [response] = await once(
        request(new URL('/visit', url), { method: 'POST', headers }).end(),
        'response',
      );
      const [line] = await once(response, 'data');
      response.destroy();
      const livekit = `http://127.0.0.1:${JSON.parse(line).sender.fork.serverPort}`;
      const answers = () =>
        fetch(livekit).then(
          ({ ok }) => ok,
          () => false,
        );
      expect(await answers()).to.equal(true);

      demo.kill('SIGINT');
      expect(await once(demo, 'exit')).to.eql([0, null]);
      expect(await answers()).to.equal(false);
    });
  });
});

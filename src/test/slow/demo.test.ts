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
      await stateIs('fork', 'sender', /resuming/);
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
      await page.locator('#fork .call li.coming').nth(1).waitFor();
      await button('Come back online').click();

      await until('upstream lacks a line', () => count('stock', 'missing'));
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
      for (const path of ['/visit', '/restart', '/link', '/newcomer', '/say']) {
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

import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { AccessToken } from 'livekit-server-sdk';
import type { Page } from 'playwright-core';
import { Bed, LOOPBACK, Link, type Server, bundle, listen, root, until } from '../../bed';
import type * as PageScript from '../../bed/page/rerouteCandidates';
import type { App } from './App';

declare const bed: typeof PageScript;

/** Somebody who has the app open. */
export class Visitor {
  constructor(
    readonly page: Page,
    readonly link: Link,
  ) {}

  async until(state: string) {
    const reached = async () => (await this.page.textContent('#state')) === state;
    await until(`the app is ${state}`, reached, 60_000);
  }

  /** Types a line, and waits until the app shows it. */
  async say(text: string) {
    await this.page.fill('.lk-chat-form-input', text);
    await this.page.press('.lk-chat-form-input', 'Enter');
    await this.sees(text);
    await until(
      'the input is cleared',
      async () => !(await this.page.inputValue('.lk-chat-form-input')),
    );
  }

  sees(text: string) {
    const shown = async () => (await this.lines()).some((line) => line.text === text);
    return until(`the chat shows "${text}"`, shown, 60_000);
  }

  /** The chat as shown. Of a run of lines from one sender, only the first has a name. */
  lines() {
    return this.page.$$eval('.lk-chat-entry', (entries) =>
      entries.map((entry) => ({
        name: entry.querySelector('.lk-participant-name')?.textContent,
        text: entry.querySelector('.lk-message-body')?.textContent,
        remote: entry.getAttribute('data-lk-message-origin') === 'remote',
      })),
    );
  }

  wavers() {
    return until('somebody waves', () => this.page.textContent('#wavers'));
  }
}

function serve(folder: string) {
  return createServer(async (request, response) => {
    const { pathname } = new URL(request.url!, `http://${LOOPBACK}`);
    response.setHeader(
      'content-type',
      pathname.endsWith('.html') ? 'text/html' : 'text/javascript',
    );
    response.end(await readFile(join(folder, pathname)).catch(() => ''));
  });
}

/** Chat shows a participant's name, which the bed's own tokens leave empty. */
function namedToken({ api }: Server, name: string) {
  const token = new AccessToken(api['apiKey'], api['secret'], { identity: name, name });
  token.addGrant({ room: 'chat', roomJoin: true });
  return token.toJwt();
}

interface ChatRoom {
  bed: Bed;
  join(identity: string): Promise<Visitor>;
}

/** Serves a built app beside a real server for as long as `test` runs. */
export async function inChatRoom(app: App, test: (room: ChatRoom) => Promise<void>) {
  const testBed = await Bed.start();
  const http = serve(app.path('dist'));
  const site = `http://${LOOPBACK}:${await listen(http)}`;
  const links: Link[] = [];

  async function visit(identity: string) {
    const { browser, server } = testBed;
    const link = await Link.open(server.port);
    links.push(link);
    const page = await browser.newPage({ permissions: ['microphone'] });
    await page.addInitScript(bundle(join(root, 'src/test/bed/page/rerouteCandidates.ts'), 'bed'));
    await page.addInitScript(
      ([from, to]) => bed.rerouteCandidates(from, to),
      [server.port, link.relayPort],
    );
    const query = new URLSearchParams({
      url: link.url,
      token: await namedToken(server, identity),
    });
    await page.goto(`${site}/index.html?${query}`);
    const visitor = new Visitor(page, link);
    await visitor.until('connected');
    return visitor;
  }

  try {
    await test({ bed: testBed, join: visit });
  } finally {
    await testBed.stop();
    links.forEach((link) => link.close());
    http.close();
  }
}

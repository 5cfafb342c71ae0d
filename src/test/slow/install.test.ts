import { cpSync } from 'node:fs';
import { expect } from 'chai';
import { Bed, until } from '../bed';
import type * as Sdk from '../bed/sdk';
import { App, UPSTREAM, manifest, run } from './install/App';
import { inChatRoom } from './install/chatRoom';

declare const LivekitClient: typeof Sdk;

const OURS = `${manifest.name}@${manifest.version}`;

const RENDER_ON_SERVER = `
  import { LiveKitRoom } from '@livekit/components-react';
  import { Room } from 'livekit-client';
  import { createRoom } from 'livekit-client/core';
  import { createElement } from 'react';
  import { renderToString } from 'react-dom/server';
  console.log(typeof Room, typeof createRoom, renderToString(createElement(LiveKitRoom)));`;

describe('installing as livekit-client', function () {
  this.timeout(900_000);

  for (const manager of ['npm', 'pnpm'] as const) {
    for (const source of ['a tarball', 'a git URL'] as const) {
      describe(`with ${manager} from ${source}, beside the React components,`, () => {
        let app: App;

        before('has no peer conflict', () => {
          app = new App(manager);
          app.addFork(source);
        });

        it('leaves one copy', () => {
          expect(app.copies()).to.deep.equal([OURS]);
        });

        it('imports in Node for server rendering', () => {
          expect(app.node('--input-type=module', '--eval', RENDER_ON_SERVER)).to.match(
            /^function function <div/,
          );
          expect(app.node('--print', 'typeof require("livekit-client").Room')).to.equal('function');
        });

        it('builds with Vite and exchanges messages', () => {
          app.build();
          return inChatRoom(app, async ({ join }) => {
            const [alice, bob] = [await join('alice'), await join('bob')];
            await bob.say('ping');
            await alice.sees('ping');
            await alice.say('pong');
            await bob.sees('pong');
          });
        });
      });
    }

    it(`with ${manager}, an override replaces a dependency's own pinned copy`, () => {
      const app = new App(manager);
      const dependencies = { 'livekit-client': UPSTREAM.split('@').at(-1) };
      app.write(
        'plugin/package.json',
        JSON.stringify({ name: 'plugin', version: '1.0.0', dependencies }),
      );
      run(app.folder, 'npm', 'pack', './plugin');
      app.addFork('a tarball');
      app.add('./plugin-1.0.0.tgz');
      expect(app.copies()).to.have.lengthOf(2);

      const overrides = { 'livekit-client': '$livekit-client' };
      app.configure(manager === 'npm' ? { overrides } : { pnpm: { overrides } });
      app.reinstall();
      expect(app.copies()).to.deep.equal([OURS]);
    });
  }

  describe('from a vendored tarball', () => {
    let app: App;

    before(() => {
      app = new App();
      app.addFork('a tarball');
    });

    it('installs again in another checkout of the app', () => {
      const clone = new App();
      for (const file of ['package.json', 'package-lock.json', 'vendor']) {
        cpSync(app.path(file), clone.path(file), { recursive: true });
      }
      run(clone.folder, 'npm', 'ci', '--prefer-offline');
      expect(clone.copies()).to.deep.equal([OURS]);
    });

    it('gives an ES module that works as a single copied file', () => {
      const file = 'livekit-client.esm.mjs';
      const bare = new App();
      cpSync(app.path(`node_modules/livekit-client/dist/${file}`), bare.path(file));
      const script = `import('./${file}').then(({ Room }) => console.log(typeof Room))`;
      expect(bare.node('--eval', script)).to.equal('function');
    });

    it('builds ./core and the workers with Vite', () => {
      const workers = ['e2ee', 'frame-metadata', 'packet-trailer'];
      app.write(
        'main.tsx',
        `import { createRoom, rpc } from 'livekit-client/core';
        ${workers.map((name, i) => `import Worker${i} from 'livekit-client/${name}-worker?worker';`).join('')}
        console.log(createRoom({}, [rpc]), Worker0, Worker1, Worker2);`,
      );
      expect(app.build())
        .to.include('livekit-client.e2ee.worker')
        .and.include('livekit-client.fm.worker');
    });

    it('loads from a script tag and reaches a stock peer', async () => {
      const bed = await Bed.start();
      try {
        const stock = await bed.join('room', 'stock', { build: 'stock' });
        const page = await bed.browser.newPage({ permissions: ['microphone'] });
        await page.goto(bed.site.url);
        await page.addScriptTag({
          path: app.path(`node_modules/livekit-client/${manifest.unpkg}`),
        });
        await page.evaluate(
          async ([url, token]) => {
            const room = new LivekitClient.Room();
            await room.connect(url, token, { rtcConfig: { iceServers: [] } });
            await room.localParticipant.publishData(new Uint8Array(8), { reliable: true });
          },
          [bed.server.url, await bed.server.token('room', 'script')],
        );
        const message = await until('it arrives', async () => (await stock.received())[0]);
        expect(message).to.include({ identity: 'script', size: 8 });
      } finally {
        await bed.stop();
      }
    });
  });
});

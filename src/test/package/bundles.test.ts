import { SourceMap } from 'node:module';
import { runInNewContext } from 'node:vm';
import { gzipSync } from 'node:zlib';
import { parse } from 'acorn';
import { expect } from 'chai';
import { buildSync } from 'esbuild';
import { type Package, missing, ours, upstream } from './packages';

const UMD = 'dist/livekit-client.umd.js';

/** Runs the UMD bundle as a script tag would, and returns its global. */
function loadScript(globals = {}) {
  const platform = {
    AbortController,
    DOMException,
    TransformStream,
    TextDecoder,
    TextEncoder,
    URL,
    URLSearchParams,
  };
  const page = {
    ...platform,
    console,
    setTimeout,
    clearTimeout,
    setInterval,
    clearInterval,
    ...globals,
  };
  return runInNewContext(`${ours.read(UMD)}\n;LivekitClient`, page, { displayErrors: false });
}

/** The modules of ./core that are left in an app which imports only `names`. */
function modulesKept(from: Package, names: string) {
  const { metafile } = buildSync({
    stdin: {
      contents: `export { ${names} } from './core.mjs'`,
      resolveDir: from.path('dist/core'),
    },
    absWorkingDir: from.path('dist/core'),
    bundle: true,
    format: 'esm',
    packages: 'external',
    metafile: true,
    logLevel: 'error',
    write: false,
  });
  const [{ inputs }] = Object.values(metafile.outputs);
  return Object.keys(inputs).filter((file) => inputs[file].bytesInOutput > 0);
}

describe('the bundles', function () {
  this.timeout(60_000);

  it('define the global LivekitClient', () => {
    expect(loadScript().Room).to.be.a('function');
  });

  it("tell the server upstream's version", async () => {
    let dialled = '';
    function WebSocket(url: string) {
      dialled = url;
      throw new Error('There is no server');
    }
    const { Room, setLogLevel } = loadScript({ WebSocket, navigator: { userAgent: '' } });
    setLogLevel('silent');
    const inQueryString = true;
    const options = { websocketTimeout: 1 };
    await new Room().engine.client
      .join('ws://127.0.0.1', 'token', options, undefined, inQueryString)
      .catch(() => {});
    expect(new URL(dialled).searchParams.get('version')).to.equal(upstream.manifest.version);
  });

  it("use no syntax after ES2017, which all of upstream's browsers run", () => {
    const scripts = ours.distFiles().filter((file) => /(?<!^dist\/agent)\.m?js$/.test(file));
    expect(scripts).to.include(UMD);
    for (const file of scripts) {
      const sourceType = file.endsWith('.mjs') ? 'module' : 'script';
      expect(() => parse(ours.read(file), { ecmaVersion: 2017, sourceType }), file).not.to.throw();
    }
  });

  for (const file of [UMD, 'dist/livekit-client.esm.mjs', 'dist/core/room/CoreRoom.mjs']) {
    it(`map ${file} back to the TypeScript`, () => {
      const text = 'already connected to room';
      const before = ours.read(file).split(text)[0].split('\n');
      const map = JSON.parse(ours.read(`${file}.map`));
      const entry = new SourceMap(map).findEntry(before.length - 1, before.at(-1)!.length);
      const { originalSource, originalLine } = entry as {
        originalSource: string;
        originalLine: number;
      };

      const source = ours.read('staged/src/room/CoreRoom.ts');
      expect(map.sourcesContent[map.sources.indexOf(originalSource)]).to.equal(source);
      expect(source.split('\n')[originalLine]).to.include(text);
    });
  }

  it("hold nothing of the agent's companion, which imports only Node and rtc-node", () => {
    expect(ours.read(UMD)).not.to.include('rtc-node');
    const imports = [...ours.read('dist/agent.mjs').matchAll(/^import .* from "(.*)";$/gm)];
    const others = imports.map(([, name]) => name).filter((name) => !name.startsWith('node:'));
    expect([...new Set(others)]).to.eql(['@livekit/rtc-node']);
    expect(ours.manifest.peerDependenciesMeta['@livekit/rtc-node']).to.eql({ optional: true });
  });

  it('keep the UMD bundle within 219 kB gzipped', () => {
    expect(gzipSync(ours.read(UMD)).length).to.be.at.most(219_000);
  });

  for (const names of ['createRoom', 'createRoom, dataStreams', 'RoomEvent']) {
    it(`let an app that takes { ${names} } from ./core drop all that upstream drops`, () => {
      const modules = upstream.distFiles().map((file) => file.replace('dist/core/', ''));
      const dropped = missing(modules, modulesKept(upstream, names));
      expect(dropped).to.include('room/rpc/extension.mjs');
      const kept = modulesKept(ours, names);
      expect(kept).to.include('room/events.mjs');
      // One error class, with which the core reports a message that it cannot decrypt.
      const extra = missing(kept, ['e2ee/errors.mjs']).filter((file) => dropped.includes(file));
      expect(extra).to.deep.equal([]);
    });
  }
});

import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { installAgentTools } from '../../scripts/agent-tools.mjs';
import { type Peer, Server, SetupError, sleep } from '../../src/test/bed';
import { Puppet } from '../../src/test/slow/clients/Puppet';
import { startStun } from '../../src/test/slow/clients/stun';
import { type Measure, SDKS, forEachOf } from '../Measure';
import { openPeer } from '../pair';
import { median } from '../statistics';

const SPEECH = { words: 500, interval: 10 };
/** Long enough for the link to begin, and for the last ack to leave. */
const SETTLE_MS = 1000;

const FILE_SIZE = 2e6;
/** A phone's downlink, in bytes a second. */
const DOWNLINK = 1e6;

async function takeBytes(page: Peer) {
  await sleep(SETTLE_MS);
  return page.run(({ wire }) =>
    [...wire.read.splice(0), ...wire.written.splice(0)].reduce(
      (sum, { length }) => sum + length,
      0,
    ),
  );
}

/** Gives the seconds until the page has read a broadcast file, and the kilobytes that it cost. */
async function sendFile(agent: Puppet, page: Peer) {
  const folder = mkdtempSync(join(tmpdir(), 'bench-'));
  const path = join(folder, 'file');
  writeFileSync(path, randomBytes(FILE_SIZE));
  await page.run(({ notes }) => (notes.hasFile = false));
  page.link.down.rate = DOWNLINK;
  const start = performance.now();
  await Promise.all([agent.do('file', { path }), page.until(({ notes }) => notes.hasFile)]);
  const seconds = (performance.now() - start) / 1000;
  page.link.down.rate = Infinity;
  rmSync(folder, { recursive: true });
  return [seconds, (await takeBytes(page)) / 1000];
}

/** An agent that broadcasts a transcript and a file: with the companion to this fork, and without to upstream. */
function companion(sdk: 'rtc-node 1.x' | 'Python', name: string): Measure {
  let server: Server;
  const agents: Puppet[] = [];

  const prepare = forEachOf(SDKS, async (bed, build) => {
    const room = bed.newRoom();
    const agent = await Puppet.join(
      server,
      room,
      sdk,
      build === 'fork' ? {} : { companion: 'never' },
    );
    agents.push(agent);
    const page = await openPeer(bed, room, 'user', { build, direct: false }, server);
    await page.run(({ room, notes, wire }) => {
      wire.record();
      room.registerByteStreamHandler('file', (reader) =>
        reader.readAll().then(() => (notes.hasFile = true)),
      );
      room.registerTextStreamHandler('lk.transcription', async (reader) => {
        // Two processes agree only on the calendar, whose steps are too coarse to be read directly.
        for (const start = Date.now(); Date.now() === start;);
        const origin = Date.now() - performance.now();
        const delays = [];
        for await (const word of reader) delays.push(origin + performance.now() - Number(word));
        notes.delays = delays.slice(10);
      });
    });
    await page.connect();
    await agent.reported('listed');

    return async () => {
      await page.run(({ notes }) => (notes.delays = undefined));
      await takeBytes(page);
      const cpu: number = await agent.do('speak', SPEECH);
      const delays: number[] = await page.until(({ notes }) => notes.delays);
      const bytes = await takeBytes(page);
      return [
        median(delays),
        cpu / SPEECH.words,
        bytes / SPEECH.words,
        ...(await sendFile(agent, page)),
      ];
    };
  });

  return {
    rows: [
      'latency of a word, median, ms',
      'CPU per word, ms',
      'bytes per word at the page',
      'a 2 MB file at 1 MB/s, s',
      'that file, kB at the page',
    ].map((row) => `${name} agent: ${row}`),
    async prepare(bed) {
      if (!(await installAgentTools())) throw new SetupError('The agents could not be installed.');
      server = await Server.start({ rtc: { stun_servers: [await startStun()] } });
      return prepare(bed);
    },
    tidy() {
      agents.splice(0).forEach((agent) => agent.kill());
      return server.kill();
    },
  };
}

export const node = companion('rtc-node 1.x', 'Node');
export const python = companion('Python', 'Python');

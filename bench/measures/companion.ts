import { installAgentTools } from '../../scripts/agent-tools.mjs';
import { Server, SetupError, sleep } from '../../src/test/bed';
import { Puppet } from '../../src/test/slow/clients/Puppet';
import { startStun } from '../../src/test/slow/clients/stun';
import { type Measure, SDKS, forEachOf } from '../Measure';
import { openPeer } from '../pair';
import { median } from '../statistics';

const SPEECH = { words: 500, interval: 10 };
/** Long enough for the link to begin, and for the last ack to leave. */
const SETTLE_MS = 1000;

/** An agent that broadcasts a transcript: with the companion to this fork, and without to upstream. */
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
    const page = await openPeer(bed, room, 'user', { build }, server);
    await page.run(({ room, notes, wire }) => {
      wire.record();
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
    await sleep(SETTLE_MS);

    return async () => {
      await page.run(
        ({ notes, wire }) => (notes.delays = wire.read.length = wire.written.length = 0),
      );
      const cpu: number = await agent.do('speak', SPEECH);
      const delays: number[] = await page.until(({ notes }) => notes.delays);
      await sleep(SETTLE_MS);
      const bytes = await page.run(({ wire }) =>
        [...wire.read, ...wire.written].reduce((sum, { length }) => sum + length, 0),
      );
      return [median(delays), cpu / SPEECH.words, bytes / SPEECH.words];
    };
  });

  return {
    rows: ['latency of a word, median, ms', 'CPU per word, ms', 'bytes per word at the page'].map(
      (row) => `${name} agent: ${row}`,
    ),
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

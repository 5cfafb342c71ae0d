import { installAgentTools } from '../../scripts/agent-tools.mjs';
import { type Peer, Server, SetupError, sleep, until } from '../../src/test/bed';
import { Puppet } from '../../src/test/slow/clients/Puppet';
import { startStun } from '../../src/test/slow/clients/stun';
import { type Measure, SDKS, type Sample, forEachOf } from '../Measure';
import { openPeer } from '../pair';

const ROUND_TRIP_MS = 120;
const DEAD_ZONES_MS = [12_000, 27_000];
const ANSWER_MS = 10_000;
/** How far into the answer the dead zone begins. */
const ONSET_MS = 2000;
/** How long after the network's return the agent's news of it is waited for. */
const NEWS_WAIT_MS = 15_000;

/** Counts in `notes.sound` for how many milliseconds the agent's voice has played. */
function listen(page: Peer) {
  return page.run(({ room, notes }) => {
    const context = new AudioContext();
    const analyser = new AnalyserNode(context, { fftSize: 256 });
    const samples = new Float32Array(analyser.fftSize);
    let last = performance.now();
    room.on('trackSubscribed', (track) => {
      track.attach();
      context.createMediaStreamSource(new MediaStream([track.mediaStreamTrack])).connect(analyser);
    });
    setInterval(() => {
      const elapsed = performance.now() - last;
      last += elapsed;
      analyser.getFloatTimeDomainData(samples);
      if (samples.some((sample) => sample > 0.05)) notes.sound += elapsed;
    }, 20);
  });
}

async function dropOut(agent: Puppet, page: Peer, duration: number): Promise<Sample[]> {
  const told = (state: string, since: number) => {
    const at = agent
      .texts(state)
      .map(Number)
      .find((time) => time > since);
    return at ? at - since : { lost: 0 };
  };
  await page.run(({ notes }) => (notes.sound = 0));
  const answered = agent.do('hum', { duration: ANSWER_MS });
  await page.until(({ notes }, onset) => notes.sound > onset, ONSET_MS);
  const lostAt = Date.now();
  await page.link.deadZone(duration);
  const foundAt = Date.now();
  await Promise.all([answered, sleep(NEWS_WAIT_MS)]);
  await until('it is connected', () => page.run(({ room }) => room.state === 'connected'), 60_000);
  const sound: number = await page.run(({ notes }) => notes.sound);
  return [told('away', lostAt), told('back', foundAt), ANSWER_MS - sound];
}

let server: Server;
const agents: Puppet[] = [];

/** An agent in mid-answer: with the companion to this fork, and to upstream with only the room's events. */
export const waits: Measure = {
  rows: DEAD_ZONES_MS.map((ms) => `Dead zone, ${ms / 1000} s`),
  columns: ['Until away', 'Until back', `Missed of a ${ANSWER_MS / 1000} s answer`],
  sideBySide: true,
  async prepare(bed) {
    if (!(await installAgentTools())) throw new SetupError('The agents could not be installed.');
    server = await Server.start({ rtc: { stun_servers: [await startStun()] } });
    return forEachOf(SDKS, async (_, build) => {
      const room = bed.newRoom();
      await server.api.createRoom({ name: room, departureTimeout: 120 });
      const settings = build === 'fork' ? { waits: true } : ({ companion: 'never' } as const);
      const agent = await Puppet.join(server, room, 'rtc-node 1.x', settings);
      agents.push(agent);
      const page = await openPeer(bed, room, 'user', { build, direct: false }, server);
      page.link.setRoundTrip(ROUND_TRIP_MS);
      await listen(page);
      await page.connect();
      await page.run(({ room }) => room.localParticipant.setMicrophoneEnabled(true).then(() => {}));
      await agent.do('hum', { duration: 3000 });
      await sleep(1000);
      return async () => {
        const samples: Sample[] = [];
        for (const ms of DEAD_ZONES_MS) samples.push(...(await dropOut(agent, page, ms)));
        return samples;
      };
    })(bed);
  },
  tidy() {
    agents.splice(0).forEach((agent) => agent.kill());
    return server.kill();
  },
};

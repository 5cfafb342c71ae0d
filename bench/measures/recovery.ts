import { type Bed, type Build, type Peer, Server, acquainted, sleep } from '../../src/test/bed';
import { type Measure, SDKS, type Sample, type Sampler } from '../Measure';
import { openPeer } from '../pair';

const ROUND_TRIPS_MS = [20, 200, 600];
/** Between the starts of two lanes, so that they do not all connect and recover at one moment. */
const STAGGER_MS = 1500;
/** A message is prompt if it takes at most this much longer than the link's delay. */
const SLACK_MS = 200;
/** So many prompt messages in a row show that it is over: data can flow and then stall again. */
const CALM = 25;
/** Prompt messages before a fault. In a younger call SCTP's timeout, which decides much, has not settled. */
const WARM_UP = 50;
/** What happens this soon after a path switch may have used the old path. */
const TRAIL_MS = 100;

/** Resolves when the network, or the server, is there again. */
type Fault = (far: Peer, server: Server) => unknown;

/** Each pair of peers goes through these in turn. More than six pairs at once would fill two cores. */
const FAULTS: Record<string, Fault> = {
  'Path switch': ({ link }) => link.switchPath(),
  'Dead zone, 10 s': ({ link }) => link.deadZone(10_000),
  'Dead zone, 17 s': ({ link }) => link.deadZone(17_000),
  'Dead zone, 27 s': ({ link }) => link.deadZone(27_000),
  'Refused, 10 s': ({ link }) => link.outage(10_000),
  'Refused, 27 s': ({ link }) => link.outage(27_000),
  'Server restart': (_, server) => server.restart(),
  async 'Signal drop'(far) {
    far.link.signal.drop();
    // What is published before the SDK has noticed is not held up.
    await far.until(({ room }) => room.state !== 'connected');
  },
};

const ownServers: Server[] = [];

/** Two peers talk through one fault, and the near one plays a tone. Returns a sample for each column. */
async function recover(far: Peer, near: Peer, delay: number, fault: () => unknown) {
  const peers = [far, near];
  const lag = delay + SLACK_MS;
  const promptRuns = (since: number, length: number) =>
    Promise.all(
      peers.map((peer) =>
        peer.run((probe, run) => bench.promptRun(probe, run), { since, lag, length }),
      ),
    );
  const audioAfter = (since: number) =>
    far.run((probe, since) => bench.audioAfter(probe, since), since);

  await Promise.all(peers.map((peer) => peer.connect()));
  await near.run((probe) => bench.playTone(probe));
  await acquainted(far, near);
  for (const peer of peers) await peer.run((probe) => bench.startListening(probe));
  for (const peer of peers) await peer.run((probe) => bench.startTalking(probe));
  await audioAfter(0);
  await promptRuns(0, WARM_UP);

  await fault();
  const since = Date.now();
  // What was under way when a path died still arrives.
  const trailsUntil = since + delay + TRAIL_MS;
  const [audio, prompt] = await Promise.all([audioAfter(trailsUntil), promptRuns(since, CALM)]);
  const published = await Promise.all(peers.map((peer) => peer.run(() => bench.stopTalking())));
  const expected = [...published].reverse();
  const arrivals = await Promise.all(
    peers.map((peer, i) =>
      peer.run((probe, count) => bench.allArrivals(probe, count), expected[i]),
    ),
  );
  await Promise.all(peers.map((peer) => peer.disconnect()));

  const lost = arrivals
    .map((list, i) => expected[i] - new Set(list.map(({ n }) => n)).size)
    .reduce((sum, count) => sum + count);
  const [down, up] = arrivals.map((list) => list.find(({ at }) => at > trailsUntil)?.at);
  const caughtUp =
    lost === 0 ? Math.max(...prompt.map((arrival) => arrival?.at ?? NaN)) : undefined;
  return [audio, up, down, caughtUp].map((at): Sample => (at ? at - since : { lost }));
}

async function prepareLane(bed: Bed, build: Build, roundTrip: number) {
  const server = await Server.start();
  ownServers.push(server);
  const room = bed.newRoom();
  const far = await openPeer(bed, room, 'far', { build, direct: false }, server);
  const near = await openPeer(bed, room, 'near', { build }, server);
  far.link.setRoundTrip(roundTrip);
  return async () => {
    const samples: Sample[] = [];
    for (const fault of Object.values(FAULTS)) {
      samples.push(...(await recover(far, near, roundTrip / 2, () => fault(far, server))));
    }
    return samples;
  };
}

export const recovery: Measure = {
  rows: ROUND_TRIPS_MS.flatMap((roundTrip) =>
    Object.keys(FAULTS).map((fault) => `${fault}, on ${roundTrip} ms`),
  ),
  columns: ['Audio', 'Data up', 'Data down', 'Caught up'],
  sideBySide: true,
  async prepare(bed) {
    const samplers = SDKS.map(async (build, turn) => {
      const lanes: Sampler[] = [];
      for (const ms of ROUND_TRIPS_MS) lanes.push(await prepareLane(bed, build, ms));
      const sample = async () => {
        // The longest links start first, since they take longest.
        const started = lanes.map((lane, i) =>
          sleep(((lanes.length - 1 - i) * SDKS.length + turn) * STAGGER_MS).then(lane),
        );
        return (await Promise.all(started)).flat();
      };
      return [build, sample] as const;
    });
    return new Map(await Promise.all(samplers));
  },
  tidy: () => Promise.all(ownServers.splice(0).map((server) => server.kill())),
};

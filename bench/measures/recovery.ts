import { type Bed, type Build, type Peer, Server, acquainted, sleep } from '../../src/test/bed';
import { type Measure, SDKS, type Sample, type Sampler } from '../Measure';
import { openPeer } from '../pair';

const ROUND_TRIPS_MS = [20, 200, 600];
/** Between the starts of two lanes, so that they do not all connect and recover at one moment. */
const STAGGER_MS = 750;
/** A message is prompt if it takes at most this much longer than the link's delay. */
const SLACK_MS = 200;
/** So many prompt messages in a row show that it is over: data can flow and then stall again. */
const CALM = 25;

/** Resolves when the network, or the server, is there again. */
type Fault = (far: Peer, server: Server) => unknown;

/** A pair of peers goes through one of these in turn. They take about equally long. */
const COURSES: Record<string, Fault>[] = [
  {
    '10 s outage': ({ link }) => link.outage(10_000),
    'Server restart': (_, server) => server.restart(),
    // Last, or this short wait would fall into the moment when all the pages connect.
    'Signal drop': ({ link }) => link.signal.drop(),
  },
  { '25 s outage': ({ link }) => link.outage(25_000) },
];

const LANES = ROUND_TRIPS_MS.flatMap((roundTrip) =>
  COURSES.map((faults) => ({ roundTrip, faults })),
);

const ownServers: Server[] = [];

/** When the peer's SDK noticed the fault. What it published before may have been under way. */
async function noticedAt(peer: Peer) {
  const event = await peer.until(({ events }) =>
    events.find(({ name }) => name === 'signalReconnecting' || name === 'reconnecting'),
  );
  return event.at;
}

/** Two peers talk through one fault. Returns the time to first data, and to caught up. */
async function recover(far: Peer, near: Peer, lag: number, fault: () => unknown) {
  const peers = [far, near];
  const promptRuns = (since: number, length: number) =>
    Promise.all(
      peers.map((peer) =>
        peer.run((probe, run) => bench.promptRun(probe, run), { since, lag, length }),
      ),
    );

  await Promise.all(peers.map((peer) => peer.connect()));
  await acquainted(far, near);
  for (const peer of peers) await peer.run((probe) => bench.startListening(probe));
  for (const peer of peers) await peer.run((probe) => bench.startTalking(probe));
  await promptRuns(0, 10);
  await far.run(({ events }) => (events.length = 0));

  await fault();
  const endedAt = Date.now();
  const since = await noticedAt(far);
  const prompt = await promptRuns(since, CALM);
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
  const first = arrivals.map((list) => list.find(({ sentAt }) => sentAt >= since)?.at);
  const caughtUp = lost === 0 ? prompt.map((arrival) => arrival?.at) : [];
  const slower = ([one, other]: (number | undefined)[]): Sample =>
    one && other ? Math.max(one, other) - endedAt : { lost };
  return [slower(first), slower(caughtUp)];
}

async function prepareLane(bed: Bed, build: Build, { roundTrip, faults }: (typeof LANES)[number]) {
  const server = await Server.start();
  ownServers.push(server);
  const room = bed.newRoom();
  const far = await openPeer(bed, room, 'far', { build, direct: false }, server);
  const near = await openPeer(bed, room, 'near', { build }, server);
  const { link } = far;
  for (const path of [link.up, link.down, link.signal.up, link.signal.down]) {
    path.delay = roundTrip / 2;
  }
  return async () => {
    const samples: Sample[] = [];
    for (const fault of Object.values(faults)) {
      samples.push(
        ...(await recover(far, near, roundTrip / 2 + SLACK_MS, () => fault(far, server))),
      );
    }
    return samples;
  };
}

export const recovery: Measure = {
  rows: LANES.flatMap(({ roundTrip, faults }) =>
    Object.keys(faults).flatMap((fault) =>
      ['first data', 'caught up'].map((goal) => `${fault} on ${roundTrip} ms: ${goal}, ms`),
    ),
  ),
  sideBySide: true,
  async prepare(bed) {
    const samplers = SDKS.map(async (build, turn) => {
      const lanes: Sampler[] = [];
      for (const lane of LANES) lanes.push(await prepareLane(bed, build, lane));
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

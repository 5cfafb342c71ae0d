import type { Peer } from '../../src/test/bed';
import { type Measure, SDKS, forEachOf } from '../Measure';
import { joinPair, openPeer, transfer } from '../pair';

const VISITS = 1000;
const VISITS_A_BATCH = 25;
const VISITING_PAGES = 4;

/** Live objects and array buffers, in MB, after a full collection. */
async function heapOf(peer: Peer) {
  await peer.run(({ events }) => (events.length = 0));
  const devtools = await peer.page.context().newCDPSession(peer.page);
  await devtools.send('HeapProfiler.collectGarbage');
  await devtools.send('HeapProfiler.collectGarbage');
  const { usedSize, backingStorageSize } = await devtools.send('Runtime.getHeapUsage');
  await devtools.detach();
  return (usedSize + backingStorageSize) / 1e6;
}

/** How much each peer's heap has grown after `half` has run once, and after it has run again. */
async function growth(peers: Peer[], half: () => Promise<unknown>) {
  const heaps = () => Promise.all(peers.map(heapOf));
  const before = await heaps();
  const midway = await half().then(heaps);
  const after = await half().then(heaps);
  return before.map((start, index) => [midway[index] - start, after[index] - start]);
}

export const heap: Measure = {
  rows: [
    "Sender's heap growth after 500,000 messages, MB",
    "Sender's heap growth after 1,000,000 messages, MB",
    "Receiver's heap growth after 1,000,000 messages, MB",
  ],
  once: true,
  prepare: forEachOf(SDKS, async (bed, contender) => {
    const pair = await joinPair(bed, contender);
    return async () => {
      const half = () => transfer(pair, { count: 500_000, size: 64 });
      const [sender, receiver] = await growth([pair.sender, pair.receiver], half);
      return [...sender, receiver[1]];
    };
  }),
};

/** Both builds stay in one room and greet the same visitors, who run our build. */
export const joins: Measure = {
  rows: [
    'Heap growth after 500 joins and leaves, MB',
    'Heap growth after 1,000 joins and leaves, MB',
  ],
  once: true,
  async prepare(bed) {
    const room = bed.newRoom();
    const hosts = await Promise.all(SDKS.map((build) => openPeer(bed, room, build, { build })));
    for (const host of hosts) await host.connect();
    const pages = await Promise.all(
      Array.from({ length: VISITING_PAGES }, () => openPeer(bed, room, 'unused', {})),
    );
    for (const host of hosts) {
      await host.until(({ room }) => room.remoteParticipants.size === 1);
      await host.run((probe) => bench.greetVisitors(probe));
    }

    let visits = 0;
    const nextToken = () =>
      bed.server.token(room, `visitor-${++visits}`, { canUpdateOwnMetadata: true });
    async function keepVisiting(page: Peer, total: number) {
      while (visits < total) {
        const tokens = await Promise.all(Array.from({ length: VISITS_A_BATCH }, nextToken));
        const given = { url: bed.server.url, tokens };
        await page.run((probe, { url, tokens }) => bench.visit(probe, url, tokens), given);
        await page.page.requestGC();
      }
    }
    const grown = await growth(hosts, async () => {
      const total = visits + VISITS / 2;
      await Promise.all(pages.map((page) => keepVisiting(page, total)));
      for (const host of hosts) {
        await host.until(
          ({ room, notes }, total) => notes.visitors >= total && room.remoteParticipants.size === 1,
          total,
        );
      }
    });
    return new Map(SDKS.map((build, index) => [build, async () => grown[index]]));
  },
};

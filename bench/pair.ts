import { join } from 'node:path';
import { type Bed, Peer, type PeerOptions, acquainted } from '../src/test/bed';
import type { Contender } from './Measure';
import type * as PageScript from './page';

declare global {
  /** In a page only. */
  const bench: typeof PageScript;
}

export interface Pair {
  sender: Peer;
  receiver: Peer;
  bare: boolean;
}

/** A peer with default options and the page script, not yet connected. */
export async function openPeer(
  bed: Bed,
  room: string,
  identity: string,
  options: PeerOptions,
  server = bed.server,
) {
  const { tabs, site } = bed;
  const peer = await Peer.open({ tabs, site, server }, room, identity, {
    direct: true,
    ...options,
  });
  bed.peers.push(peer);
  await peer.addModule(join(__dirname, 'page/index.ts'), 'bench');
  // The bed's record of each message would cost time and memory.
  await peer.run(({ room }) => void room.removeAllListeners('dataReceived'));
  return peer;
}

/** Two peers in a new room. Only a sender with a `delay`, in ms each way, goes through a relay. */
export async function joinPair(
  bed: Bed,
  contender: Contender,
  { delay, e2ee }: { delay?: number; e2ee?: PeerOptions['e2ee'] } = {},
): Promise<Pair> {
  const room = bed.newRoom();
  const build = contender === 'fork' ? 'fork' : 'stock';
  const sender = await openPeer(bed, room, 'sender', { build, e2ee, direct: delay === undefined });
  const receiver = await openPeer(bed, room, 'receiver', { build, e2ee });
  await Promise.all([sender.connect(), receiver.connect()]);
  await acquainted(sender, receiver);
  sender.link.shape({ delay: delay ?? 0 });
  return { sender, receiver, bare: contender === 'bare' };
}

export interface Load {
  count: number;
  size: number;
  /** Starts every send at once, where the default awaits each. */
  atOnce?: boolean;
}

/** Sends messages as fast as they go. The time runs from the first call to the last arrival. */
export async function transfer({ sender, receiver, bare }: Pair, load: Load) {
  await receiver.run((probe, { bare, count }) => bench.expectMessages(probe, bare, count), {
    bare,
    count: load.count,
  });
  const { startedAt, longestBlock } = await sender.run(
    (probe, { bare, load }) => bench.flood(probe, bare, load),
    { bare, load },
  );
  const endedAt = await receiver.run(() => bench.completion());
  return { seconds: (endedAt - startedAt) / 1000, longestBlock };
}

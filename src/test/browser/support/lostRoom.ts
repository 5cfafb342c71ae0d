import type { Peer, PeerOptions } from '../../bed';

/** Gives up after one attempt to reconnect. */
export const IMPATIENT: PeerOptions = { retry: { delay: 100, attempts: 1 } };

/** Takes the network from an {@link IMPATIENT} peer until its room has given up, and leaves it cut. */
export async function loseRoom(peer: Peer) {
  peer.link.cut();
  await peer.until(({ room }) => room.state === 'disconnected');
}

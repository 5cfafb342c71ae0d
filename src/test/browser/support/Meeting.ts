import { expect } from 'chai';
import { type Bed, Peer, type PeerOptions, type Server, acquainted } from '../../bed';

export const STOCK: PeerOptions = { build: 'stock' };
export const UMD: PeerOptions = { format: 'umd' };
export const E2EE: PeerOptions = { e2ee: { key: 'a shared secret' } };
export const TWO_CONNECTIONS: PeerOptions = { options: { singlePeerConnection: false } };
export const CONNECTION_MODES = {
  'one peer connection': {},
  'two peer connections': TWO_CONNECTIONS,
};
export const NO_REPAIR: PeerOptions = { options: { dataDelivery: { repair: false } } };
/** A drain that waited this long would outlast the scenario. */
export const PATIENT: PeerOptions = { options: { dataDelivery: { drainTimeout: 600_000 } } };
/** Comes back as soon as the network does, however long it was away. */
export const EAGER: PeerOptions = { retry: { delay: 300, attempts: 1000 } };

/** The room of one scenario, and its peers. */
export class Meeting {
  readonly room: string;
  private readonly peers: Peer[] = [];

  constructor(
    private readonly bed: Bed,
    readonly server: Server,
  ) {
    this.room = bed.newRoom();
  }

  /** A peer that has not connected yet. */
  open = async (identity: string, options: PeerOptions = {}) => {
    const { tabs, site } = this.bed;
    const peer = await Peer.open({ tabs, site, server: this.server }, this.room, identity, options);
    this.peers.push(peer);
    return peer;
  };

  join = async (identity: string, options?: PeerOptions) => {
    const peer = await this.open(identity, options);
    await peer.connect();
    return peer;
  };

  /** Connected peers who know one another, by identity. */
  meet = async <Identity extends string>(cast: Record<Identity, PeerOptions>) => {
    const peers = await Promise.all(
      Object.entries<PeerOptions>(cast).map(([identity, options]) => this.open(identity, options)),
    );
    for (const peer of peers) await peer.connect();
    await acquainted(...peers);
    return Object.fromEntries(peers.map((peer) => [peer.identity, peer])) as Record<Identity, Peer>;
  };

  expectNoPageErrors() {
    for (const { identity, pageErrors } of this.peers) {
      expect(pageErrors, `uncaught errors in the page of ${identity}`).to.deep.equal([]);
    }
  }

  /** The last warnings and errors of each page, which often name the cause of a failure. */
  complaints() {
    return this.peers
      .flatMap(({ identity, consoleLines }) =>
        consoleLines
          .filter(({ level }) => level === 'warning' || level === 'error')
          .slice(-5)
          .map(({ text }) => `\n[${identity}] ${text.slice(0, 200)}`),
      )
      .join('');
  }

  async close() {
    await Promise.all(this.peers.map((peer) => peer.close()));
  }
}

import { expect } from 'chai';
import type { Peer } from '../bed';
import { EAGER, STOCK } from './support/Meeting';
import { arrival } from './support/expectations';
import { whileOffline } from './support/faults';
import { losePackets } from './support/packets';
import { scenario } from './support/scenario';

const statsOf = (peer: Peer) => peer.run(({ room }) => room.getDataStats());

describe('getDataStats', () => {
  scenario('counts what is queued, sent, retained and replayed', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: EAGER, bob: {} });
    const { peers, ...counts } = await statsOf(alice);
    expect(counts).to.deep.equal({
      queued: 0,
      queuedBytes: 0,
      retained: 0,
      retainedBytes: 0,
      sent: 0,
      replayed: 0,
      repaired: 0,
      duplicatesDropped: 0,
      failed: 0,
    });

    alice.link.up.blocked = true;
    await alice.send(2, { size: 100 });
    await whileOffline(alice, async () => {
      await alice.send(3, { size: 100 });
      const offline = await statsOf(alice);
      expect(offline).to.include({ queued: 3, sent: 2, retained: 2 });
      expect(offline.queuedBytes).to.be.within(300, 600);
      expect(offline.retainedBytes).to.be.within(200, 2000);
      // The uplink stays down until the server has answered, or SCTP might get there first.
      await alice.run(({ room, notes }) => {
        room.engine.once('signalResumed', () => (notes.isAnswered = true));
      });
      alice.link.signal.refusing = false;
      await alice.until(({ notes }) => notes.isAnswered);
    });
    await arrival(bob, alice, 4);

    expect(await statsOf(alice)).to.include({
      queued: 0,
      queuedBytes: 0,
      sent: 5,
      replayed: 2,
      failed: 0,
    });
  });

  scenario('tells of each peer what it is, and what it has not confirmed', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {}, carol: STOCK });
    await alice.send();
    await alice.run(({ room }) => room.localParticipant.flushData());

    bob.link.down.blocked = true;
    await alice.send(3, { destinationIdentities: ['bob'] });

    const { peers } = await statsOf(alice);
    expect(peers).to.have.keys('bob', 'carol');
    expect(peers.bob).to.include({ kind: 'fork', state: 'present', unconfirmed: 3 });
    expect(peers.bob.roundTrip).to.be.at.least(0);
    expect(peers.carol).to.include({ kind: 'stock', state: 'present', unconfirmed: 0 });
  });

  scenario('counts what is repaired and what has failed', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    await losePackets(bob);

    await alice.send(2, { size: 1000 });
    await arrival(bob, alice, 1);
    await alice.run(({ wire, send }) => {
      wire.reliable.send = () => false;
      return send();
    });

    const stats = await statsOf(alice);
    expect(stats).to.include({ sent: 2, failed: 1 });
    expect(stats.repaired).to.be.within(1, 2);
  });
});

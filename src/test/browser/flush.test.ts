import { expect } from 'chai';
import { type Peer, sleep } from '../bed';
import { EAGER, STOCK } from './support/Meeting';
import { arrival, numbersAt, range } from './support/expectations';
import { goOffline, loseUplinkThenRejoin } from './support/faults';
import { scenario } from './support/scenario';

function startFlush(peer: Peer) {
  return peer.run(({ room, notes, describeFailure }) => {
    notes.flush = undefined;
    notes.deadline = new AbortController();
    room.localParticipant.flushData({ signal: notes.deadline.signal }).then(
      (result) => (notes.flush = result),
      (error) => (notes.flush = { error: describeFailure(error) }),
    );
  });
}

const flushResult = (peer: Peer) => peer.until(({ notes }) => notes.flush);
const flush = (peer: Peer) => peer.run(({ room }) => room.localParticipant.flushData());

describe('flushData', () => {
  scenario('names the forks that confirmed, and stock peers as unconfirmed', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {}, carol: STOCK });
    bob.link.shape({ delay: 100 });

    await alice.send(20);

    expect(await flush(alice)).to.deep.equal({ confirmed: ['bob'], unconfirmed: ['carol'] });
    expect(await numbersAt(bob)).to.deep.equal(range(0, 20));
  });

  scenario('names only the addressees', async ({ meet }) => {
    const { alice } = await meet({ alice: {}, bob: {}, carol: {} });

    await alice.send(1, { destinationIdentities: ['carol'] });

    expect(await flush(alice)).to.deep.equal({ confirmed: ['carol'], unconfirmed: [] });
  });

  scenario('waits until the server has everything', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: STOCK });
    alice.link.up.blocked = true;
    await alice.send(3);

    await startFlush(alice);
    await sleep(1000);
    expect(await alice.run(({ notes }) => notes.flush)).to.equal(undefined);
    alice.link.restore();
    expect(await flushResult(alice)).to.deep.equal({ confirmed: [], unconfirmed: ['bob'] });
    alice.link.cut();

    await arrival(bob, alice, 2);
  });

  scenario('resolves across a rejoin once the fork has been repaired', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: EAGER, bob: {} });

    await loseUplinkThenRejoin(alice, async () => {
      await alice.send(3);
      await startFlush(alice);
    });

    expect(await flushResult(alice)).to.deep.equal({ confirmed: ['bob'], unconfirmed: [] });
    expect(await numbersAt(bob)).to.deep.equal([0, 1, 2]);
  });

  scenario('rejects when a message that it covers fails', async ({ meet }) => {
    const { alice } = await meet({ alice: EAGER, bob: STOCK });

    await loseUplinkThenRejoin(alice, async () => {
      await alice.send();
      await startFlush(alice);
    });

    expect((await flushResult(alice)).error?.reasonName).to.equal('Unconfirmed');
  });

  scenario('rejects when its signal fires', async ({ meet }) => {
    const { alice } = await meet({ alice: {}, bob: STOCK });
    alice.link.up.blocked = true;
    await alice.send();

    await startFlush(alice);
    await alice.run(({ notes }) => notes.deadline.abort());

    expect((await flushResult(alice)).error?.reasonName).to.equal('Aborted');
  });

  scenario('rejects by itself when the network stays away', { load: 'long' }, async ({ meet }) => {
    const { alice } = await meet({ alice: EAGER, bob: STOCK });
    await goOffline(alice);
    await alice.send();

    const failure = await alice.run(({ room, failureOf }) =>
      failureOf(room.localParticipant.flushData()),
    );

    expect(failure?.reasonName).to.equal('FlushTimeout');
  });
});

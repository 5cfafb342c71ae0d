import { expect } from 'chai';
import type { Peer } from '../bed';
import { EAGER, NO_REPAIR, STOCK } from '../browser/support/Meeting';
import {
  expectDeliveredOrReported,
  expectExactlyOnce,
  expectWholeStream,
  reportsAt,
  sendLast,
} from '../browser/support/expectations';
import {
  closeChannel,
  forbidPresumption,
  loseUplinkThenRejoin,
  outage,
  rejoin,
  resume,
  sidOf,
  streamAcross,
} from '../browser/support/faults';
import { scenario } from '../browser/support/scenario';

describe('On a server that keeps no message sequence', () => {
  const OLD = { server: { kind: 'v1.7.2' } } as const;
  const faults = {
    'signalling drops': resume,
    'the sender is offline for 3 s': (peer: Peer) => outage(peer, 3000),
    'the session is lost': loseUplinkThenRejoin,
  };
  // It forwards no control packet, so there a fork is a stock peer to others.
  const casts = {
    'a stock peer': { alice: EAGER, bob: STOCK },
    'a fork': { alice: EAGER, bob: {} },
    'the peer of a fork with repair off': { alice: { ...EAGER, ...NO_REPAIR }, bob: STOCK },
  };

  for (const [who, cast] of Object.entries(casts)) {
    for (const [when, fault] of Object.entries(faults)) {
      scenario(`${who} gets no duplicate when ${when}`, OLD, async ({ meet }) => {
        const { alice, bob } = await meet(cast);

        await streamAcross(alice, [bob], () => fault(alice));
        await sendLast(alice, bob);
        await alice.disconnect();

        await expectDeliveredOrReported(alice, bob);
      });
    }
  }

  scenario('a flush resolves, although no peer can answer', OLD, async ({ meet }) => {
    const { alice } = await meet({ alice: {}, bob: STOCK });

    await alice.send();

    const flushed = await alice.run(({ room }) => room.localParticipant.flushData());
    expect(flushed).to.deep.equal({ confirmed: [], unconfirmed: ['bob'] });
  });
});

describe('On a server with negotiated channels', () => {
  const NEGOTIATED = { server: { kind: 'negotiated' } } as const;

  async function expectNegotiated(peer: Peer) {
    expect(await peer.run(({ wire }) => wire.reliable.negotiated)).to.equal(true);
  }

  for (const [mode, options] of Object.entries({ 'repair on': {}, 'repair off': NO_REPAIR })) {
    scenario(`100 flushes each get a receipt, with ${mode}`, NEGOTIATED, async ({ meet }) => {
      const { alice, bob } = await meet({ alice: options, bob: STOCK });
      await forbidPresumption(alice);
      await expectNegotiated(alice);

      for (let i = 0; i < 100; i++) {
        await alice.send();
        const flushed = await alice.run(({ room }) => room.localParticipant.flushData());
        expect(flushed).to.deep.equal({ confirmed: [], unconfirmed: ['bob'] });
        // Such a server allows no more.
        const open = await alice.run(
          ({ wire }) => wire.channels.filter(({ readyState }) => readyState !== 'closed').length,
        );
        expect(open).to.be.at.most(32);
      }

      await expectWholeStream(alice, bob);
    });
  }

  scenario('a flush with nobody to answer it gets a receipt', NEGOTIATED, async ({ join }) => {
    const alice = await join('alice');
    await forbidPresumption(alice);
    await expectNegotiated(alice);

    await alice.send();

    const flushed = await alice.run(({ room }) => room.localParticipant.flushData());
    expect(flushed).to.deep.equal({ confirmed: [], unconfirmed: [] });
  });

  for (const build of ['fork', 'stock'] as const) {
    scenario(
      `a closed channel is reopened in the same session, and a ${build} peer misses nothing`,
      NEGOTIATED,
      async ({ meet }) => {
        const { alice, bob } = await meet({ alice: EAGER, bob: { build } });
        await expectNegotiated(alice);
        const sid = await sidOf(alice);

        await streamAcross(alice, [bob], () => closeChannel(alice));
        await sendLast(alice, bob);
        await sendLast(bob, alice);

        expect(await sidOf(alice)).to.equal(sid);
        await expectWholeStream(alice, bob);
      },
    );
  }

  scenario('a rejoin raises no false alarm about a stock peer', NEGOTIATED, async ({ meet }) => {
    const { alice, bob } = await meet({ alice: EAGER, bob: STOCK });
    await forbidPresumption(alice);
    await alice.send(50);

    await rejoin(alice);
    await expectNegotiated(alice);
    await alice.disconnect();

    expect(await reportsAt(alice)).to.deep.equal([]);
    await expectExactlyOnce(alice, bob);
  });

  scenario('a fork gets everything once when either side rejoins', NEGOTIATED, async ({ meet }) => {
    const { alice, bob } = await meet({ alice: EAGER, bob: EAGER });
    await expectNegotiated(alice);

    await streamAcross(alice, [bob], async () => {
      await loseUplinkThenRejoin(alice);
      await rejoin(bob);
    });

    await expectWholeStream(alice, bob);
  });
});

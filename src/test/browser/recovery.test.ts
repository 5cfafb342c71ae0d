import { expect } from 'chai';
import { type Peer, sleep } from '../bed';
import { CONNECTION_MODES, EAGER } from './support/Meeting';
import { expectWholeStream } from './support/expectations';
import { recover, sidOf, streamAcross } from './support/faults';
import { playing, publishMedia } from './support/media';
import { scenario } from './support/scenario';

/** Longer than the 2 s after which upstream takes a connection for restored. */
const A_WHILE = 2500;

/**
 * Ends the peer's session while it cannot reach the server, so that its resume is refused. Every
 * retry after the one that gets through has the delay `later`, and is listed in `notes.later`.
 */
async function refuseResume(peer: Peer, later: number | null, endSession: () => unknown) {
  await peer.run(({ room, wire, notes }, delay) => {
    let through = Infinity;
    notes.later = [];
    room.options.reconnectPolicy!.nextRetryDelayInMs = ({ retryCount }) => {
      if (retryCount > through) {
        notes.later.push(retryCount);
        return delay;
      }
      notes.retryCount = retryCount;
      return 200;
    };
    const { push } = wire.sockets;
    wire.sockets.push = (socket) => {
      socket.addEventListener('open', () => (through = notes.retryCount));
      return push.call(wire.sockets, socket);
    };
  }, later);
  const sid = await sidOf(peer);
  peer.link.signal.refusing = true;
  await endSession();
  await peer.until(({ notes }) => notes.retryCount >= 2);
  peer.link.restore();
  await peer.until(({ room, notes }) => room.state === 'connected' || notes.later.length > 0);
  expect(await peer.run(({ notes }) => notes.later), 'further retries').to.deep.equal([]);
  expect(await sidOf(peer)).not.to.equal(sid);
}

/** Starts a reconnect with UDP blocked, and waits for the server's answer to it. */
async function reconnectWithoutUdp(peer: Peer, kind: 'resume' | 'rejoin') {
  await peer.run(({ room, notes }) => {
    notes.isAnswered = false;
    for (const answer of ['signalResumed', 'signalRestarted'] as const) {
      room.engine.once(answer, () => (notes.isAnswered = true));
    }
  });
  peer.link.up.blocked = peer.link.down.blocked = true;
  await peer.simulate(kind === 'resume' ? 'signal-reconnect' : 'full-reconnect');
  await peer.until(({ notes }) => notes.isAnswered);
}

/** The network goes between the join response and the new peer connection, and comes back. */
async function cutRejoin(peer: Peer) {
  // With no timeout to wait for, the cut itself has to be noticed.
  await peer.run(({ room }) => (room.engine.peerConnectionTimeout = 600_000));
  await recover(peer, async () => {
    await reconnectWithoutUdp(peer, 'rejoin');
    await peer.run(({ wire, notes }) => {
      notes.states = [];
      for (const connection of wire.connections) {
        const record = () => notes.states.push(connection.connectionState);
        connection.addEventListener('connectionstatechange', record);
      }
    });
    await peer.link.outage(1000);
  });
  expect(await peer.run(({ notes }) => notes.states)).not.to.include('failed');
}

describe('Recovery', () => {
  scenario(
    'a resume that is refused on the last retry still leads to a rejoin',
    async ({ meet }) => {
      const { alice, bob } = await meet({ alice: EAGER, bob: {} });

      await streamAcross(alice, [bob], () =>
        refuseResume(alice, null, () => alice.simulate('node-failure')),
      );

      await expectWholeStream(alice, bob);
    },
  );

  scenario(
    'a resume that a restarted server refuses is followed by no second delay',
    { server: {} },
    async ({ meet, server }) => {
      const { alice, bob } = await meet({ alice: EAGER, bob: EAGER });

      await streamAcross(alice, [bob], () => refuseResume(alice, 600_000, () => server.restart()));

      await expectWholeStream(alice, bob);
    },
  );

  scenario('a cut in the middle of a rejoin starts it again', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: EAGER, bob: {} });

    await streamAcross(alice, [bob], () => cutRejoin(alice));

    await expectWholeStream(alice, bob);
  });

  scenario('a microphone comes back after a cut in the middle of a rejoin', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: EAGER, bob: {} });
    await publishMedia(alice, { camera: false });
    await playing(bob, 'at first', ['audio']);

    await cutRejoin(alice);

    await playing(bob, 'after the rejoin', ['audio']);
    expect(await alice.run(({ room }) => room.localParticipant.trackPublications.size)).to.equal(1);
  });

  for (const [mode, options] of Object.entries(CONNECTION_MODES)) {
    for (const kind of ['resume', 'rejoin'] as const) {
      scenario(`Reconnected waits for UDP after a ${kind}, with ${mode}`, async ({ meet }) => {
        const { alice, bob } = await meet({ alice: { ...EAGER, ...options }, bob: {} });
        await publishMedia(alice, { camera: false });
        await playing(bob, 'at first', ['audio']);

        await recover(alice, async () => {
          await reconnectWithoutUdp(alice, kind);
          await sleep(A_WHILE);
          expect(await alice.events('reconnected')).to.deep.equal([]);
          alice.link.restore();
        });

        await playing(bob, 'after Reconnected', ['audio']);
        await expectWholeStream(alice, bob);
      });
    }
  }
});

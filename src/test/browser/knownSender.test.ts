import { DataPacket_Kind } from '@livekit/protocol';
import { expect } from 'chai';
import type { Peer } from '../bed';
import { E2EE, EAGER, STOCK } from './support/Meeting';
import { arrival, expectWholeStream, numbersAt, range, sendLast } from './support/expectations';
import { goOffline, restartServer, whileRejoining } from './support/faults';
import { readOffTheWire, withholdJoins } from './support/packets';
import { scenario } from './support/scenario';
import {
  callResult,
  readChatAndDtmf,
  readTexts,
  runsAt,
  serveEcho,
  startCall,
  textsAt,
} from './support/traffic';

const WELL_WITHIN_THE_HOLD = 3000;

function speakOnJoining(peer: Peer, count = 1) {
  return peer.run(async ({ connect, send }, messages) => {
    await connect();
    for (let i = 0; i < messages; i++) await send();
  }, count);
}

describe('A known sender', () => {
  for (const [mode, options] of Object.entries({ 'in plaintext': {}, 'with E2EE': E2EE })) {
    for (const build of ['fork', 'stock'] as const) {
      scenario(
        `a ${build} newcomer's first messages follow ParticipantConnected, ${mode}`,
        async ({ join, open }) => {
          const bob = await join('bob', options);
          const alice = await open('alice', { ...options, build });
          await withholdJoins(bob);

          await speakOnJoining(alice, 3);
          await readOffTheWire(bob, 3);
          bob.link.signal.down.resume();
          await arrival(bob, alice, 2);

          const received = await bob.received();
          expect(
            received.map(({ n, participant, identity }) => [n, participant, identity]),
          ).to.deep.equal(range(0, 3).map((n) => [n, 'alice', 'alice']));
          expect((await bob.events('participantConnected'))[0].received).to.equal(0);
        },
      );
    }

    scenario(
      `with waitForSender off, a message comes at once with the identity, ${mode}`,
      async ({ join, open }) => {
        const bob = await join('bob', {
          ...options,
          options: { dataDelivery: { waitForSender: false } },
        });
        const alice = await open('alice', options);
        await withholdJoins(bob);

        await speakOnJoining(alice);
        await readOffTheWire(bob, 1);
        await arrival(bob, alice, 0, WELL_WITHIN_THE_HOLD);

        expect((await bob.received())[0]).to.include({ identity: 'alice', participant: undefined });
      },
    );
  }

  scenario(
    "a newcomer's first chat line and text stream come with their sender",
    async ({ join, open }) => {
      const bob = await join('bob');
      const alice = await open('alice', STOCK);
      await readChatAndDtmf(bob);
      await readTexts(bob);
      await withholdJoins(bob);

      await alice.run(async ({ connect, room }) => {
        await connect();
        await room.localParticipant.sendChatMessage('hello');
        await room.localParticipant.sendText('there', { topic: 'text' });
      });

      await readOffTheWire(bob, 2);
      bob.link.signal.down.resume();

      expect(await textsAt(bob, 1)).to.deep.equal(['there']);
      expect(await bob.run(({ notes }) => notes.chat)).to.deep.equal(['alice: hello']);
      expect(await bob.run(({ notes }) => notes.texts[0].known)).to.equal(true);
    },
  );

  scenario(
    'a message is not held for ever when the join is never announced',
    async ({ join, open }) => {
      const bob = await join('bob');
      const alice = await open('alice', STOCK);
      await withholdJoins(bob);

      await speakOnJoining(alice);
      await arrival(bob, alice, 0);

      expect((await bob.received())[0]).to.include({ identity: 'alice', participant: undefined });
    },
  );

  scenario(
    'a sender that leaves before it is announced is delivered with its identity',
    async ({ join, open }) => {
      const bob = await join('bob');
      const alice = await open('alice');

      await alice.run(async ({ connect, send, room }) => {
        await connect();
        await send();
        await room.disconnect();
      });
      await arrival(bob, alice, 0);

      expect(await numbersAt(bob)).to.deep.equal([0]);
    },
  );

  scenario(
    'server, hidden and lossy messages overtake a message that is held',
    async ({ join, open, server, room }) => {
      const bob = await join('bob');
      const ghost = await join('ghost', { ...STOCK, grants: { hidden: true } });
      const alice = await open('alice', STOCK);
      await withholdJoins(bob);

      await speakOnJoining(alice);
      await readOffTheWire(bob, 1);
      await Promise.all([
        server.api.sendData(room, new Uint8Array(4), DataPacket_Kind.RELIABLE, { topic: 'server' }),
        ghost.send(1, { topic: 'hidden' }),
        alice.send(1, { topic: 'lossy', reliable: false }),
      ]);
      await arrival(bob, alice, 0);

      const topics = (await bob.received()).map(({ topic }) => topic);
      expect(topics.slice(0, 3)).to.have.members(['server', 'hidden', 'lossy']);
    },
  );

  scenario("an RPC waits behind its sender's held messages", async ({ join, open }) => {
    const bob = await join('bob');
    const alice = await open('alice', STOCK);
    await serveEcho(bob);
    await withholdJoins(bob);

    await speakOnJoining(alice, 2);
    await startCall(alice, bob, 'ping');
    await readOffTheWire(bob, 3);
    expect(await runsAt(bob)).to.deep.equal([]);
    bob.link.signal.down.resume();

    expect(await callResult(alice)).to.deep.equal({ response: 'ping' });
    expect((await bob.received()).map(({ participant }) => participant)).to.deep.equal([
      'alice',
      'alice',
    ]);
  });

  scenario(
    'a listener that throws is an unhandled rejection, and stalls nothing',
    async ({ join, open }) => {
      const bob = await join('bob');
      const alice = await open('alice');
      await bob.run(({ room, notes }) => {
        const fault = new Error('a fault in the app');
        notes.rejections = 0;
        window.addEventListener('unhandledrejection', (event) => {
          if (event.reason !== fault) return;
          notes.rejections++;
          event.preventDefault();
        });
        room.on('dataReceived', () => {
          throw fault;
        });
      });

      await speakOnJoining(alice, 5);
      await arrival(bob, alice, 4);
      await sendLast(alice, bob);

      expect(await numbersAt(bob)).to.deep.equal(range(0, 6));
      await bob.until(({ notes }) => notes.rejections === 6);
    },
  );

  scenario('after our own rejoin, the backlog follows ParticipantConnected', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: EAGER });
    await bob.run(({ room, notes, numberIn }) => {
      notes.heard = [];
      room.on('participantConnected', (participant) => {
        participant.on('dataReceived', (payload) => notes.heard.push(numberIn(payload)));
      });
    });

    await whileRejoining(bob, () => alice.send(20));
    await sendLast(alice, bob);

    expect(await bob.run(({ notes }) => notes.heard)).to.deep.equal(range(0, 21));
  });

  scenario(
    'after a server restart, an RPC in the backlog costs no message its sender',
    { server: {} },
    async ({ meet, server }) => {
      const { alice, bob } = await meet({ alice: EAGER, bob: EAGER });
      await serveEcho(bob);

      // Bob is back first, so he hears of Alice in the server's next batch of joins.
      await goOffline(alice);
      await restartServer(server, bob);
      await alice.send(5);
      await startCall(alice, bob, 'ping');
      await alice.send(5);
      await withholdJoins(bob);
      alice.link.restore();
      await readOffTheWire(bob, 11);
      bob.link.signal.down.resume();

      expect(await callResult(alice)).to.deep.equal({ response: 'ping' });
      await expectWholeStream(alice, bob);
    },
  );
});

import { expect } from 'chai';
import type { Peer } from '../bed';
import { EAGER, STOCK } from './support/Meeting';
import {
  arrival,
  expectDeliveredOrReported,
  expectExactlyOnce,
  expectWholeStream,
  numbersAt,
  reportsAt,
  sendLast,
} from './support/expectations';
import { outage, recover, resume, streamAcross, whileOffline } from './support/faults';
import { scenario } from './support/scenario';

const SIZE = 1000;

/**
 * Makes the peer's channel treat packets as `notes.channel` says: `swallow`, `refuse` or `pass`.
 * Like some native wrappers, it detaches each buffer that it takes. `notes.taken` lists the sizes
 * of the messages among them.
 */
function wrapChannel(peer: Peer) {
  return peer.run(({ wire, notes }, size) => {
    const channel = wire.reliable;
    const send = channel.send.bind(channel);
    notes.channel = 'swallow';
    notes.taken = [];
    channel.send = (data: any) => {
      if (notes.channel === 'refuse') throw new DOMException('The queue is full', 'OperationError');
      const isMessage = data.byteLength === 0 || data.byteLength >= size;
      if (isMessage) notes.taken.push(data.byteLength);
      if (notes.channel === 'pass') send(data);
      if (data.byteLength > 0) structuredClone(data, { transfer: [data.buffer ?? data] });
    };
  }, SIZE);
}

const setChannel = (peer: Peer, mode: string) =>
  peer.run(({ notes }, value) => (notes.channel = value), mode);

async function refuseReplay(peer: Peer) {
  await wrapChannel(peer);
  await peer.send(3, { size: SIZE });
  await setChannel(peer, 'refuse');
  peer.link.signal.drop();
}

describe('Resuming', () => {
  scenario('a first message, sent during the resume, resolves and arrives', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: EAGER, bob: STOCK });

    await recover(alice, async () => {
      alice.link.signal.refusing = true;
      alice.link.signal.drop();
      await alice.until(({ room }) => room.state !== 'connected');
      expect((await alice.run(({ send }) => send())).state).to.equal('resolved');
      alice.link.restore();
    });
    await sendLast(alice, bob);

    expect(await numbersAt(bob)).to.deep.equal([0, 1]);
  });

  scenario('messages sent at each step of a resume all arrive', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: EAGER, bob: STOCK });
    await alice.run(({ room, send }) => {
      for (const step of ['resuming', 'signalResumed', 'resumed'] as const) {
        room.engine.on(step, () => void send());
      }
      room.on('reconnected', () => void send());
    });

    await whileOffline(alice, () => alice.send(5));
    await sendLast(alice, bob);

    await expectExactlyOnce(alice, bob);
  });

  for (const build of ['fork', 'stock'] as const) {
    scenario(`a stream to a ${build} peer is whole when signalling drops`, async ({ meet }) => {
      const { alice, bob } = await meet({ alice: {}, bob: { build } });
      await streamAcross(alice, [bob], () => resume(alice));
      await expectWholeStream(alice, bob);
    });
  }

  for (const side of ['alice', 'bob'] as const) {
    const role = side === 'alice' ? 'sender' : 'receiver';
    scenario(`a stream is whole when the ${role} is offline for 3 s`, async ({ meet }) => {
      const peers = await meet({ alice: EAGER, bob: EAGER });
      await streamAcross(peers.alice, [peers.bob], () => outage(peers[side], 3000));
      await expectWholeStream(peers.alice, peers.bob);
    });
  }

  scenario(
    'two replays from 0 carry full payloads, on a channel that detaches them',
    async ({ meet }) => {
      const { alice, bob } = await meet({ alice: EAGER, bob: STOCK });
      await wrapChannel(alice);
      await alice.send(3, { size: SIZE });

      await resume(alice);
      await alice.until(({ notes }) => notes.taken.length >= 6);
      await setChannel(alice, 'pass');
      await resume(alice);
      await sendLast(alice, bob);

      const taken = await alice.run(({ notes }) => notes.taken);
      expect(taken.length).to.be.at.least(9);
      expect(Math.min(...taken)).to.be.above(SIZE);
      expect(await numbersAt(bob)).to.deep.equal([0, 1, 2, 3]);
    },
  );

  scenario('a refused replay is reported, and goes on when the buffer drains', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: EAGER, bob: STOCK });
    await alice.run(({ room, wire, notes }) => {
      room.once('dataDeliveryFailed', () =>
        setTimeout(() => {
          notes.channel = 'pass';
          wire.reliable.dispatchEvent(new Event('bufferedamountlow'));
        }),
      );
    });

    await refuseReplay(alice);
    await arrival(bob, alice, 2);

    expect(await numbersAt(bob)).to.deep.equal([0, 1, 2]);
    expect((await reportsAt(alice)).map((r) => r.reasonName)).to.deep.equal(['ReplayRefused']);
    expect(await alice.events('reconnecting')).to.deep.equal([]);
  });

  scenario('a replay that stays refused ends in a full reconnect', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: EAGER, bob: STOCK });

    await refuseReplay(alice);
    await alice.until(
      ({ room, events }) =>
        room.state === 'connected' && events.some(({ name }) => name === 'reconnecting'),
    );
    await sendLast(alice, bob);

    expect((await reportsAt(alice))[0].reasonName).to.equal('ReplayRefused');
    await expectDeliveredOrReported(alice, bob);
  });

  for (const build of ['fork', 'stock'] as const) {
    scenario(
      `data reaches a ${build} peer while signalling alone is unreachable`,
      async ({ meet }) => {
        const { alice, bob } = await meet({ alice: EAGER, bob: { build } });

        await recover(alice, async () => {
          alice.link.signal.refusing = true;
          alice.link.signal.drop();
          await alice.until(({ room }) => room.state !== 'connected');
          await sendLast(alice, bob);
          alice.link.restore();
        });

        await expectWholeStream(alice, bob);
      },
    );
  }
});

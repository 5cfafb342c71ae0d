import { DataPacket_Kind } from '@livekit/protocol';
import { expect } from 'chai';
import type { Peer } from '../bed';
import { E2EE, STOCK } from './support/Meeting';
import { arrival, expectWholeStream, gapsAt, numbersAt, sendLast } from './support/expectations';
import { packetsAt, recordWire } from './support/packets';
import { scenario } from './support/scenario';

/** For `ms`, the peer's worker gets to none of its messages. */
function occupyWorker(peer: Peer, ms: number) {
  return peer.run((_probe, duration) => {
    const { postMessage } = Worker.prototype;
    const waiting: (() => void)[] = [];
    Worker.prototype.postMessage = function (message) {
      const copy = structuredClone(message);
      waiting.push(() => this.postMessage(copy));
    };
    setTimeout(() => {
      Worker.prototype.postMessage = postMessage;
      waiting.forEach((post) => post());
    }, duration);
  }, ms);
}

describe('With E2EE', () => {
  scenario('a directed message reaches its addressee alone', async ({ meet }) => {
    const stock = { ...E2EE, ...STOCK };
    const { alice, bob, carol } = await meet({ alice: E2EE, bob: stock, carol: stock });
    await recordWire(carol);

    await alice.send(1, { destinationIdentities: ['bob'] });
    await sendLast(alice, bob, carol);

    expect(await numbersAt(bob)).to.deep.equal([0, 1]);
    expect(await numbersAt(carol)).to.deep.equal([1]);
    const read = await packetsAt(carol, 'read');
    expect(read.filter(({ value }) => value.case === 'encryptedPacket')).to.have.length(1);
  });

  for (const worker of ['fork', 'stock'] as const) {
    scenario(
      `with no key a send rejects and blocks no later one, on a ${worker} worker`,
      async ({ meet }) => {
        const { alice, bob } = await meet({ alice: { e2ee: { worker } }, bob: E2EE });

        await alice.run(({ send }) => void send());
        const failure = await alice.until(({ sent }) => sent[0].error);
        await alice.run(({ keys }, key) => keys!.setKey(key), E2EE.e2ee!.key!);
        await sendLast(alice, bob);

        expect(failure).to.include({ reasonName: 'EncryptionFailed', safeToResend: true, n: 0 });
        // Upstream's worker throws instead of answering, and nothing outside it can catch that.
        if (worker === 'stock') expect(alice.pageErrors.shift()).to.include('No key set');
        expect(await numbersAt(bob)).to.deep.equal([1]);
      },
    );
  }

  scenario(
    'a message under the wrong key is an EncryptionError that names its sender, not a gap',
    async ({ meet }) => {
      const { alice, bob } = await meet({ alice: { e2ee: { key: 'another secret' } }, bob: E2EE });

      await alice.send();
      const event = await bob.until(({ events }) =>
        events.find(({ name }) => name === 'encryptionError'),
      );
      await alice.run(({ keys }, key) => keys!.setKey(key), E2EE.e2ee!.key!);
      await sendLast(alice, bob);

      expect(event.identity).to.equal('alice');
      expect(await numbersAt(bob)).to.deep.equal([1]);
      expect(await gapsAt(bob)).to.deep.equal([]);
    },
  );

  scenario('a message keeps its kind and its topic', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: E2EE, bob: E2EE });

    await alice.send(1, { reliable: false, topic: 'cursor' });
    await arrival(bob, alice, 0);
    await alice.send(1, { topic: 'edit' });
    await arrival(bob, alice, 1);

    expect((await bob.received()).map(({ kind, topic }) => [kind, topic])).to.deep.equal([
      [DataPacket_Kind.LOSSY, 'cursor'],
      [DataPacket_Kind.RELIABLE, 'edit'],
    ]);
  });

  for (const side of ['alice', 'bob'] as const) {
    const role = side === 'alice' ? 'sender' : 'receiver';
    scenario(
      `a worker that is busy for 7 s at the ${role} costs no message`,
      { load: 'long' },
      async ({ meet }) => {
        const peers = await meet({ alice: E2EE, bob: E2EE });
        await occupyWorker(peers[side], 7000);

        await peers.alice.run(({ send }) => Promise.all(Array.from({ length: 20 }, () => send())));

        await expectWholeStream(peers.alice, peers.bob);
        expect(await peers[side].events('encryptionError')).to.deep.equal([]);
      },
    );
  }

  scenario('a flush does not confirm a fork that could not decrypt', async ({ meet }) => {
    const { alice } = await meet({
      alice: E2EE,
      bob: E2EE,
      carol: { e2ee: { key: 'another secret' } },
    });

    await alice.send();

    const flushed = await alice.run(({ room }) => room.localParticipant.flushData());
    expect(flushed).to.deep.equal({ confirmed: ['bob'], unconfirmed: ['carol'] });
  });
});

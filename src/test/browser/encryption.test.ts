import { DataPacket_Kind } from '@livekit/protocol';
import { expect } from 'chai';
import { E2EE, STOCK } from './support/Meeting';
import { arrival, gapsAt, numbersAt, sendLast } from './support/expectations';
import { packetsAt, recordWire } from './support/packets';
import { scenario } from './support/scenario';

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
});

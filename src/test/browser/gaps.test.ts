import { expect } from 'chai';
import { sleep } from '../bed';
import { EAGER } from './support/Meeting';
import { gapsAt, numbersAt, range, sendLast } from './support/expectations';
import { whileRejoining } from './support/faults';
import { scenario } from './support/scenario';
import { fileResult, readFile } from './support/traffic';

const FORGETFUL = { options: { dataDelivery: { maxAge: 1500 } } };
const outliveMaxAge = () => sleep(2000);

describe('Gaps', () => {
  scenario('past maxAge the receiver is told, and delivery goes on', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: FORGETFUL, bob: EAGER });
    await sendLast(alice, bob);

    await whileRejoining(bob, async () => {
      await alice.send(5);
      await outliveMaxAge();
    });
    await sendLast(alice, bob);

    expect(await numbersAt(bob)).to.deep.equal([0, 6]);
    expect(await gapsAt(bob)).to.deep.equal([{ identity: 'alice', count: 5 }]);
    expect((await bob.events('dataGapDetected'))[0].received, 'told in its place').to.equal(1);
  });

  scenario("a gap errors the sender's open stream", async ({ meet }) => {
    const { alice, bob } = await meet({ alice: FORGETFUL, bob: EAGER });
    await readFile(bob);
    await alice.run(async ({ room, notes, noise }) => {
      notes.writer = await room.localParticipant.streamBytes({ topic: 'file' });
      await notes.writer.write(noise(100));
    });
    await bob.until(({ notes }) => notes.bytesRead > 0);

    await whileRejoining(bob, async () => {
      await alice.run(({ notes, noise }) => notes.writer.write(noise(100)));
      await outliveMaxAge();
    });
    await sendLast(alice, bob);

    expect(await fileResult(bob)).to.have.keys('error');
    expect(await gapsAt(bob)).to.have.length(1);
  });

  scenario(
    'past 32 MiB the oldest messages are a gap, and the rest is repaired',
    { load: 'heavy' },
    async ({ meet }) => {
      const [count, size] = [600, 60_000];
      const options = { dataDelivery: { maxAge: 600_000 } };
      const { alice, bob } = await meet({
        alice: { direct: true, options },
        bob: { ...EAGER, options },
      });
      await sendLast(alice, bob);

      await whileRejoining(bob, async () => {
        await alice.send(count, { size });
        await alice.until(({ wire }) => wire.reliable.bufferedAmount === 0);
      });
      const last = await sendLast(alice, bob);

      const [, ...repaired] = await numbersAt(bob);
      const oldest = repaired[0]!;
      expect(repaired).to.deep.equal(range(oldest, last + 1));
      expect(repaired.length * size).to.be.within(31 << 20, 33 << 20);
      expect(await gapsAt(bob)).to.deep.equal([{ identity: 'alice', count: oldest - 1 }]);
    },
  );

  scenario(
    'a sender that is hidden and shown again raises none, and nothing comes twice',
    async ({ meet, server, room }) => {
      const { alice, bob } = await meet({ alice: {}, bob: {} });
      await sendLast(alice, bob);

      await alice.run(({ startSending }) => startSending(100));
      for (const hidden of [true, false, true, false]) {
        const permission = { hidden, canSubscribe: true, canPublishData: true };
        await server.api.updateParticipant(room, 'alice', { permission });
        await alice.until(
          ({ room }, wanted) => room.localParticipant.permissions?.hidden === wanted,
          hidden,
        );
        // A hidden sender's messages come without its identity.
        const later = (await alice.sent()).length + 40;
        await bob.until(({ received }, wanted) => received.some(({ n }) => n === wanted), later);
      }
      await alice.run(({ stopSending }) => stopSending());
      const last = await sendLast(alice, bob);

      expect(await gapsAt(bob)).to.deep.equal([]);
      expect(await numbersAt(bob)).to.deep.equal(range(0, last + 1));
    },
  );
});

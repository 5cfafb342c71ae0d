import { join } from 'node:path';
import { expect } from 'chai';
import { acquainted } from '../bed';
import { EAGER, type Meeting } from '../browser/support/Meeting';
import { expectWholeStream, numbersAt, range, sendLast } from '../browser/support/expectations';
import { whileRejoining } from '../browser/support/faults';
import { scenario } from '../browser/support/scenario';

declare const stores: any;

/** Alice and Bob, whose apps reach their rooms only through a store. */
async function meetInStores({ open }: Meeting, store: string) {
  const peers = await Promise.all([open('alice', EAGER), open('bob', EAGER)]);
  for (const peer of peers) {
    await peer.addModule(join(__dirname, '../browser/support/stores.page.ts'), 'stores');
    await peer.run((probe, name) => {
      probe.notes.store = stores[name];
      probe.notes.state = stores[name].create({ room: probe.room, count: 0, addressees: ['bob'] });
      probe.room = probe.notes.state.room;
    }, store);
    await peer.connect();
  }
  await acquainted(...peers);
  return peers;
}

for (const store of ['Vue', 'MobX', 'Valtio']) {
  describe(`A room kept in a ${store} store`, () => {
    scenario('lets two effects publish without setting each other off', async (meeting) => {
      const [alice, bob] = await meetInStores(meeting, store);

      await alice.run(({ notes: { store, state }, numbered }) => {
        let runs = 0;
        for (const topic of ['left', 'right']) {
          store.watch(state, () => {
            // The bound keeps a loop from hanging the page.
            if (++runs > 50) return;
            const options = { reliable: true, topic, destinationIdentities: state.addressees };
            state.room.localParticipant.publishData(numbered(state.count), options);
          });
        }
      });
      for (const count of range(1, 4)) {
        await bob.until(({ received }, wanted) => received.length >= wanted, 2 * count);
        await alice.run(({ notes }, value) => (notes.state.count = value), count);
      }
      await alice.send(1, { topic: 'last' });
      await bob.until(({ received }) => received.some(({ topic }) => topic === 'last'));

      expect((await numbersAt(bob)).slice(0, -1)).to.deep.equal([0, 0, 1, 1, 2, 2, 3, 3]);
    });

    scenario('repairs directed messages before a flush confirms them', async (meeting) => {
      const [alice, bob] = await meetInStores(meeting, store);
      await sendLast(alice, bob);

      await whileRejoining(bob, () => alice.send(5, { destinationIdentities: ['bob'] }));
      await acquainted(alice, bob);
      const flushed = await alice.run(({ room }) => room.localParticipant.flushData());

      expect(flushed).to.deep.equal({ confirmed: ['bob'], unconfirmed: [] });
      expect(await numbersAt(bob)).to.deep.equal(range(0, 6));
      await expectWholeStream(alice, bob);
    });
  });
}

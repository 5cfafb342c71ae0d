import { expect } from 'chai';
import type { Peer } from '../bed';
import { EAGER, STOCK } from './support/Meeting';
import { expectWholeStream, numbersAt, reportsAt, sendLast } from './support/expectations';
import { loseUplinkThenRejoin, streamAcross, whileOffline } from './support/faults';
import { losePackets } from './support/packets';
import { scenario } from './support/scenario';

function freezeDate(peer: Peer) {
  return peer.run(() => {
    const frozen = Date.now();
    Date.now = () => frozen;
  });
}

describe("The page's clock", () => {
  scenario(
    'a frozen Date does not stop a repair that has to be asked for twice',
    async ({ meet }) => {
      const { alice, bob } = await meet({ alice: {}, bob: {} });
      await Promise.all([alice, bob].map(freezeDate));
      await losePackets(bob, { count: 2 });

      await alice.send(1, { size: 1000 });

      await expectWholeStream(alice, bob);
    },
  );

  scenario('a frozen Date does not stop delivery across a rejoin', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: EAGER, bob: {} });
    await Promise.all([alice, bob].map(freezeDate));

    await streamAcross(alice, [bob], () => loseUplinkThenRejoin(alice));

    await expectWholeStream(alice, bob);
  });

  scenario('time asleep counts towards maxAge', async ({ meet }) => {
    const options = { dataDelivery: { maxAge: 300_000 } };
    const { alice, bob } = await meet({ alice: { ...EAGER, options }, bob: STOCK });

    await whileOffline(alice, async () => {
      await alice.send();
      // In a sleeping device, Date goes on and performance.now() stands still.
      await alice.run(() => {
        const { now } = Date;
        Date.now = () => now() + 600_000;
      });
    });
    await sendLast(alice, bob);

    expect(await numbersAt(bob)).to.deep.equal([1]);
    expect((await reportsAt(alice)).map(({ reasonName }) => reasonName)).to.deep.equal(['Expired']);
  });
});

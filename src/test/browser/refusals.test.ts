import { expect } from 'chai';
import type { Peer } from '../bed';
import { STOCK, TWO_CONNECTIONS } from './support/Meeting';
import { numbersAt, range, reportsAt, sendLast } from './support/expectations';
import { scenario } from './support/scenario';

const failureOfSend = async (peer: Peer) => (await peer.run(({ send }) => send())).error;

describe('Sends that are refused', () => {
  scenario(
    'without canPublishData a send names the permission, and follows its changes',
    async ({ meet, server, room }) => {
      const { alice, bob } = await meet({
        alice: { grants: { canPublishData: false } },
        bob: STOCK,
      });
      const permit = async (canPublishData: boolean) => {
        const permission = { canPublishData, canPublish: true, canSubscribe: true };
        await server.api.updateParticipant(room, 'alice', { permission });
        await alice.until(
          ({ room }, wanted) => room.localParticipant.permissions?.canPublishData === wanted,
          canPublishData,
        );
      };

      const refusal = await failureOfSend(alice);
      expect(refusal?.reasonName).to.equal('NotPermitted');
      expect(refusal?.message).to.include('canPublishData');
      await permit(true);
      await sendLast(alice, bob);
      await permit(false);
      expect((await failureOfSend(alice))?.reasonName).to.equal('NotPermitted');

      expect(await numbersAt(bob)).to.deep.equal([1]);
    },
  );

  scenario(
    'a payload that is not bytes, or a malformed destination, is a TypeError',
    async ({ meet }) => {
      const { alice, bob } = await meet({ alice: {}, bob: STOCK });

      const failures = await alice.run(({ room, failureOf }) => {
        const publish = (payload: any, destinationIdentities?: any) =>
          failureOf(
            room.localParticipant.publishData(payload, { reliable: true, destinationIdentities }),
          );
        const bytes = new Uint8Array(4);
        return Promise.all([
          publish('text'),
          publish({ a: 1 }),
          publish(bytes, 'bob'),
          publish(bytes, [undefined]),
        ]);
      });
      await sendLast(alice, bob);

      expect(failures.map((failure) => failure?.name)).to.deep.equal(Array(4).fill('TypeError'));
      expect(await bob.received()).to.have.length(1);
    },
  );

  scenario('an ArrayBuffer, a subarray and an empty payload still go through', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: STOCK });

    await alice.run(async ({ room, numbered }) => {
      const subarray = Uint8Array.of(9, 9, 0, 0, 0, 8, 9).subarray(2, 6);
      for (const payload of [numbered(7).buffer, subarray, new Uint8Array()]) {
        await room.localParticipant.publishData(payload as any, { reliable: true });
      }
    });

    await bob.until(({ received }) => received.length === 3);
    expect((await bob.received()).map(({ n, size }) => [n, size])).to.deep.equal([
      [7, 16],
      [8, 4],
      [undefined, 0],
    ]);
  });

  scenario('a send before connect() or after disconnect() says so', async ({ open }) => {
    const alice = await open('alice');

    const early = await failureOfSend(alice);
    await alice.connect();
    await alice.disconnect();
    const late = await failureOfSend(alice);

    for (const failure of [early, late]) {
      expect(failure?.name).to.equal('UnexpectedConnectionState');
      expect(failure?.message).to.match(/not connected|connect\(\)/);
    }
  });

  scenario(
    'the largest payload of upstream passes, and a larger one is a PublishDataError',
    async ({ meet }) => {
      const { alice, bob } = await meet({ alice: {}, bob: TWO_CONNECTIONS });

      await alice.send(1, { size: 63_982 });
      await alice.send(1, { size: 64_000 });
      await sendLast(alice, bob);

      expect(await numbersAt(bob)).to.deep.equal([0, 2]);
      expect((await alice.sent())[1].error?.name).to.equal('PublishDataError');
      expect(await reportsAt(alice)).to.deep.equal([]);
    },
  );

  scenario(
    'a packet that the server would grow past its limit is a PublishDataError',
    async ({ meet }) => {
      const { alice } = await meet({ alice: {}, bob: TWO_CONNECTIONS });
      const others = range(0, 40).map((n) => `${n}`.padEnd(120, '.'));

      await alice.send(1, { size: 58_000, destinationIdentities: ['bob', ...others] });

      expect((await alice.sent())[0].error?.name).to.equal('PublishDataError');
    },
  );
});

import { expect } from 'chai';
import { DisconnectReason } from '@livekit/protocol';
import { PATIENT, STOCK } from './support/Meeting';
import { expectDeliveredOrReported, reportsAt, sendLast } from './support/expectations';
import { scenario } from './support/scenario';

/** Less than the 10 s for which a silent fork is awaited. */
const BEFORE_A_FORK_IS_GIVEN_UP = 8000;

describe('The drain in disconnect()', () => {
  scenario('gives way to a new room of the same identity', async ({ meet }) => {
    const { alice, bob, carol } = await meet({ alice: PATIENT, bob: {}, carol: STOCK });
    // Bob cannot confirm, which keeps the drain waiting.
    bob.link.down.blocked = true;

    await alice.run(async (probe) => {
      const { room: old, sdk, notes } = probe;
      notes.microphone = await sdk.createLocalAudioTrack();
      await old.localParticipant.publishTrack(notes.microphone);
      old.on('disconnected', (reason) => (notes.ending = { reason }));
      await probe.send();
      old.disconnect(false);
      probe.room = new sdk.Room();
      await probe.connect();
    });

    const { reason } = await alice.until(({ notes }) => notes.ending);
    expect(DisconnectReason[reason]).to.equal('CLIENT_INITIATED');
    expect(await alice.run(({ notes }) => notes.microphone.mediaStreamTrack.readyState)).to.equal(
      'live',
    );
    await sendLast(alice, carol);
  });

  for (const disconnectOnPageLeave of [true, false]) {
    scenario(
      `ends with a Leave when the page unloads, disconnectOnPageLeave being ${disconnectOnPageLeave}`,
      async ({ meet }) => {
        const options = { ...PATIENT.options, disconnectOnPageLeave };
        const { alice, bob } = await meet({ alice: { options }, bob: STOCK });
        await bob.run(({ room, notes }) => {
          room.on('participantDisconnected', (_alice, reason) => (notes.ending = { reason }));
        });
        alice.link.up.blocked = true;
        await alice.send();
        await alice.run(({ room }) => void room.disconnect());

        await alice.page.goto('about:blank');

        const { reason } = await bob.until(({ notes }) => notes.ending, undefined, 60_000);
        expect(DisconnectReason[reason]).to.equal('CLIENT_INITIATED');
      },
    );
  }

  scenario('reports what a fork has not confirmed', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    await sendLast(alice, bob);
    bob.link.down.blocked = true;

    await alice.send(5);
    await alice.disconnect();

    expect((await expectDeliveredOrReported(alice, bob)).reported).to.deep.equal([1, 2, 3, 4, 5]);
    for (const report of await reportsAt(alice)) {
      expect(report).to.deep.include({ reasonName: 'Unconfirmed', unconfirmedIdentities: ['bob'] });
    }
  });

  for (const wait of ['flush', 'drain']) {
    scenario(`a ${wait} does not await a fork that lost canPublishData`, async (meeting) => {
      const { alice, bob } = await meeting.meet({ alice: PATIENT, bob: {} });
      await sendLast(alice, bob);
      const permission = { canSubscribe: true, canPublishData: false };
      await meeting.server.api.updateParticipant(meeting.room, 'bob', { permission });
      await alice.until(
        ({ room }) => room.remoteParticipants.get('bob')!.permissions?.canPublishData === false,
      );
      await sendLast(alice, bob);

      await alice.run(({ room, notes }, which) => {
        const waiting = which === 'flush' ? room.localParticipant.flushData() : room.disconnect();
        waiting.then((result) => (notes.ending = { result }));
      }, wait);

      const ending = await alice.until(
        ({ notes }) => notes.ending,
        undefined,
        BEFORE_A_FORK_IS_GIVEN_UP,
      );
      if (wait === 'flush')
        expect(ending.result).to.deep.equal({ confirmed: [], unconfirmed: ['bob'] });
      expect(await reportsAt(alice)).to.deep.equal([]);
    });
  }
});

import { expect } from 'chai';
import { type Peer, type PeerOptions, acquainted } from '../bed';
import { PATIENT, STOCK } from './support/Meeting';
import {
  arrival,
  expectDeliveredOrReported,
  numbersAt,
  range,
  reportsAt,
  sendLast,
} from './support/expectations';
import { goOffline, stall } from './support/faults';
import { scenario } from './support/scenario';

const GIVES_UP: PeerOptions = { retry: { delay: 500, attempts: 4 } };

const left = (peer: Peer, timeout?: number) =>
  peer.until(
    ({ events }) => events.some(({ name }) => name === 'disconnected'),
    undefined,
    timeout,
  );

/** Shorter than it takes a dead link to end the session, and with it any drain. */
const BEFORE_THE_LINK_FAILS = 4000;

async function expectReportsBeforeDisconnected(peer: Peer) {
  const names = (await peer.events('dataDeliveryFailed', 'disconnected')).map(({ name }) => name);
  expect(names).to.include('dataDeliveryFailed');
  expect(names.indexOf('disconnected')).to.equal(names.length - 1);
}

describe('Disconnecting', () => {
  for (const { what, count, delay, options } of [
    { what: 'a goodbye', count: 1, delay: 100, options: {} },
    { what: 'a burst', count: 200, delay: 20, options: PATIENT },
  ]) {
    scenario(
      `${what} sent just before disconnect() arrives over a ${delay} ms delay`,
      async ({ meet }) => {
        const { alice, bob } = await meet({ alice: options, bob: STOCK });
        alice.link.shape({ delay });

        await alice.run(async ({ send, room }, messages) => {
          for (let i = 0; i < messages; i++) await send({ size: 1000 });
          await room.disconnect();
        }, count);

        await arrival(bob, alice, count - 1);
        expect(await numbersAt(bob)).to.deep.equal(range(0, count));
        expect(await reportsAt(alice)).to.deep.equal([]);
      },
    );
  }

  scenario('an idle room leaves without waiting for the network', async ({ meet }) => {
    const { alice } = await meet({ alice: PATIENT, bob: {} });
    alice.link.up.blocked = true;

    await alice.run(({ room }) => void room.disconnect());

    await left(alice, BEFORE_THE_LINK_FAILS);
    expect(await reportsAt(alice)).to.deep.equal([]);
  });

  scenario('a page that unloads does not wait for its data', async ({ meet }) => {
    const { alice } = await meet({ alice: PATIENT, bob: STOCK });
    alice.link.up.blocked = true;
    await alice.send();

    await alice.run(() => window.dispatchEvent(new Event('pagehide')));

    await left(alice, BEFORE_THE_LINK_FAILS);
    await expectReportsBeforeDisconnected(alice);
  });

  scenario('capture stops while the drain is still waiting', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: PATIENT, bob: STOCK });
    await alice.run(async ({ room, notes }) => {
      const publication = await room.localParticipant.setMicrophoneEnabled(true);
      notes.microphone = publication!.track!.mediaStreamTrack;
    });
    alice.link.up.blocked = true;
    await alice.send();

    await alice.run(({ room }) => void room.disconnect());
    await alice.until(({ notes }) => notes.microphone.readyState === 'ended');

    expect(await alice.events('disconnected')).to.deep.equal([]);
    alice.link.restore();
    await arrival(bob, alice, 0);
    await left(alice);
  });

  for (const drainTimeout of [0, 500]) {
    scenario(
      `what a drainTimeout of ${drainTimeout} leaves behind is reported or rejected`,
      async ({ meet }) => {
        const { alice, bob } = await meet({
          alice: { options: { dataDelivery: { drainTimeout } } },
          bob: STOCK,
        });
        await stall(alice);
        expect((await alice.sent())[99].state).to.equal('pending');

        await alice.disconnect();

        expect((await expectDeliveredOrReported(alice, bob)).reported).to.have.length(100);
        await expectReportsBeforeDisconnected(alice);
        const { error } = (await alice.sent())[99];
        expect(error?.name).to.equal('UnexpectedConnectionState');
        expect(error?.cause).to.include({ reasonName: 'Disconnected', safeToResend: true, n: 99 });
      },
    );
  }

  scenario(
    'when reconnecting gives up, each message is settled or reported first',
    async ({ meet }) => {
      const { alice, bob } = await meet({ alice: GIVES_UP, bob: STOCK });
      await alice.run(({ room, startSending, stopSending }) => {
        room.on('disconnected', stopSending);
        startSending(100, { size: 15_000 });
      });
      await arrival(bob, alice, 5);

      alice.link.cut();
      await left(alice);

      await expectDeliveredOrReported(alice, bob);
      await expectReportsBeforeDisconnected(alice);
      const rejected = (await alice.sent()).filter(({ error }) => error);
      const told = [...rejected, ...(await reportsAt(alice))].map(({ n }) => n);
      expect(new Set(told).size, 'each is told once').to.equal(told.length);
    },
  );

  scenario('nothing carries into the next connect()', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: GIVES_UP, bob: {} });
    await goOffline(alice);
    await alice.send(3);
    await left(alice);

    alice.link.restore();
    await alice.connect();
    await acquainted(alice, bob);
    await sendLast(alice, bob);

    expect(await numbersAt(bob)).to.deep.equal([3]);
    expect(
      (await reportsAt(alice)).map(({ n, reasonName, safeToResend }) => [
        n,
        reasonName,
        safeToResend,
      ]),
    ).to.deep.equal(range(0, 3).map((n) => [n, 'Disconnected', true]));
  });

  scenario('with no listener, an incident is one warning', async ({ meet }) => {
    const { alice } = await meet({ alice: GIVES_UP, bob: STOCK });
    await alice.run(({ room }) => void room.removeAllListeners('dataDeliveryFailed'));
    await goOffline(alice);

    await alice.send(20);
    await left(alice);

    const warnings = alice.consoleLines.filter(
      ({ level, text }) => level === 'warning' && /deliver/i.test(text),
    );
    expect(warnings).to.have.length(1);
  });
});

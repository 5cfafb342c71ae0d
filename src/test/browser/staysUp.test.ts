import { DisconnectReason } from '@livekit/protocol';
import { expect } from 'chai';
import { type Peer, sleep, until } from '../bed';
import { CONNECTION_MODES } from './support/Meeting';
import { expectWholeStream } from './support/expectations';
import { announceNetwork, goOffline, recover, sidOf, streamAcross } from './support/faults';
import { scenario } from './support/scenario';

const LONG = { load: 'long' } as const;
/** Upstream notices silence after 10 s at the earliest. */
const BEFORE_UPSTREAM_NOTICES = 9000;

/** Goes by the event, since a quick resume can begin and end between two looks at the state. */
const noticed = (peer: Peer) =>
  peer.until(
    ({ events }) => events.some(({ name }) => /reconnecting$/i.test(name)),
    undefined,
    BEFORE_UPSTREAM_NOTICES,
  );

describe('A call', () => {
  for (const [mode, options] of Object.entries(CONNECTION_MODES)) {
    scenario(`resumes after a path switch, with ${mode}`, async ({ meet }) => {
      const { alice, bob } = await meet({ alice: options, bob: {} });
      const sid = await sidOf(alice);
      await streamAcross(alice, [bob], () =>
        recover(alice, () => (alice.link.switchPath(), noticed(alice))),
      );
      expect(await sidOf(alice)).to.equal(sid);
      await expectWholeStream(alice, bob);
    });
  }

  scenario(
    "shows a dead zone and queues sends, before the app's first wait ends",
    LONG,
    async ({ join }) => {
      const alice = await join('alice', { retry: { delay: 60_000, attempts: 1 } });
      alice.link.enterDeadZone();
      await noticed(alice);
      await alice.run(
        ({ send, notes }) => void send({ onDelivery: ({ state }) => (notes.state = state) }),
      );
      await sleep(500);
      expect(await alice.run(({ notes }) => notes.state ?? 'queued')).to.equal('queued');

      await recover(alice, () => (alice.link.restore(), announceNetwork(alice, 'online')));
    },
  );

  scenario(
    'is left alone by `offline` and `online` while the server answers',
    LONG,
    async ({ join }) => {
      const alice = await join('alice');
      // Upstream resumes once its own request has failed.
      alice.link.signal.refusing = true;
      await announceNetwork(alice, 'offline');
      await sleep(1000);
      alice.link.signal.refusing = false;
      await announceNetwork(alice, 'online');
      await sleep(2000);
      expect(await alice.events('signalReconnecting', 'reconnecting')).to.eql([]);
    },
  );

  scenario("ends with a reason when the app's policy gives up", async ({ join }) => {
    const alice = await join('alice', { retry: { delay: 100, attempts: 2 } });
    await alice.run(({ room, notes }) => void room.on('disconnected', (why) => (notes.why = why)));
    alice.link.cut();
    expect(await alice.until(({ notes }) => notes.why)).to.equal(
      DisconnectReason.CONNECTION_TIMEOUT,
    );
  });

  for (const fault of ['cut', 'enterDeadZone'] as const) {
    scenario(
      `leaves no timer or socket when it is ended during retries: ${fault}`,
      LONG,
      async ({ open }) => {
        const alice = await open('alice');
        await alice.run(({ sdk: { CriticalTimers }, notes }) => {
          const timers = (notes.timers = new Set());
          CriticalTimers.setTimeout = ((run: () => void, delay: number) => {
            const timer = setTimeout(() => (timers.delete(timer), run()), delay);
            timers.add(timer);
            return timer;
          }) as never;
          CriticalTimers.clearTimeout = (timer) => (timers.delete(timer), clearTimeout(timer));
        });
        await alice.connect();
        const { signal } = alice.link;
        alice.link[fault]();
        await noticed(alice);
        const before = signal.dials.length;
        await until('it tries again', () => signal.dials.length > before);

        await alice.disconnect();
        await alice.until(({ notes }) => notes.timers.size === 0, undefined, 2000);
        const tried = signal.dials.length;
        await sleep(3000);
        expect(signal.dials.length).to.equal(tried);
        expect(
          await alice.run(
            ({ wire }) => wire.sockets.filter(({ readyState }) => readyState < 2).length,
          ),
        ).to.equal(0);
      },
    );
  }

  scenario('ends lossy sends at once during a rejoin', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    await alice.run(({ room }) => void (room.engine.fullReconnectOnNext = true));
    await goOffline(alice);
    await alice.until(({ room }) => room.state === 'reconnecting');
    await alice.run(({ startSending }) => startSending(50, { reliable: false }));
    await alice.until(({ sent }) => sent.length > 20);
    expect((await alice.sent()).map(({ state }) => state)).to.satisfy((states: string[]) =>
      states.every((state) => state === 'resolved'),
    );
    await recover(alice, () => alice.link.restore());
    await bob.until(({ received }) => received.length > 0);
  });
});

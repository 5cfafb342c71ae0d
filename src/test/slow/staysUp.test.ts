import { expect } from 'chai';
import { type Peer, sleep } from '../bed';
import { CONNECTION_MODES, STOCK } from '../browser/support/Meeting';
import { expectWholeStream } from '../browser/support/expectations';
import { goOffline, recover, sidOf } from '../browser/support/faults';
import { playing, publishMedia } from '../browser/support/media';
import { scenario } from '../browser/support/scenario';

const LONG = { load: 'long' } as const;

const reconnectsOf = (peer: Peer) => peer.events('signalReconnecting', 'reconnecting');

/** Counts the peer's signal pings, upstream's among them, in `notes.pings`. */
const countPings = (peer: Peer) =>
  peer.run(({ notes }) => {
    const { send } = WebSocket.prototype;
    const PING_REQUEST = 0x82;
    notes.pings = 0;
    WebSocket.prototype.send = function (data) {
      if (new Uint8Array(data as ArrayBuffer)[0] === PING_REQUEST) notes.pings += 1;
      send.call(this, data);
    };
  });

describe('A call comes back', () => {
  for (const [mode, options] of Object.entries(CONNECTION_MODES)) {
    scenario(`by a resume after 10 s without UDP, with ${mode}`, LONG, async ({ meet }) => {
      const { alice, bob } = await meet({ alice: options, bob: {} });
      const { up, down } = alice.link;
      const sid = await sidOf(alice);
      await alice.run(({ startSending }) => startSending(5));
      await recover(alice, async () => {
        up.blocked = down.blocked = true;
        await alice.until(({ room }) => room.state !== 'connected', undefined, 12_000);
        await sleep(2000);
        up.blocked = down.blocked = false;
      });
      await alice.run(({ stopSending }) => stopSending());
      expect(await sidOf(alice)).to.equal(sid);
      await expectWholeStream(alice, bob);
    });
  }

  scenario('by a rejoin if UDP stays dead, sooner than upstream', LONG, async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: STOCK });
    for (const { link } of [alice, bob]) link.up.blocked = link.down.blocked = true;
    const first = await alice.run(({ wire }) => wire.connections.length);
    await alice.until(({ wire }, first) => wire.connections.length > first, first, 35_000);
    expect(await bob.run(({ wire }) => wire.connections.length)).to.equal(first);
    await recover(alice, () => alice.link.restore());
  });

  scenario('by a resume when signalling alone goes silent', LONG, async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    await bob.run(({ startSending }) => startSending(10));
    const sid = await sidOf(alice);
    await recover(alice, async () => {
      alice.link.signal.silence();
      await alice.until(
        ({ events }) => events.some(({ name }) => name === 'signalReconnecting'),
        undefined,
        10_000,
      );
    });
    expect(await sidOf(alice)).to.equal(sid);
  });

  scenario('by a resume when the path dies again in the middle of one', LONG, async ({ join }) => {
    const alice = await join('alice');
    const sid = await sidOf(alice);
    await recover(alice, async () => {
      alice.link.up.blocked = true;
      const answered = alice.run(
        ({ room }) => new Promise((done) => room.engine.once('signalResumed', () => done(0))),
      );
      await goOffline(alice);
      alice.link.signal.refusing = false;
      await answered;
      await alice.link.deadZone(6000);
    });
    expect(await sidOf(alice)).to.equal(sid);
  });

  scenario(
    'after a proxy has answered with errors, which it does not flood',
    LONG,
    async ({ join }) => {
      const alice = await join('alice');
      const { signal } = alice.link;
      await recover(alice, async () => {
        signal.failing = 503;
        signal.drop();
        await sleep(15_000);
        const early = signal.dials.length;
        await sleep(20_000);
        signal.failing = undefined;
        // At most six tries at 3.5 s or more: a socket, upstream's request for the cause, and a look.
        expect(signal.dials.length - early).to.be.within(3, 18);
      });
    },
  );
});

describe('A call is not reconnected', () => {
  scenario('on 600 ms with 5% loss', LONG, async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    alice.link.setRoundTrip(600);
    alice.link.shape({ loss: 0.05 });
    await sleep(30_000);
    await alice.run(({ startSending }) => startSending(10));
    await sleep(30_000);
    await alice.run(({ stopSending }) => stopSending());
    expect([await reconnectsOf(alice), await reconnectsOf(bob)]).to.eql([[], []]);
  });

  scenario('when its page is blocked, or its timers are throttled', LONG, async ({ join }) => {
    const alice = await join('alice');
    alice.link.setRoundTrip(200);
    for (let i = 0; i < 3; i++) {
      await alice.run(() => {
        // Begins as a ping leaves.
        const { send } = WebSocket.prototype;
        return new Promise<void>((done) => {
          WebSocket.prototype.send = function (data) {
            (WebSocket.prototype.send = send).call(this, data);
            for (const end = performance.now() + 4000; performance.now() < end;);
            done();
          };
        });
      });
    }
    await alice.run(({ sdk }) => {
      sdk.CriticalTimers.setTimeout = ((run: () => void, delay: number) =>
        setTimeout(run, Math.ceil(delay / 3000) * 3000)) as never;
    });
    await sleep(15_000);
    expect(await reconnectsOf(alice)).to.eql([]);
  });

  scenario('and pings once a second at most, and never beside media', LONG, async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    async function pingsIn10s() {
      const before = await bob.run(({ notes }) => notes.pings);
      await sleep(10_000);
      return (await bob.run(({ notes }) => notes.pings)) - before;
    }
    await countPings(bob);
    // Two or three of them are upstream's.
    expect(await pingsIn10s()).to.be.within(5, 13);
    await publishMedia(alice, { camera: false });
    await playing(bob, 'at all', ['audio']);
    expect(await pingsIn10s()).to.be.at.most(3);
  });
});

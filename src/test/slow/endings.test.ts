// Upstream runs most of these too: they are what a call must not do worse.
import { expect } from 'chai';
import { type Peer, sleep, until } from '../bed';
import { freePort } from '../bed/ports';
import { CONNECTION_MODES, TWO_CONNECTIONS } from '../browser/support/Meeting';
import { recover } from '../browser/support/faults';
import { playing, publishMedia } from '../browser/support/media';
import { scenario } from '../browser/support/scenario';

const LONG = { load: 'long' } as const;

const stateOf = (peer: Peer) => peer.run(({ room }) => room.state);

/** The protocol of the path that the peer's newest peer connection has chosen. */
const protocolOf = (peer: Peer) =>
  peer.run(async ({ wire }) => {
    const stats: any = await wire.connections.at(-1)!.getStats();
    const transport = [...stats.values()].find(({ type }) => type === 'transport');
    const pair = stats.get(transport?.selectedCandidatePairId);
    return pair?.state === 'succeeded' && stats.get(pair.remoteCandidateId).protocol;
  });

/**
 * Has the page dial TCP only if the server offers no UDP. Chromium would keep a TCP path in reserve,
 * on some runs, and move to it unasked. The connection in `notes.strayed` dials TCP in any case.
 */
async function connectWithoutReserve(peer: Peer) {
  await peer.run(({ notes }) => {
    const prototype: any = RTCPeerConnection.prototype;
    const { addIceCandidate, setRemoteDescription } = prototype;
    const offeredUdp = new Set<string>();
    prototype.addIceCandidate = async function (init: RTCIceCandidateInit) {
      const [, protocol, ufrag] = / (udp|tcp) .* ufrag (\S+)/.exec(init.candidate!)!;
      if (protocol === 'udp') offeredUdp.add(ufrag);
      const wanted = offeredUdp.has(ufrag) && this !== notes.strayed ? 'udp' : 'tcp';
      if (protocol === wanted) await addIceCandidate.call(this, init);
    };
    // The server also trickles each of these, UDP first.
    prototype.setRemoteDescription = function ({ type, sdp }: RTCSessionDescription) {
      const bare = sdp.replace(/^a=(candidate:.*|end-of-candidates)\r\n/gm, '');
      return setRemoteDescription.call(this, { type, sdp: bare });
    };
  });
  await peer.connect();
  return peer;
}

/** Ends the peer's UDP flows, and returns the protocol that it comes back on. */
async function loseFlow(peer: Peer) {
  const hasNoticed = () =>
    peer.run(({ wire }) => wire.connections.some((each) => each.connectionState !== 'connected'));
  await until('all its connections are up', async () => !(await hasNoticed()));
  // While ICE still checks its candidates, it can move to a flow that the relay has not seen yet.
  await recover(peer, () => until('it notices', () => (peer.link.forgetUdp(), hasNoticed())));
  return until('it has a path', () => protocolOf(peer));
}

const rtcSettings: { tcp_port: number }[] = [];
before(() => Promise.all(rtcSettings.map(async (rtc) => (rtc.tcp_port = await freePort()))));

/** Runs `script` beside a server that also takes peer connections over TCP. */
function scenarioWithTcp(title: string, script: Parameters<typeof scenario>[2]) {
  const rtc = { tcp_port: 0 };
  rtcSettings.push(rtc);
  scenario(title, { ...LONG, server: { rtc } }, script);
}

for (const build of ['fork', 'stock'] as const) {
  describe(`A call on ${build}`, () => {
    scenario("has ended before it could throw out the user's phone", LONG, async ({ join }) => {
      const laptop = await join('alice', { build });
      laptop.link.cut();
      await sleep(30_000);
      expect(await stateOf(laptop)).not.to.equal('disconnected');
      const phone = await join('alice', { build });
      await laptop.until(({ room }) => room.state === 'disconnected', undefined, 40_000);
      laptop.link.restore();
      await sleep(3000);
      expect(await stateOf(phone)).to.equal('connected');
    });

    scenario('outlasts a dead zone of 100 s', LONG, async ({ join }) => {
      const alice = await join('alice', { build });
      await alice.link.deadZone(100_000);
      await alice.until(({ room }) => room.state === 'connected', undefined, 40_000);
    });

    for (const [mode, options] of Object.entries(CONNECTION_MODES)) {
      scenarioWithTcp(
        `moves to TCP if each UDP flow dies, with ${mode}`,
        async ({ join, open }) => {
          const alice = await join('alice');
          const bob = await connectWithoutReserve(await open('bob', { ...options, build }));
          await publishMedia(alice, { camera: false });
          await playing(bob, 'at first', ['audio']);
          const forgetting = setInterval(() => bob.link.forgetUdp(), 15_000);
          const isOnTcp = async () => (await protocolOf(bob)) === 'tcp';
          await until('it is on TCP', isOnTcp, 100_000).finally(() => clearInterval(forgetting));
          await playing(bob, 'over TCP', ['audio']);
        },
      );
    }
  });
}

describe('A call', () => {
  scenarioWithTcp('stays on UDP after one flow has died', async ({ open }) => {
    const alice = await connectWithoutReserve(await open('alice'));
    // Had the server noticed first, after 15 s, it would have chosen TCP.
    expect(await loseFlow(alice)).to.equal('udp');
  });

  scenarioWithTcp('moves to TCP although the server once kept it on UDP', async ({ open }) => {
    const alice = await connectWithoutReserve(await open('alice', TWO_CONNECTIONS));
    await alice.until(({ wire }) =>
      wire.connections.every((each) => each.connectionState === 'connected'),
    );
    // The server changes nothing while one of the two connections is on TCP.
    await alice.run(({ notes, wire }) => void (notes.strayed = wire.connections[0]));
    expect(await loseFlow(alice)).to.equal('udp');
    await alice.run(({ notes }) => delete notes.strayed);
    expect(await loseFlow(alice)).to.equal('udp');
    expect(await loseFlow(alice)).to.equal('tcp');
  });

  scenario('outlasts 80 s offline in a room that waits', LONG, async ({ join, server, room }) => {
    await server.api.createRoom({ name: room, departureTimeout: 300 });
    const alice = await join('alice');
    await recover(alice, () => alice.link.outage(80_000));
    expect(alice.link.signal.dials.length).to.be.below(150);
  });

  for (const fault of ['cut', 'enterDeadZone'] as const) {
    scenario(`moves to the next region once it was dropped: ${fault}`, LONG, async (meeting) => {
      const alice = await meeting.join('alice');
      const nextRegion = await meeting.open('spare');
      await alice.run(
        ({ room }, urls) => {
          let left = [...urls];
          room.engine.setRegionStrategy({
            getNextUrl: async () => left.shift() ?? null,
            resetAttempts: () => (left = [...urls]),
          });
        },
        [alice.link.url, nextRegion.link.url],
      );
      const lostAt = Date.now();
      // Both ways lead to one server, and the page knows only one way for its peer connection.
      const { signal } = alice.link;
      if (fault === 'cut') ((signal.refusing = true), signal.drop());
      else signal.vanishing = true;
      await alice.until(
        ({ events }) => events.some(({ name }) => name === 'reconnected'),
        undefined,
        45_000,
      );
      expect(nextRegion.link.signal.dials[0] - lostAt).to.be.above(20_000);
    });
  }
});

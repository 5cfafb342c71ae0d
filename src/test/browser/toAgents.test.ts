import { expect } from 'chai';
import { type Peer, sleep } from '../bed';
import { E2EE, EAGER, type Meeting, NO_REPAIR, STOCK } from './support/Meeting';
import { AGENT, isPing, lastPingAnswered } from './support/agents';
import { arrival, reportsAt } from './support/expectations';
import { loseUplinkThenRejoin, whileRejoining } from './support/faults';
import { publishMedia } from './support/media';
import { isUser, packetsAt, recordWire } from './support/packets';
import { scenario } from './support/scenario';

const pingsOf = async (peer: Peer) => (await packetsAt(peer, 'written')).filter(isPing).length;

async function sendFor(ms: number, peer: Peer) {
  await peer.run(({ startSending }) => startSending(50));
  await sleep(ms);
  await peer.run(({ stopSending }) => stopSending());
}

/**
 * The server announces joins and leaves every 3 s. Coming back just after it has announced the
 * leave makes the time in which the sender is not listed as long as it can be.
 */
function rejoinWithBacklog({ server, room }: Meeting, sender: Peer, receiver: Peer) {
  return whileRejoining(sender, async () => {
    await sender.send(3);
    await server.api.removeParticipant(room, sender.identity);
    await receiver.until(({ room }) => room.remoteParticipants.size === 0);
  });
}

describe('The backlog of a rejoin', () => {
  scenario('reaches an agent once it lists the new session', async (meeting) => {
    const { alice, agent } = await meeting.meet({ alice: EAGER, agent: AGENT });
    await agent.run(({ room, notes }) => {
      notes.listed = [];
      room.on('dataReceived', (_, sender) => notes.listed.push(sender?.sid));
    });

    await rejoinWithBacklog(meeting, alice, agent);
    await arrival(agent, alice, 2);

    const sid = await alice.run(({ room }) => room.localParticipant.sid);
    expect(await agent.run(({ notes }) => notes.listed)).to.deep.equal([sid, sid, sid]);
  });

  scenario('does not wait in a room without an agent', async (meeting) => {
    const { alice, bob } = await meeting.meet({ alice: EAGER, bob: STOCK });
    await alice.run(({ room, notes }) => {
      room.once('reconnected', () => setTimeout(() => (notes.stats = room.getDataStats()), 200));
    });

    await rejoinWithBacklog(meeting, alice, bob);
    await arrival(bob, alice, 2);

    expect(await alice.until(({ notes }) => notes.stats)).to.include({ queued: 0 });
  });
});

describe('Pings', () => {
  scenario('spare what the server has from being reported', async ({ meet, server, room }) => {
    const { alice, agent } = await meet({ alice: EAGER, agent: AGENT });
    await recordWire(alice);
    await alice.send(20);
    await lastPingAnswered(alice);

    await loseUplinkThenRejoin(alice, () => alice.send(2));
    await alice.send(20);
    await arrival(agent, alice, 41);
    await lastPingAnswered(alice);
    await server.api.deleteRoom(room);
    await alice.until(({ room }) => room.state === 'disconnected');

    expect((await reportsAt(alice)).map(({ n }) => n)).to.deep.equal([20, 21]);
  });

  scenario('come twice a second at most, never when idle, and unseen', async ({ meet }) => {
    const { alice, agent, bob } = await meet({ alice: {}, agent: AGENT, bob: STOCK });
    const complaints = (peer: Peer) =>
      peer.consoleLines.splice(0).filter(({ level }) => level !== 'debug');
    for (const peer of [alice, agent, bob]) {
      await peer.run(({ events }) => void events.splice(0));
      complaints(peer);
    }
    await recordWire(alice);

    const start = performance.now();
    await sendFor(3000, alice);
    await lastPingAnswered(alice);
    const pings = await pingsOf(alice);
    expect(pings).to.be.within(2, 1 + (performance.now() - start) / 500);

    await sleep(2000);
    expect(await pingsOf(alice), 'after 2 idle seconds').to.equal(pings);
    for (const peer of [agent, bob]) {
      expect(await peer.received()).to.have.length((await alice.sent()).length);
      const events = (await peer.events()).map(({ name }) => name);
      expect(
        events.filter((name) => !/^(connectionQuality|participantActive)/.test(name)),
      ).to.deep.equal([]);
    }
    expect([alice, agent, bob].flatMap(complaints)).to.deep.equal([]);
  });

  for (const [key, e2ee] of Object.entries({ 'no key yet': {}, 'a key': E2EE.e2ee })) {
    scenario(`are not sent to a stock page that has E2EE and ${key}`, async ({ meet }) => {
      const { alice, bob } = await meet({ alice: {}, bob: { ...STOCK, e2ee } });
      await recordWire(alice);
      const lines = bob.consoleLines.length;

      await sendFor(1500, alice);
      const flushed = await alice.run(({ room }) => room.localParticipant.flushData());

      expect(bob.pageErrors).to.deep.equal([]);
      expect(bob.consoleLines.slice(lines)).to.deep.equal([]);
      expect(await alice.events('encryptionError')).to.deep.equal([]);
      expect(await pingsOf(alice)).to.equal(0);
      expect(flushed).to.deep.equal({ confirmed: [], unconfirmed: ['bob'] });
      await arrival(bob, alice, (await alice.sent()).length - 1);
    });
  }

  // With its E2EE worker idle, this page looks like a Rust client: both advertise packet trailers.
  for (const [sign, show] of Object.entries({
    track: (peer: Peer) => publishMedia(peer, { camera: false }),
    message: (peer: Peer) => peer.send(),
  })) {
    scenario(`are sent to a peer that could encrypt, after a plaintext ${sign}`, async (m) => {
      const { alice, bob } = await m.meet({ alice: {}, bob: { ...STOCK, ...E2EE } });
      await bob.run(({ room }) => room.setE2EEEnabled(false));
      await recordWire(alice);
      await show(bob);
      await alice.until(
        ({ room, received }) =>
          received.length + room.remoteParticipants.get('bob')!.trackPublications.size,
      );

      await alice.send();

      await lastPingAnswered(alice);
    });
  }

  scenario('are not sent among forks alone, nor with repair off', async ({ meet, join }) => {
    const { alice } = await meet({ alice: {}, bob: {} });
    await alice.until(async ({ room, send }) => {
      await send();
      return (await room.localParticipant.flushData()).confirmed.includes('bob');
    });
    await recordWire(alice);
    await sendFor(1500, alice);
    expect(await pingsOf(alice)).to.equal(0);

    const plain = await join('plain', NO_REPAIR);
    await recordWire(plain);
    await sendFor(1500, plain);
    const written = await packetsAt(plain, 'written');
    expect(written.map(isUser)).to.deep.equal((await plain.sent()).map(() => true));
  });
});

describe('An RPC that times out', () => {
  scenario('says that the callee is absent, or the caller hidden', { load: 'long' }, async (m) => {
    const [alice, ghost, agent] = await Promise.all([
      m.join('alice'),
      m.join('ghost', { grants: { hidden: true } }),
      m.join('agent', AGENT),
    ]);
    await alice.until(({ room }) => room.remoteParticipants.has('agent'));
    await ghost.until(({ room }) => room.remoteParticipants.has('agent'));
    agent.link.up.blocked = true;
    const call = (caller: Peer, destinationIdentity: string) =>
      caller.run(({ room, failureOf }, call) => failureOf(room.localParticipant.performRpc(call)), {
        destinationIdentity,
        method: 'any',
        payload: '',
      });

    const failures = await Promise.all([
      call(alice, 'nobody'),
      call(ghost, 'agent'),
      call(alice, 'agent'),
    ]);

    expect(failures.map((failure) => failure?.code)).to.deep.equal([1501, 1501, 1501]);
    const causes = failures.map(
      (failure) =>
        `${failure?.message} ${failure?.cause?.message}`.match(/not in the room|hidden/)?.[0],
    );
    expect(causes).to.deep.equal(['not in the room', 'hidden', undefined]);
  });
});

import { SignalResponse } from '@livekit/protocol';
import { expect } from 'chai';
import { type Peer, acquainted } from '../bed';
import { EAGER, type Meeting } from './support/Meeting';
import { arrival, gapsAt, numbersAt, reportsAt, sendLast } from './support/expectations';
import { rejoin, stall } from './support/faults';
import { isControl, losePackets, numbersIn, packetsAt, recordWire } from './support/packets';
import { scenario } from './support/scenario';

/** Checks the wire as well as the app: a message that was sent and then hidden has still leaked. */
async function expectOnly(peer: Peer, numbers: number[]) {
  expect(await numbersAt(peer)).to.deep.equal(numbers);
  expect([...new Set(numbersIn(await packetsAt(peer, 'read')))]).to.have.members(numbers);
  expect(await gapsAt(peer)).to.deep.equal([]);
}

/** Has `borrower` repeat, word for word, every control packet that `lender` has written. */
async function repeatRequests(lender: Peer, borrower: Peer) {
  const requests = (await packetsAt(lender, 'written')).filter(isControl);
  expect(requests).not.to.deep.equal([]);
  await borrower.run(
    ({ wire }, packets) =>
      packets.forEach((packet) => wire.reliable.send(packet as Uint8Array<ArrayBuffer>)),
    requests.map((packet) => packet.toBinary()),
  );
}

/** The open-source server cannot move anyone, so the peer is only told that it has moved. */
async function announceMove({ server, room }: Meeting, peer: Peer) {
  const everyone = await server.api.listParticipants(room);
  const value = {
    room: { name: 'elsewhere', sid: 'RM_elsewhere' },
    participant: everyone.find(({ identity }) => identity === peer.identity)!.toJson(),
    otherParticipants: everyone
      .filter(({ identity }) => identity !== peer.identity)
      .map((info) => info.toJson()),
  };
  const response = SignalResponse.fromJson({ roomMoved: value });
  await peer.run(({ wire }, bytes) => wire.injectSignal(bytes), response.toBinary());
  await peer.until(({ events }) => events.some(({ name }) => name === 'moved'));
}

describe('Repair gives nothing', () => {
  scenario('from before its arrival to a late joiner', async ({ meet, open }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    const carol = await open('carol', EAGER);
    await recordWire(bob, carol);
    await losePackets(bob);
    await alice.send(3, { size: 1000 });
    await arrival(bob, alice, 2);

    await carol.connect();
    await acquainted(alice, carol);
    await sendLast(alice, carol);
    await rejoin(carol);
    await repeatRequests(bob, carol);
    await sendLast(carol, alice);
    await sendLast(alice, carol);

    await expectOnly(carol, [3, 4]);
  });

  scenario('from before the reload to a reloaded page', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    await sendLast(alice, bob);
    bob.link.cut();
    await alice.send(2);
    await alice.send(1, { destinationIdentities: ['bob'] });

    await bob.load();
    await recordWire(bob);
    bob.link.restore();
    await bob.connect();
    await sendLast(bob, alice);
    await sendLast(alice, bob);

    await expectOnly(bob, [4]);
  });

  scenario(
    'sent after its removal to a participant who comes back',
    async ({ meet, server, room }) => {
      const { alice, bob } = await meet({ alice: {}, bob: {} });
      await recordWire(bob);
      await sendLast(alice, bob);

      await server.api.removeParticipant(room, 'bob');
      await alice.send(2);
      await alice.until(({ room }) => room.remoteParticipants.size === 0);
      await alice.send(2);
      await bob.until(({ room }) => room.state === 'disconnected');
      await bob.connect();
      await acquainted(alice, bob);
      await sendLast(alice, bob);

      await expectOnly(bob, [0, 5]);
    },
  );

  scenario(
    'sent after its removal to a participant who missed the news and rejoins',
    async ({ meet, server, room }) => {
      const { alice, bob } = await meet({ alice: {}, bob: EAGER });
      await recordWire(bob);
      await sendLast(alice, bob);

      bob.link.cut();
      await server.api.removeParticipant(room, 'bob');
      await alice.until(({ room }) => room.remoteParticipants.size === 0);
      await alice.send(2);
      bob.link.restore();
      await acquainted(alice, bob);
      await sendLast(alice, bob);

      expect(await numbersAt(bob)).to.deep.equal([0, 3]);
      expect(numbersIn(await packetsAt(bob, 'read')))
        .not.to.include.members([1])
        .and.not.to.include.members([2]);
    },
  );

  scenario('of a directed message to a third party', async ({ meet }) => {
    const { alice, bob, carol } = await meet({ alice: {}, bob: {}, carol: EAGER });
    await recordWire(bob, carol);
    await losePackets(bob);
    await alice.send(3, { size: 1000, destinationIdentities: ['bob'] });
    await sendLast(alice, bob, carol);

    await rejoin(carol);
    await repeatRequests(bob, carol);
    await sendLast(carol, alice);
    await sendLast(alice, carol);

    await expectOnly(carol, [3, 4]);
    const fromAlice = (await packetsAt(carol, 'read')).filter(
      (p) => p.participantIdentity === 'alice',
    );
    expect(
      fromAlice.filter((packet) => Buffer.from(packet.toBinary()).includes('bob')),
    ).to.deep.equal([]);
  });

  scenario('from the old room to the peers of a room that the sender moved to', async (meeting) => {
    const { alice, bob } = await meeting.meet({ alice: {}, bob: {} });
    await recordWire(bob);
    // Bob plays a peer of the new room, who heard nothing of the old one.
    await losePackets(bob, { size: 0, count: Infinity });
    await alice.send(3);
    await bob.until(({ notes }) => notes.lost >= 3);

    await announceMove(meeting, alice);
    await alice.send();
    await alice.until(({ wire }) => wire.reliable.bufferedAmount === 0);
    await bob.run(({ wire }) => wire.loseIncoming());
    await sendLast(alice, bob);

    await expectOnly(bob, [3, 4]);
  });

  scenario('that was queued in the old room to the new one', async (meeting) => {
    const { alice, bob } = await meeting.meet({ alice: {}, bob: {} });
    await stall(alice);

    await announceMove(meeting, alice);
    alice.link.restore();
    await sendLast(alice, bob);

    expect(await numbersAt(bob)).not.to.include(99);
    const told = [
      ...(await alice.sent()).filter(({ error }) => error),
      ...(await reportsAt(alice)),
    ];
    expect(told.map(({ n }) => n)).to.include(99);
  });
});

import { DisconnectReason } from '@livekit/protocol';
import { expect } from 'chai';
import { type Peer, acquainted, until } from '../bed';
import { EAGER, STOCK } from './support/Meeting';
import { AGENT, SEAMLESS, rejoinOnRequest } from './support/agents';
import { rejoin, restartServer, sidOf, whileRejoining } from './support/faults';
import { scenario } from './support/scenario';

const ARRIVALS = ['participantConnected', 'participantDisconnected'];
const DIFFERENCES = [
  ...ARRIVALS,
  'participantAttributesChanged',
  'participantMetadataChanged',
  'participantNameChanged',
  'trackPublished',
  'trackUnpublished',
];

/** Takes the peer's events so far, and returns those of `names` that are about somebody else. */
async function takeEvents(peer: Peer, names: string[]) {
  const events = await peer.run(({ events }) => events.splice(0));
  return events
    .filter(({ name, identity }) => names.includes(name) && identity !== peer.identity)
    .map(({ name, identity }) => `${name} ${identity}`);
}

const rememberAgent = (peer: Peer) =>
  peer.run(({ room, notes }) => void (notes.agent = room.remoteParticipants.get('agent')));

const hasSameAgent = (peer: Peer) =>
  peer.run(({ room, notes }) => notes.agent === room.remoteParticipants.get('agent'));

function publishAudio(peer: Peer, name: string) {
  return peer.run(async ({ room }, name) => {
    const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
    const [track] = (await navigator.mediaDevices.getUserMedia({ audio })).getTracks();
    await room.localParticipant.publishTrack(track, { name, dtx: false });
  }, name);
}

/** The names of the other participants' tracks, and whether each is subscribed. */
function tracksAt(peer: Peer) {
  return peer.run(({ room }) =>
    Object.fromEntries(
      [...room.remoteParticipants.values()]
        .flatMap(({ trackPublications }) => [...trackPublications.values()])
        .map(({ trackName, isSubscribed }) => [trackName, isSubscribed]),
    ),
  );
}

async function playing(listener: Peer, trackName: string) {
  const packets = () =>
    listener.run(async ({ room }, name) => {
      const publication = [...room.remoteParticipants.values()]
        .flatMap(({ trackPublications }) => [...trackPublications.values()])
        .find(({ trackName }) => trackName === name);
      const stats = [...((await publication?.track?.getRTCStatsReport())?.values() ?? [])];
      return stats.find(({ type }) => type === 'inbound-rtp')?.packetsReceived;
    }, trackName);
  let before = Infinity;
  await until(`${listener.identity} receives "${trackName}"`, async () => {
    const now = (await packets()) ?? Infinity;
    before = Math.min(before, now);
    return now !== Infinity && now > before + 3;
  });
}

describe('With seamlessReconnect', () => {
  scenario('a rejoin keeps participants, and fires each real difference once', async (meeting) => {
    const { server, room } = meeting;
    const { alice, agent, leaver } = await meeting.meet({
      alice: SEAMLESS,
      agent: AGENT,
      leaver: STOCK,
    });
    await publishAudio(agent, 'old');
    await playing(alice, 'old');
    await rememberAgent(alice);
    await takeEvents(alice, []);

    await whileRejoining(alice, async () => {
      await leaver.disconnect();
      await meeting.join('joiner', STOCK);
      await server.api.updateParticipant(room, 'agent', {
        attributes: { 'lk.agent.state': 'speaking' },
        metadata: 'changed',
      });
      await agent.run(async ({ room: { localParticipant: me } }) => {
        await me.unpublishTrack(me.getTrackPublications()[0].track as never);
      });
      await publishAudio(agent, 'new');
    });
    await playing(alice, 'new');

    expect(await takeEvents(alice, DIFFERENCES)).to.have.members([
      'participantDisconnected leaver',
      'participantConnected joiner',
      'participantAttributesChanged agent',
      'participantMetadataChanged agent',
      'trackUnpublished agent',
      'trackPublished agent',
    ]);
    expect(await tracksAt(alice)).to.deep.equal({ new: true });
    expect(await hasSameAgent(alice)).to.equal(true);
    expect(
      await alice.run(({ notes: { agent } }) => [agent.attributes, agent.metadata]),
    ).to.deep.equal([{ 'lk.agent.state': 'speaking' }, 'changed']);
  });

  for (const singlePeerConnection of [true, false]) {
    scenario(
      `audio comes back both ways with no hang-up, on ${singlePeerConnection ? 'one connection' : 'two'}`,
      async ({ meet }) => {
        const { alice, agent } = await meet({
          alice: { ...EAGER, options: { seamlessReconnect: true, singlePeerConnection } },
          agent: AGENT,
        });
        await Promise.all([publishAudio(agent, 'voice'), publishAudio(alice, 'microphone')]);
        await Promise.all([playing(alice, 'voice'), playing(agent, 'microphone')]);
        await takeEvents(alice, []);
        await agent.run(({ room, notes }) => {
          notes.reasons = [];
          room.on('participantDisconnected', (_, reason) => notes.reasons.push(reason));
        });
        const reasons = () => agent.run(({ notes }) => notes.reasons);

        await rejoinOnRequest(alice);
        await Promise.all([playing(alice, 'voice'), playing(agent, 'microphone')]);

        // An app attaches a track when it is told of it.
        const watched = [...DIFFERENCES, 'trackUnsubscribed', 'trackSubscribed'];
        expect(await takeEvents(alice, watched)).to.deep.equal([
          'trackUnsubscribed agent',
          'trackSubscribed agent',
        ]);
        expect(await reasons()).not.to.include(DisconnectReason.CLIENT_INITIATED);

        await alice.disconnect();
        await agent.until(({ room }) => room.remoteParticipants.size === 0);
        expect(await reasons()).to.include(DisconnectReason.CLIENT_INITIATED);
      },
    );
  }

  scenario('with autoSubscribe off, only the chosen track comes back', async ({ open, join }) => {
    const [alice, agent] = await Promise.all([open('alice', SEAMLESS), join('agent', AGENT)]);
    await Promise.all([publishAudio(agent, 'chosen'), publishAudio(agent, 'other')]);
    await alice.run(async ({ room, connect }) => {
      const usual = room.connect;
      room.connect = (url, token, options) =>
        usual(url, token, { ...options, autoSubscribe: false });
      await connect();
    });
    await alice.until(
      ({ room }) => room.remoteParticipants.get('agent')?.trackPublications.size === 2,
    );
    await alice.run(({ room }) =>
      room.remoteParticipants
        .get('agent')!
        .getTrackPublicationByName('chosen')!
        .setSubscribed(true),
    );
    await playing(alice, 'chosen');

    await rejoin(alice);
    await playing(alice, 'chosen');

    expect(await tracksAt(alice)).to.deep.equal({ chosen: true, other: false });
  });

  scenario(
    'a server restart keeps who comes back later, and drops who never does',
    { server: {}, load: 'long' },
    async ({ meet, server }) => {
      const { alice, agent, leaver } = await meet({ alice: SEAMLESS, agent: AGENT, leaver: STOCK });
      await publishAudio(agent, 'voice');
      await playing(alice, 'voice');
      await rememberAgent(alice);
      await takeEvents(alice, []);

      agent.link.cut();
      leaver.link.cut();
      await restartServer(server, alice);
      agent.link.restore();
      await playing(alice, 'voice');
      await alice.until(({ room }) => !room.remoteParticipants.has('leaver'), undefined, 60_000);

      expect(await takeEvents(alice, ARRIVALS)).to.deep.equal(['participantDisconnected leaver']);
      expect(await hasSameAgent(alice)).to.equal(true);
      expect(await tracksAt(alice)).to.deep.equal({ voice: true });
      expect(await alice.run(({ notes }) => notes.agent.sid)).to.equal(
        await agent.run(({ room }) => room.localParticipant.sid),
      );
    },
  );
});

describe('With seamlessReconnect unset', () => {
  scenario('a rejoin keeps the agent alone, which sees no hang-up', async ({ meet }) => {
    const { alice, bob, agent } = await meet({ alice: {}, bob: STOCK, agent: AGENT });
    await publishAudio(agent, 'voice');
    await playing(alice, 'voice');
    await rememberAgent(alice);
    await takeEvents(alice, []);
    await agent.run(({ room, notes }) => {
      notes.reasons = [];
      room.on('participantDisconnected', (_, reason) => notes.reasons.push(reason));
    });

    await rejoinOnRequest(alice);
    await acquainted(alice, bob, agent);
    await playing(alice, 'voice');
    expect(await hasSameAgent(alice)).to.equal(true);
    expect(await takeEvents(alice, DIFFERENCES)).to.eql([
      'participantDisconnected bob',
      'participantConnected bob',
    ]);
    const sid = await sidOf(alice);
    await agent.until(({ room }, sid) => room.remoteParticipants.get('alice')?.sid === sid, sid);
    expect(await agent.run(({ notes }) => notes.reasons)).not.to.include(
      DisconnectReason.CLIENT_INITIATED,
    );

    await whileRejoining(alice, () => agent.disconnect());
    expect(await takeEvents(alice, ARRIVALS)).to.include('participantDisconnected agent');
  });
});

describe('With seamlessReconnect off', () => {
  scenario("a rejoin fires upstream's events", async ({ meet }) => {
    const { alice, bob, agent } = await meet({
      alice: { options: { seamlessReconnect: false } },
      bob: STOCK,
      agent: AGENT,
    });
    await publishAudio(agent, 'voice');
    const watched = [...DIFFERENCES, 'trackSubscribed', 'trackUnsubscribed'];

    async function eventsOfRejoin(peer: Peer) {
      await playing(peer, 'voice');
      await rememberAgent(peer);
      await takeEvents(peer, []);
      await rejoin(peer);
      await acquainted(peer, agent);
      await playing(peer, 'voice');
      expect(await hasSameAgent(peer)).to.equal(false);
      return (await takeEvents(peer, watched)).filter((event) => event.endsWith(' agent'));
    }

    const [ours, upstreams] = await Promise.all([eventsOfRejoin(alice), eventsOfRejoin(bob)]);
    expect(ours).to.include('participantDisconnected agent');
    expect(ours).to.have.members(upstreams);
  });
});

import { expect } from 'chai';
import { type Peer, type PeerOptions, sleep, until } from '../bed';
import { EAGER, STOCK } from './support/Meeting';
import { SEAMLESS } from './support/agents';
import { goOffline, recover, rejoin, whileOffline, whileRejoining } from './support/faults';
import { playing, publishMedia } from './support/media';
import { scenario } from './support/scenario';

const LONG = { load: 'long' } as const;
const MAY_UPDATE: PeerOptions = { grants: { canUpdateOwnMetadata: true } };
/** Upstream rejects an update after 5 s. */
const PAST_THE_TIMEOUT = 5500;

const isMicrophoneOn = (peer: Peer) =>
  peer.run(({ room }) => room.localParticipant.isMicrophoneEnabled);

const setMicrophone = (peer: Peer, isOn: boolean) =>
  peer.run(
    async ({ room }, isOn) => void (await room.localParticipant.setMicrophoneEnabled(isOn)),
    isOn,
  );

describe('Own updates', () => {
  const startUpdates = (peer: Peer) =>
    peer.run(({ room: { localParticipant: me }, notes, failureOf }) => {
      const attributes = { hand: 'up', seat: '1' };
      const calls = [me.setAttributes(attributes), me.setMetadata('new'), me.setName('Alice')];
      attributes.seat = 'changed after the call';
      calls.push(me.setAttributes({ hand: 'down' }));
      notes.failures = Promise.all(calls.map(failureOf));
    });

  const FAULTS = {
    'a resume': whileOffline,
    'a rejoin': whileRejoining,
    'a dead zone that is not yet noticed': (peer: Peer, meanwhile: () => unknown) =>
      recover(peer, async () => {
        peer.link.enterDeadZone();
        await meanwhile();
        await peer.until(({ room }) => room.state !== 'connected');
        peer.link.restore();
      }),
  };
  for (const [fault, during] of Object.entries(FAULTS)) {
    scenario(`are applied in order after ${fault}`, LONG, async ({ join, server, room }) => {
      const alice = await join('alice', MAY_UPDATE);
      await alice.run(({ room }) => room.localParticipant.setMetadata('old'));
      await during(alice, () => startUpdates(alice).then(() => sleep(PAST_THE_TIMEOUT)));

      expect((await alice.run(({ notes }) => notes.failures)).filter(Boolean)).to.eql([]);
      const { name, metadata, attributes } = await server.api.getParticipant(room, 'alice');
      expect([name, metadata, attributes]).to.eql(['Alice', 'new', { hand: 'down', seat: '1' }]);
    });
  }

  scenario('reject if the room ends first', async ({ join }) => {
    const alice = await join('alice', MAY_UPDATE);
    await goOffline(alice);
    await startUpdates(alice);
    await alice.disconnect();
    for (const failure of await alice.run(({ notes }) => notes.failures)) {
      expect(failure.message).to.contain('disconnected before');
    }
  });
});

describe('A microphone', () => {
  scenario(
    "keeps a moderator's mute and the user's own choice through a resume",
    async ({ meet, server, room }) => {
      const { alice, bob } = await meet({ alice: EAGER, bob: STOCK });
      await publishMedia(alice, { camera: false });
      await playing(bob, 'at first', ['audio']);
      const track = async () => (await server.api.getParticipant(room, 'alice')).tracks[0];
      async function expectMuted(muted: boolean) {
        // Answered after all that the resume has sent.
        await alice.run(({ room }) => room.localParticipant.setName('x').catch(() => {}));
        await until(`the server has muted: ${muted}`, async () => (await track()).muted === muted);
        expect(await isMicrophoneOn(alice)).to.equal(!muted);
      }

      const { sid } = await track();
      await whileOffline(alice, () => server.api.mutePublishedTrack(room, 'alice', sid, true));
      await expectMuted(true);
      await whileOffline(alice, () => setMicrophone(alice, true));
      await expectMuted(false);
      await whileOffline(alice, () => setMicrophone(alice, false));
      await expectMuted(true);
    },
  );

  scenario('is tried again at a rejoin, then reported and left muted', LONG, async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: STOCK });
    await publishMedia(alice, { camera: false });
    await alice.run(({ notes }) => {
      const { mediaDevices } = navigator;
      const open = mediaDevices.getUserMedia.bind(mediaDevices);
      mediaDevices.getUserMedia = (constraints) =>
        notes.refusals-- > 0
          ? Promise.reject(new DOMException('busy', 'NotReadableError'))
          : open(constraints);
    });
    const refuse = (times: number) =>
      alice.run(({ notes }, times) => (notes.refusals = times), times);

    await refuse(2);
    await rejoin(alice);
    await playing(bob, 'after two refusals', ['audio']);
    expect(await alice.events('mediaDevicesError')).to.eql([]);

    await refuse(1000);
    await rejoin(alice);
    expect(await alice.events('mediaDevicesError')).to.have.length(1);
    expect(await isMicrophoneOn(alice)).to.equal(false);
    await refuse(0);
    await setMicrophone(alice, true);
    await playing(bob, 'once it is unmuted', ['audio']);
  });
});

describe('Remote data tracks', () => {
  for (const [outcome, options, announcements] of [
    ['are announced again', {}, 2],
    ['of a kept participant go on', SEAMLESS, 1],
  ] as const) {
    scenario(`${outcome} after our rejoin`, async ({ meet }) => {
      const { alice, bob } = await meet({ alice: options, bob: STOCK });
      await alice.run(({ room, notes }) => {
        notes.frames = {};
        room.on('dataTrackPublished', async (track) => {
          const reader = track.subscribe().getReader();
          for (let frame; (frame = (await reader.read()).value);)
            notes.frames[track.info.name] = frame.payload[0];
        });
      });
      await bob.run(async ({ room }) => {
        for (const n of [1, 2]) {
          const track = await room.localParticipant.publishDataTrack({ name: `track-${n}` });
          setInterval(() => track.tryPush({ payload: Uint8Array.of(n) }), 50);
        }
      });
      const flowing = async () => {
        await alice.run(({ notes }) => (notes.frames = {}));
        await alice.until(
          ({ notes: { frames } }) => frames['track-1'] === 1 && frames['track-2'] === 2,
        );
      };

      await flowing();
      await rejoin(alice);
      await flowing();
      expect(await alice.events('dataTrackPublished')).to.have.length(2 * announcements);
      expect(await alice.events('dataTrackUnpublished')).to.have.length(2 * (announcements - 1));
    });
  }
});

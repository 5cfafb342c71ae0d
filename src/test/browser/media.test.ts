import { expect } from 'chai';
import { type Peer, until } from '../bed';
import { TWO_CONNECTIONS } from './support/Meeting';
import { expectWholeStream } from './support/expectations';
import { rejoin, resume } from './support/faults';
import { scenario } from './support/scenario';

/** Video frames decoded and audio packets received, on the tracks that the peer now has. */
function progressAt(peer: Peer) {
  return peer.run(async ({ room }) => {
    const progress: Record<string, number> = { video: 0, audio: 0 };
    for (const { track } of room.remoteParticipants.get('alice')?.trackPublications.values() ??
      []) {
      (await track?.getRTCStatsReport())?.forEach((stats) => {
        if (stats.type !== 'inbound-rtp') return;
        progress[stats.kind] = stats.framesDecoded ?? stats.packetsReceived;
      });
    }
    return progress;
  });
}

async function playing(peer: Peer, when: string) {
  let start = await progressAt(peer);
  await until(`audio and video play ${when}`, async () => {
    const now = await progressAt(peer);
    // The counters start again with each new subscription.
    if (now.video < start.video || now.audio < start.audio) start = now;
    return now.video > start.video + 3 && now.audio > start.audio + 3;
  });
}

describe('Audio and video', () => {
  for (const [mode, options] of Object.entries({
    'one peer connection': {},
    'two peer connections': TWO_CONNECTIONS,
  })) {
    scenario(
      `publish, subscribe and survive both kinds of reconnect, with ${mode}`,
      { load: 'long' },
      async ({ meet }) => {
        const { alice, bob } = await meet({ alice: options, bob: options });

        await alice.run(async ({ room: { localParticipant: me } }) => {
          const resolution = { width: 160, height: 90, frameRate: 10 };
          await me.setCameraEnabled(true, { resolution }, { simulcast: false });
          await me.setMicrophoneEnabled(
            true,
            { echoCancellation: false, noiseSuppression: false },
            { dtx: false },
          );
        });
        await playing(bob, 'at first');
        for (const reconnect of [resume, rejoin]) {
          for (const peer of [alice, bob]) {
            await reconnect(peer);
            await playing(bob, `after a ${reconnect.name} of ${peer.identity}`);
          }
        }

        expect(
          await alice.run(({ room }) => room.localParticipant.trackPublications.size),
        ).to.equal(2);
        await expectWholeStream(alice, bob);
      },
    );
  }
});

import { type Peer, until } from '../../bed';

/** Publishes a microphone and, unless `camera` is false, a camera, both cheap to encode. */
export function publishMedia(peer: Peer, { camera = true } = {}) {
  return peer.run(async ({ room: { localParticipant: me } }, withCamera) => {
    const resolution = { width: 160, height: 90, frameRate: 10 };
    if (withCamera) await me.setCameraEnabled(true, { resolution }, { simulcast: false });
    await me.setMicrophoneEnabled(
      true,
      { echoCancellation: false, noiseSuppression: false },
      { dtx: false },
    );
  }, camera);
}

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

/** Waits until alice's media advances at the peer. */
export async function playing(peer: Peer, when: string, kinds = ['video', 'audio']) {
  let start = await progressAt(peer);
  await until(`${kinds.join(' and ')} can be played ${when}`, async () => {
    const now = await progressAt(peer);
    // The counters start again with each new subscription.
    if (now.video < start.video || now.audio < start.audio) start = now;
    return kinds.every((kind) => now[kind] > start[kind] + 3);
  });
}

import { type Peer, until } from '../../bed';

/**
 * Publishes a microphone and, unless `camera` is false, a video, both cheap to encode. The video is
 * a canvas: all pages share Chromium's fake camera, and on a busy machine it can stop for good.
 */
export function publishMedia(peer: Peer, { camera = true } = {}) {
  return peer.run(async ({ room: { localParticipant: me } }, withCamera) => {
    if (withCamera) {
      const canvas = Object.assign(document.createElement('canvas'), { width: 160, height: 90 });
      const pen = canvas.getContext('2d')!;
      setInterval(() => pen.fillRect(Math.random() * 160, Math.random() * 90, 4, 4), 100);
      await me.publishTrack(canvas.captureStream().getVideoTracks()[0], { simulcast: false });
    }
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

import type { Probe } from '../../src/test/bed/page/Probe';
import { listen } from './pipe';
import { sleep } from './time';

declare const MediaStreamTrackGenerator: new (init: {
  kind: 'audio';
}) => MediaStreamTrack & { writable: WritableStream<AudioData> };

const INTERVAL_MS = 100;
const SIZE = 200;
const PACKET_MS = 120;
const PATIENCE_MS = 45_000;

/** Times are `Date.now()`, which the pages share with the process that causes the faults. */
export interface Arrival {
  n: number;
  sentAt: number;
  at: number;
}

let arrivals: Arrival[] = [];
let published = 0;
let tone: ReturnType<typeof setInterval> | undefined;
let talking: ReturnType<typeof setInterval>;

export function startListening(probe: Probe) {
  arrivals = [];
  listen(probe, false, (payload) => {
    const [n, sentAt] = new Float64Array((payload as Uint8Array).slice().buffer);
    arrivals.push({ n, sentAt, at: Date.now() });
  });
}

/** Publishes 10 messages a second. */
export function startTalking(probe: Probe) {
  published = 0;
  talking = setInterval(() => {
    const message = new Float64Array(SIZE / 8);
    message.set([published++, Date.now()]);
    probe.room.localParticipant
      .publishData(new Uint8Array(message.buffer), { reliable: true })
      .catch(() => {}); // It counts as lost.
  }, INTERVAL_MS);
}

/** Returns how many messages were published. */
export function stopTalking() {
  clearInterval(talking);
  return published;
}

/** Polls in the page, since polling many pages from outside would load the machine. */
async function waitFor(condition: () => unknown) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!(await condition()) && Date.now() < deadline) await sleep(100);
}

/** Publishes audio in packets of 120 ms. Microphones and usual packets would load the machine. */
export async function playTone({ room }: Probe) {
  if (!tone) {
    const { setRemoteDescription } = RTCPeerConnection.prototype;
    RTCPeerConnection.prototype.setRemoteDescription = function ({
      type,
      sdp,
    }: RTCSessionDescriptionInit) {
      sdp = sdp?.replaceAll('useinbandfec=1', `useinbandfec=1;ptime=${PACKET_MS}`);
      return Reflect.apply(setRemoteDescription, this, [{ type, sdp }]);
    };
  }
  clearInterval(tone);
  const track = new MediaStreamTrackGenerator({ kind: 'audio' });
  const writer = track.writable.getWriter();
  const sampleRate = 8000;
  const data = Float32Array.from(
    { length: (sampleRate * PACKET_MS) / 1000 },
    (_, i) => Math.sin(i / 4) / 4,
  );
  const shape = {
    format: 'f32',
    sampleRate,
    numberOfChannels: 1,
    numberOfFrames: data.length,
  } as const;
  tone = setInterval(() => {
    writer
      .write(new AudioData({ ...shape, data, timestamp: 1000 * performance.now() }))
      .catch(() => {});
  }, PACKET_MS);
  await room.localParticipant.publishTrack(track, { dtx: false, red: false });
}

/** When the first audio packet after `since` had come. Undefined if the room ends or time runs out first. */
export async function audioAfter({ room }: Probe, since: number) {
  async function count() {
    const [peer] = room.remoteParticipants.values();
    const [publication] = peer?.audioTrackPublications.values() ?? [];
    const receiver = publication?.track?.receiver;
    const report = await receiver?.getStats().catch(() => undefined);
    let packets = 0;
    report?.forEach((stats) => stats.type === 'inbound-rtp' && (packets = stats.packetsReceived));
    return { receiver, packets };
  }
  await sleep(Math.max(0, since - Date.now()));
  const before = await count();
  let at: number | undefined;
  await waitFor(async () => {
    const { receiver, packets } = await count();
    if (packets > (receiver === before.receiver ? before.packets : 0)) at = Date.now();
    return at || room.state === 'disconnected';
  });
  return at;
}

/**
 * The first of `length` messages in a row, published from `since` on, that each took at most `lag`
 * ms. Undefined if the room ends or time runs out first.
 */
export async function promptRun(
  { room }: Probe,
  run: { since: number; lag: number; length: number },
) {
  const isPrompt = ({ sentAt, at }: Arrival) => sentAt >= run.since && at - sentAt <= run.lag;
  function find() {
    let length = 0;
    const end = arrivals.findIndex(
      (each) => (length = isPrompt(each) ? length + 1 : 0) === run.length,
    );
    return end < 0 ? undefined : arrivals[end + 1 - run.length];
  }
  await waitFor(() => find() || room.state === 'disconnected');
  return find();
}

/** All that has arrived once the last of `count` messages is in. Order is kept, so the rest is lost. */
export async function allArrivals({ room }: Probe, count: number) {
  const isOver = () => room.state === 'disconnected' || room.remoteParticipants.size === 0;
  await waitFor(() => arrivals.at(-1)?.n === count - 1 || isOver());
  return arrivals;
}

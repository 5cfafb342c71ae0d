// An agent on the Rust SDK's Node binding, which LiveKit's agent frameworks are built on. Like them,
// it drops chat from a participant that it does not list, and leaves when the user hangs up.
// Its arguments are a JSON of its settings, a URL and a token.
import { createInterface } from 'node:readline';
import {
  AudioFrame,
  AudioSource,
  AudioStream,
  DisconnectReason,
  LocalAudioTrack,
  Room,
  RoomEvent,
  TrackPublishOptions,
  TrackSource,
  dispose,
} from '@livekit/rtc-node';
import { printCoreWarnings, report } from './reporting.mjs';

const SAMPLE_RATE = 48_000;
const FRAME_SAMPLES = 480;
const LOUD = 1000;
const HANG_UPS = ['CLIENT_INITIATED', 'ROOM_DELETED', 'USER_REJECTED'];

const [settings, url, token] = process.argv.slice(2);
const { key, voice } = JSON.parse(settings);

async function hum() {
  const source = new AudioSource(SAMPLE_RATE, 1, 100);
  const options = new TrackPublishOptions({ source: TrackSource.SOURCE_MICROPHONE });
  await room.localParticipant.publishTrack(
    LocalAudioTrack.createAudioTrack('voice', source),
    options,
  );
  const wave = (_, i) => 8000 * Math.sin((2 * Math.PI * 400 * i) / SAMPLE_RATE);
  for (;;) {
    const samples = Int16Array.from({ length: FRAME_SAMPLES }, wave);
    await source.captureFrame(new AudioFrame(samples, SAMPLE_RATE, 1, FRAME_SAMPLES));
  }
}

/** Reports a track's first sound. What cannot be decrypted stays silent. */
async function listen(track, { sid }, { identity }) {
  for await (const { data } of new AudioStream(track)) {
    if (data.some((sample) => sample > LOUD)) return report('sound', sid, identity);
  }
}

const room = new Room();
for (const name of Object.values(RoomEvent)) room.on(name, () => report('roomEvent', name));
room.on('trackSubscribed', listen);
room.on('dataReceived', (bytes, sender) => report('data', bytes.join(), sender?.identity));
room.on('participantDisconnected', ({ disconnectReason }) => {
  if (!HANG_UPS.includes(DisconnectReason[disconnectReason])) return;
  report('hangUp');
  room.disconnect();
});
// Streams begin in order, but the SDK finishes their reads in any.
let lastLine;
room.registerTextStreamHandler('lk.chat', (reader, { identity }) => {
  const listed = room.remoteParticipants.has(identity);
  lastLine = Promise.all([reader.readAll(), lastLine]).then(
    ([text]) => listed && report('chat', text, identity),
  );
});

const encryption = key && { keyProviderOptions: { sharedKey: new TextEncoder().encode(key) } };
await room.connect(url, token, { autoSubscribe: true, encryption });
printCoreWarnings();
const say = (text) => {
  const attributes = { 'lk.segment_id': crypto.randomUUID() };
  return room.localParticipant.sendText(text, { topic: 'lk.transcription', attributes });
};
const commands = {
  say: (text) => say(text).then(() => report('said', text)),
  state: (state) => room.localParticipant.setAttributes({ 'lk.agent.state': state }),
};
if (voice) hum();
await commands.state('listening');
report('connected');

for await (const line of createInterface(process.stdin)) {
  const [, command, text] = /(\S+) (.*)/.exec(line);
  await commands[command](text);
}
await room.disconnect();
await dispose();
process.exit();

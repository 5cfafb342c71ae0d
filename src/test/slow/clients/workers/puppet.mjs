// A participant on rtc-node that does as ../Puppet.ts says. ./puppet.py is its twin.
// Its arguments are the folder of its packages, a JSON of its settings, a URL and a token.
import { createHash } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

const [packages, settings, url, token] = process.argv.slice(2);
const { key, waits, companion = 'before' } = JSON.parse(settings);
const rtc = await import(`${packages}/@livekit/rtc-node/dist/index.js`);
const { reliable } = await import(`${packages}/agent.mjs`);

const report = (event, text, from) => console.log(JSON.stringify({ event, text, from }));
const digest = (chunks) => createHash('sha1').update(Buffer.concat(chunks)).digest('hex');
const onDeliveryFailed = ({ identity, reason }) => report('failed', reason, identity);

// The SDK warns from ten unawaited sends on.
setMaxListeners(0);
const room = new rtc.Room();
if (companion === 'before') reliable(room, { onDeliveryFailed });
let isPaused = false;
const audio = { canPause: true, pause: () => (isPaused = true), resume: () => (isPaused = false) };
const onPresence = ({ state }) => report(state, `${Date.now()}`);
if (waits) reliable(room, { session: { output: { audio } }, onPresence });
if (companion === 'never') {
  room.on('participantDisconnected', () => onPresence({ state: 'away' }));
  room.on('participantConnected', () => onPresence({ state: 'back' }));
}
room.on('dataReceived', (bytes, from) => report('begun', `${Buffer.from(bytes)}`, from?.identity));
room.on('participantConnected', ({ identity }) => report('listed', identity));
room.on('reconnected', () => report('reconnected'));
room.registerTextStreamHandler('lk.chat', (reader, { identity }) => {
  report('begun', reader.info.attributes.n, identity);
  reader.readAll().then((text) => report('stream', digest([Buffer.from(text)]), identity), String);
});
room.registerByteStreamHandler('file', (reader, { identity }) => {
  reader.readAll().then((chunks) => report('stream', digest(chunks), identity), String);
});
const encryption = key && { keyProviderOptions: { sharedKey: Buffer.from(key) } };
await room.connect(url, token, { autoSubscribe: true, encryption });
const me = room.localParticipant;
me.registerRpcMethod('echo', async ({ payload, callerIdentity }) => {
  report('begun', payload.slice(0, 10), callerIdentity);
  return payload;
});
if (companion === 'after') [{ onDeliveryFailed }, {}].forEach((options) => reliable(room, options));

let isTicking = false;
let voice;
const commands = {
  /** Counts in data, text and, if there are `callees`, calls, and all the while in one open stream. */
  async tick({ interval, callees = [] }) {
    const writer = await me.streamText({ topic: 'long' });
    const sends = [];
    let n = 0;
    for (isTicking = true; isTicking; n++, await sleep(interval)) {
      const text = `${n}`;
      const call = { method: 'echo', payload: text, responseTimeout: 60_000 };
      sends.push(writer.write(`${n},`));
      if (n % 3 === 0) sends.push(me.publishData(Buffer.from(text), { reliable: true }));
      else if (n % 3 === 1 || !callees.length)
        sends.push(me.sendText(text, { topic: 'lk.chat', attributes: { n: text } }));
      else sends.push(...callees.map((to) => me.performRpc({ ...call, destinationIdentity: to })));
    }
    await Promise.all([...sends, writer.close()]);
    return n;
  },
  stop: () => (isTicking = false),
  data: ({ text, to }) =>
    me.publishData(Buffer.from(text), { reliable: true, destination_identities: to }),
  call: ({ to, payload }) => me.performRpc({ destinationIdentity: to, method: 'echo', payload }),
  file: ({ path, to }) => me.sendFile(path, { topic: 'file', destinationIdentities: to }),
  async bytes({ texts }) {
    const writer = await me.streamBytes({ topic: 'file', name: 'bytes' });
    for (const text of texts) await writer.write(Buffer.from(text));
    await writer.close();
  },
  /** A transcript, as the frameworks write one. Each word is the time at which it was written. */
  async speak({ words, interval, senderIdentity }) {
    const writer = await me.streamText({ topic: 'lk.transcription', senderIdentity });
    for (const start = Date.now(); Date.now() === start;);
    const origin = Date.now() - performance.now();
    const before = process.cpuUsage();
    for (let i = 0; i < words; i++, await sleep(interval))
      await writer.write(`${(origin + performance.now()).toFixed(2)} `);
    const { user, system } = process.cpuUsage(before);
    await writer.close();
    return (user + system) / 1000;
  },
  async publish() {
    voice = new rtc.AudioSource(24_000, 1, 200);
    const options = new rtc.TrackPublishOptions({ source: rtc.TrackSource.SOURCE_MICROPHONE });
    await me.publishTrack(rtc.LocalAudioTrack.createAudioTrack('voice', voice), options);
  },
  /** Plays a tone, which stands still while the output is paused. */
  async hum({ duration }) {
    if (!voice) await commands.publish();
    const tone = Int16Array.from({ length: 480 }, (_, i) => 8000 * Math.sin((i * Math.PI) / 30));
    for (let played = 0; played < duration; played += 20) {
      while (isPaused) await sleep(20);
      await voice.captureFrame(new rtc.AudioFrame(tone.slice(), 24_000, 1, tone.length));
    }
  },
  hangUp: () => room.disconnect(),
  // Past the companion, as an agent without one leaves.
  slipAway: () => rtc.Room.prototype.disconnect.call(room),
  rejoin: () => room.simulateScenario(rtc.SimulateScenarioKind.SIMULATE_FULL_RECONNECT),
};

report('connected');
for await (const line of createInterface(process.stdin)) {
  const [, id, name, argument] = /(\S+) (\S+) (.*)/.exec(line);
  Promise.resolve(commands[name](JSON.parse(argument))).then(
    (value) => report('done', JSON.stringify({ value }), id),
    (error) => report('done', JSON.stringify({ error: `${error}` }), id),
  );
}
await room.disconnect();
process.exit();

// One visit's agents, on rtc-node: the fork's has the companion, and upstream's is unchanged.
// Its arguments are the folder of its packages, a URL, and a token for each build. It says each
// line of stdin, which is a number and a text, and answers what is typed.
import { setMaxListeners } from 'node:events';
import { createInterface } from 'node:readline';
import { pathToFileURL } from 'node:url';

const [packages, url, stockToken, forkToken] = process.argv.slice(2);
const load = (path) => import(pathToFileURL(`${packages}/${path}`).href);
const { Room } = await load('@livekit/rtc-node/dist/index.js');
const { reliable } = await load('agent.mjs');

const say = ({ localParticipant }, text, attributes) =>
  localParticipant?.sendText(text, { topic: 'lk.transcription', attributes }).catch(() => {});

function join(room, token) {
  room.registerTextStreamHandler('lk.chat', async (reader, { identity }) => {
    const text = await reader.readAll().catch(() => {});
    // As the frameworks do, it drops chat from anyone whom it does not list.
    if (text !== undefined && room.remoteParticipants.has(identity))
      say(room, `You typed: ${text}`, { answers: reader.info.attributes.n });
  });
  room.connect(url, token).catch(({ message }) => console.error(`No agent: ${message}`));
  return room;
}

// Lines pile up in the SDK while the server restarts, and it warns from ten on.
setMaxListeners(0);
const linked = new Room();
reliable(linked, { onDeliveryFailed() {} });
const rooms = [join(new Room(), stockToken), join(linked, forkToken)];

for await (const line of createInterface(process.stdin)) {
  const [n, text] = JSON.parse(line);
  for (const room of rooms) say(room, text, { n });
}
process.exit();

// Runs ./App.mjs on rtc-node, as a Puppet. Its arguments are the folder of its packages, a JSON of
// its settings, a URL and a token.
import { setMaxListeners } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { App } from './App.mjs';

const [packages, settings, url, token] = process.argv.slice(2);
const { key, hasCompanion, folder } = JSON.parse(settings);
const rtc = await import(`${packages}/@livekit/rtc-node/dist/index.js`);

const report = (event, text, from) => console.log(JSON.stringify({ event, text, from }));
// On one pipe, a warning cannot come later than the report that follows it.
process.stderr.write = process.stdout.write.bind(process.stdout);
process.on('unhandledRejection', (error) => console.error(`Unhandled: ${error}`));
// The SDK warns from ten unawaited sends on.
setMaxListeners(0);

const room = new rtc.Room();
if (hasCompanion) {
  const { reliable } = await import(`${packages}/agent.mjs`);
  reliable(room, {
    onDeliveryFailed: ({ identity, reason }) => app.notes.told.push({ identity, reason }),
  });
}
const app = new App(rtc, room, (name, bytes) => {
  writeFileSync(join(folder, name), bytes);
  return join(folder, name);
});
const encryption = key && { keyProviderOptions: { sharedKey: Buffer.from(key) } };
await room.connect(url, token, { autoSubscribe: true, encryption });
app.serve();

report('connected');
for await (const line of createInterface(process.stdin)) {
  const [, id, name, argument] = /(\S+) (\S+) (.*)/s.exec(line);
  Promise.resolve(app[name](JSON.parse(argument))).then(
    (value) => report('done', JSON.stringify({ value }), id),
    (error) => report('done', JSON.stringify({ error: `${error}` }), id),
  );
}
await room.disconnect();
process.exit();

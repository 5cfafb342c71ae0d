// A participant on the Rust SDK's Node binding. It speaks the protocol of ../ForeignClient.ts.
import { createInterface } from 'node:readline';
import { Room, SimulateScenarioKind, dispose } from '@livekit/rtc-node';
import { printCoreWarnings, report } from './reporting.mjs';

const [url, token] = process.argv.slice(2);

const room = new Room()
  .on('dataReceived', (bytes, sender) =>
    report('data', Buffer.from(bytes).toString(), sender?.identity),
  )
  .on('reconnected', () => report('reconnected'));
room.registerTextStreamHandler('note', async (reader, { identity }) =>
  report('stream', await reader.readAll(), identity),
);
const commands = {
  publish: (text) => room.localParticipant.publishData(Buffer.from(text), { reliable: true }),
  stream: (text) => room.localParticipant.sendText(text, { topic: 'note' }),
  rejoin: () => room.simulateScenario(SimulateScenarioKind.SIMULATE_FULL_RECONNECT),
};

await room.connect(url, token);
printCoreWarnings();
await commands.publish('hello');
room.localParticipant.registerRpcMethod('echo', async ({ payload }) => payload);
report('connected');

for await (const line of createInterface(process.stdin)) {
  const [command, text] = line.split(' ');
  await commands[command](text);
}
await room.disconnect();
await dispose();
process.exit();

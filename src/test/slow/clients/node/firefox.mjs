// A participant in Firefox, on either build. It speaks the protocol of ../ForeignClient.ts.
/* global LivekitClient, commands, report */
import { createInterface } from 'node:readline';
import { launch } from 'puppeteer-core';

const [executablePath, pageUrl, sdkPath, url, token] = process.argv.slice(2);

async function join(url, token) {
  const room = new LivekitClient.Room()
    .on('dataReceived', (bytes, sender) =>
      report('data', new TextDecoder().decode(bytes), sender?.identity),
    )
    .on('reconnected', () => report('reconnected'));
  room.registerTextStreamHandler('note', async (reader, { identity }) =>
    report('stream', await reader.readAll(), identity),
  );
  room.registerRpcMethod('echo', async ({ payload }) => payload);
  globalThis.commands = {
    publish: (text) =>
      room.localParticipant.publishData(new TextEncoder().encode(text), { reliable: true }),
    stream: async (text) => void (await room.localParticipant.sendText(text, { topic: 'note' })),
    rejoin: () => room.simulateScenario('full-reconnect'),
  };
  await room.connect(url, token, { rtcConfig: { iceServers: [] } });
  await commands.publish('hello');
  report('connected');
}

const browser = await launch({
  browser: 'firefox',
  executablePath,
  extraPrefsFirefox: {
    // Without both of these, Firefox gathers no loopback candidate.
    'media.peerconnection.ice.loopback': true,
    'permissions.default.microphone': 1,
    'network.captive-portal-service.enabled': false,
    'network.connectivity-service.enabled': false,
  },
});
try {
  const page = await browser.newPage();
  page.on('pageerror', (error) => console.error(error));
  // Reports share the console with the SDK's log, which keeps the two in order.
  page.on('console', (line) => {
    if (line.text().startsWith('{"event"')) console.log(line.text());
    else if (['warn', 'error'].includes(line.type())) console.error(line.text());
  });
  await page.goto(pageUrl);
  await page.addScriptTag({ path: sdkPath });
  await page.evaluate(() => {
    globalThis.report = (event, text, from) => console.log(JSON.stringify({ event, text, from }));
  });
  await page.evaluate(join, url, token);

  for await (const line of createInterface(process.stdin)) {
    await page.evaluate(([command, text]) => commands[command](text), line.split(' '));
  }
} finally {
  await browser.close();
}

import { Server } from '../src/test/bed/Server';
import { SetupError } from '../src/test/bed/programs';
import { startStun } from '../src/test/slow/clients/stun';
import { Agents } from './server/Agents';
import { serve } from './server/serve';

async function main() {
  await Agents.install();
  const livekit = await Server.start({ rtc: { stun_servers: [await startStun()] } });
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.on(signal, () => livekit.kill().then(() => process.exit()));
  }
  console.log(`The demo is at ${await serve(livekit)}\nPress Ctrl-C to stop it.`);
}

main().catch((error) => {
  console.error(error instanceof SetupError ? error.message : error);
  process.exit(1);
});

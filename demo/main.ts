import { Server } from '../src/test/bed/Server';
import { SetupError } from '../src/test/bed/programs';
import { serve } from './server/serve';

async function main() {
  const livekit = await Server.start();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.on(signal, () => livekit.kill().then(() => process.exit()));
  }
  console.log(`The demo is at ${await serve(livekit)}\nPress Ctrl-C to stop it.`);
}

main().catch((error) => {
  console.error(error instanceof SetupError ? error.message : error);
  process.exit(1);
});

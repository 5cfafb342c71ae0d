// Finds or installs the server and the browser, so that no test spends its time limit on that.
import { SetupError, findChromium, findServer } from '../src/test/bed';

try {
  console.log(`LiveKit server: ${findServer()}`);
  console.log(`Chromium: ${findChromium()}`);
} catch (error) {
  if (!(error instanceof SetupError)) throw error;
  console.error(error.message);
  process.exit(1);
}

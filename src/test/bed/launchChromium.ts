import { chromium } from 'playwright-core';
import { findChromium } from './findChromium';

/** A headless Chromium with a fake camera and microphone, which resolves no outside name. */
export function launchChromium(args: string[] = []) {
  return chromium.launch({
    executablePath: findChromium(),
    args: [
      '--allow-loopback-in-peer-connection',
      '--use-fake-device-for-media-stream',
      '--use-fake-ui-for-media-stream',
      '--disable-gpu',
      '--disable-quic',
      '--no-proxy-server',
      '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost',
      ...args,
    ],
  });
}

import { dirname, join } from 'node:path';
import { chromium } from 'playwright-core';
import { SetupError, findBySetting, findOnPath, install, isExecutable } from './programs';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable'];

/** The path of a Chromium, installed if there is none. */
export function findChromium() {
  const path =
    findBySetting('CHROMIUM') ??
    findOnPath(...NAMES) ??
    downloadedByPlaywright() ??
    installDebianPackage() ??
    download();
  if (!path) {
    throw new SetupError(
      'Found no Chromium and could not install one. Put chromium on PATH, or set CHROMIUM to its path.',
    );
  }
  return path;
}

function downloadedByPlaywright() {
  return [chromium.executablePath()].find(isExecutable);
}

function installDebianPackage() {
  const apt = findOnPath('apt-get');
  if (!apt || process.getuid?.() !== 0) return undefined;
  console.error("Installing Debian's chromium package.");
  install(apt, ['update', '-qq']);
  install(apt, ['install', '-y', '-qq', 'chromium'], { DEBIAN_FRONTEND: 'noninteractive' });
  return findOnPath(...NAMES);
}

function download() {
  console.error("Downloading Playwright's Chromium.");
  const cli = join(dirname(require.resolve('playwright-core/package.json')), 'cli.js');
  install(process.execPath, [cli, 'install', '--no-shell', 'chromium']);
  return downloadedByPlaywright();
}

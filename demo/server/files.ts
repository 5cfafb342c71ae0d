import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { distOf } from '../../src/test/bed/builds';
import { bundle } from '../../src/test/bed/bundle';
import { BUILDS } from '../api';

/** Everything that the page loads, by path. */
export function loadFiles() {
  const source = (name: string) => join(__dirname, '../page', name);
  const file = (type: string, body: string | Buffer) => ({ type: `text/${type}`, body });

  const files = new Map([
    ['/', file('html', readFileSync(source('index.html')))],
    ['/style.css', file('css', readFileSync(source('style.css')))],
    ['/main.js', file('javascript', bundle(source('main.ts'), 'demo'))],
    ['/frame.js', file('javascript', bundle(source('frame/index.ts'), 'demo'))],
  ]);
  for (const build of BUILDS) {
    const sdk = readFileSync(join(distOf(build), 'livekit-client.umd.js'));
    const frame = `<!doctype html><script src="frame.js"></script><script src="${build}.js"></script>`;
    files.set(`/${build}.js`, file('javascript', sdk));
    files.set(`/${build}.html`, file('html', frame));
  }
  return files;
}

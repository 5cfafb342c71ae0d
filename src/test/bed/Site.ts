import { createServer } from 'node:http';
import { LOOPBACK, listen } from './ports';

/** Serves an empty page, and the scripts it was given, on loopback. */
export class Site {
  url = '';
  private readonly scripts = new Map<string, string | Buffer>();
  private readonly http = createServer((request, response) => {
    const script = this.scripts.get(request.url ?? '');
    response.setHeader('content-type', `text/${script ? 'javascript' : 'html'}; charset=utf-8`);
    // A cached script keeps its compiled code.
    if (script) response.setHeader('cache-control', 'max-age=86400, immutable');
    response.end(script ?? '<!doctype html><link rel="icon" href="data:,"><title>Peer</title>');
  });

  static async open() {
    const site = new Site();
    site.url = `http://${LOOPBACK}:${await listen(site.http)}`;
    return site;
  }

  /** The URL of a script. `load` is called the first time that `name` is asked for. */
  script(name: string, load: () => string | Buffer) {
    const path = `/${name}`;
    if (!this.scripts.has(path)) this.scripts.set(path, load());
    return this.url + path;
  }

  close() {
    this.http.close();
    this.http.closeAllConnections();
  }
}

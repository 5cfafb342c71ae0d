import { type IncomingMessage, type ServerResponse, createServer } from 'node:http';
import type { Server } from '../../src/test/bed/Server';
import { LOOPBACK, listen } from '../../src/test/bed/ports';
import { Controls } from './Controls';
import { Refusal } from './Refusal';
import { loadFiles } from './files';

/** Any site open in the same browser can reach loopback, directly or by rebinding its own name. */
function refuseStrangers({ method, headers: { host, origin }, socket }: IncomingMessage) {
  if (![LOOPBACK, 'localhost'].some((name) => host === `${name}:${socket.localPort}`)) {
    throw new Refusal(403, `The demo answers only as ${LOOPBACK} or localhost.`);
  }
  if (method !== 'GET' && origin !== `http://${host}`) {
    throw new Refusal(403, 'The demo takes orders only from its own page.');
  }
}

/** Serves the page and its controls on loopback, and returns the URL. */
export async function serve(livekit: Server) {
  const files = loadFiles();
  const controls = new Controls(livekit);

  async function answer(request: IncomingMessage, response: ServerResponse) {
    refuseStrangers(request);
    const url = new URL(request.url ?? '/', `http://${request.headers.host}`);
    if (request.method === 'POST') return controls.handle(url, response);

    const file = files.get(url.pathname);
    if (!file) throw new Refusal(404, `There is no file at ${url.pathname}.`);
    response.setHeader('content-type', `${file.type}; charset=utf-8`).end(file.body);
  }

  const http = createServer((request, response) => {
    response.setHeader('content-type', 'text/plain; charset=utf-8');
    response.setHeader('content-security-policy', "frame-ancestors 'self'");
    response.setHeader('x-content-type-options', 'nosniff');
    response.setHeader('cache-control', 'no-store');
    answer(request, response).catch((error: Error) => {
      response.statusCode = error instanceof Refusal ? error.status : 500;
      response.end(error.message);
    });
  });
  return `http://${LOOPBACK}:${await listen(http)}/`;
}

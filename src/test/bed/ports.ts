import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { type AddressInfo, type Server, createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';

/** Makes `server` listen on loopback and returns its port. */
export async function listen(server: Server, port = 0) {
  await once(server.listen(port, LOOPBACK), 'listening');
  return (server.address() as AddressInfo).port;
}

/**
 * A port that is free for both TCP and UDP. It lies below the ephemeral range, so that the system
 * does not hand it to another socket while its owner restarts.
 */
export async function freePort(): Promise<number> {
  const port = randomInt(20_000, 32_000);
  const tcp = createServer();
  const udp = createSocket('udp4');
  try {
    await listen(tcp, port);
    await once(udp.bind(port, LOOPBACK), 'listening');
    return port;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
    return await freePort();
  } finally {
    await Promise.all([once(tcp.close(), 'close'), once(udp.close(), 'close')]);
  }
}

import { type RemoteInfo, type Socket, createSocket } from 'node:dgram';
import { once } from 'node:events';
import type { Path } from './Path';
import { LOOPBACK } from './ports';

// Large enough that a burst is not lost while this process is busy.
const BUFFER_BYTES = 4 << 20;

function bindSocket() {
  return createSocket({ type: 'udp4', recvBufferSize: BUFFER_BYTES, sendBufferSize: BUFFER_BYTES })
    .on('error', () => {}) // To either end, a datagram that cannot be sent is simply lost.
    .bind(0, LOOPBACK);
}

/** The UDP half of a link. It carries the peer connections: data and media. */
export class UdpRelay {
  private readonly front = bindSocket();
  /** One socket towards the server per client address, as in a NAT. */
  private readonly mappings = new Map<string, Socket>();
  private readonly silenced = new WeakSet<Socket>();

  constructor(
    private readonly serverPort: number,
    private readonly up: Path,
    private readonly down: Path,
  ) {}

  /** Returns the port that stands in for the server's. */
  async open() {
    this.front.on('message', (datagram, client) => {
      const back = this.mappingFor(client);
      if (this.silenced.has(back)) return;
      this.up.carry(datagram.length, () => back.send(datagram, this.serverPort, LOOPBACK));
    });
    await once(this.front, 'listening');
    return this.front.address().port;
  }

  /** The client addresses seen so far get nothing through any more. */
  silence() {
    this.mappings.forEach((socket) => this.silenced.add(socket));
  }

  close() {
    this.up.clear();
    this.down.clear();
    for (const socket of [this.front, ...this.mappings.values()]) socket.close();
  }

  private mappingFor({ address, port }: RemoteInfo) {
    const key = `${address}:${port}`;
    let back = this.mappings.get(key);
    if (!back) {
      back = bindSocket().on('message', (datagram) => {
        if (this.silenced.has(back!)) return;
        this.down.carry(datagram.length, () => this.front.send(datagram, port, address));
      });
      this.mappings.set(key, back);
    }
    return back;
  }
}

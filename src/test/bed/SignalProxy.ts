import { type Socket, connect, createServer } from 'node:net';
import { Path } from './Path';
import { LOOPBACK, listen } from './ports';
import { sleep } from './until';

/** TCP's first wait before it repeats data, and a request to connect. Each later one is twice as long. */
const RETRANSMIT_MS = { data: 200, connect: 1000 };

/** The TCP half of a link. TCP hides loss, so it can only be delayed, dropped or refused. */
export class SignalProxy {
  /** Turns new connections away while true. */
  refusing = false;
  /** While true nothing gets through and nothing is closed. Afterwards, TCP's back-off applies. */
  vanishing = false;
  /** Answers new connections with this HTTP status while set, as a proxy before a server that is down. */
  failing?: number;
  /** When each connection came, whatever became of it. */
  readonly dials: number[] = [];
  readonly up: Omit<Path, 'loss' | 'blocked' | 'rate'> = new Path();
  readonly down: Omit<Path, 'loss' | 'blocked' | 'rate'> = new Path();

  private readonly sockets = new Set<Socket>();
  private readonly silenced = new WeakSet<Socket>();
  private readonly listener = createServer({ noDelay: true }, (client) => this.accept(client));

  private port = 0;

  constructor(private readonly serverPort: number) {}

  /** Returns the port to dial. */
  async open() {
    return (this.port = await listen(this.listener));
  }

  /** Breaks the open connections. */
  drop() {
    this.sockets.forEach((socket) => socket.destroy());
  }

  /** The open connections go silent for good, with no close. */
  silence() {
    this.sockets.forEach((socket) => this.silenced.add(socket));
  }

  /** How many connections clients hold open. */
  get openConnections() {
    return [...this.sockets].filter(({ localPort }) => localPort === this.port).length;
  }

  close() {
    this.drop();
    this.listener.close();
  }

  private accept(client: Socket) {
    this.dials.push(Date.now());
    if (this.refusing) {
      client.destroy();
    } else if (this.failing) {
      const answer = `HTTP/1.1 ${this.failing} Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n`;
      client.on('error', () => {}).once('data', () => client.end(answer));
    } else {
      const server = connect({ port: this.serverPort, host: LOOPBACK, noDelay: true });
      this.forward(
        client,
        this.up,
        server,
        this.vanishing ? this.backOff(client, 'connect') : undefined,
      );
      this.forward(server, this.down, client);
    }
  }

  /** Resolves at the first retransmission that gets through. */
  private async backOff(socket: Socket, of: keyof typeof RETRANSMIT_MS) {
    for (let wait = RETRANSMIT_MS[of]; this.vanishing; wait *= 2) {
      await sleep(wait, undefined, { ref: false });
    }
    // A client that gave up before it had connected has left no trace.
    if (of === 'connect' && socket.destroyed) this.silenced.add(socket);
  }

  private forward(from: Socket, path: Pick<Path, 'carry'>, to: Socket, held?: Promise<void>) {
    const pass = (size: number, arrive: () => void) => {
      if (this.vanishing) held ??= this.backOff(from, 'data');
      const carry = () => this.silenced.has(from) || path.carry(size, arrive);
      if (held) held.then(() => ((held = undefined), carry()));
      else carry();
    };
    this.sockets.add(from);
    from.on('data', (data) => pass(data.length, () => to.writable && to.write(data)));
    from.on('error', () => from.destroy());
    from.on('close', () => {
      this.sockets.delete(from);
      pass(0, () => to.end());
    });
  }
}

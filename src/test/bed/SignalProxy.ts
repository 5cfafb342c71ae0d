import { type Socket, connect, createServer } from 'node:net';
import { Path } from './Path';
import { LOOPBACK, listen } from './ports';

/** The TCP half of a link. TCP hides loss, so it can only be delayed, dropped or refused. */
export class SignalProxy {
  /** Turns new connections away while true. */
  refusing = false;
  readonly up: Omit<Path, 'loss' | 'blocked' | 'rate'> = new Path();
  readonly down: Omit<Path, 'loss' | 'blocked' | 'rate'> = new Path();

  private readonly sockets = new Set<Socket>();
  private readonly listener = createServer({ noDelay: true }, (client) => this.accept(client));

  constructor(private readonly serverPort: number) {}

  /** Returns the port to dial. */
  open() {
    return listen(this.listener);
  }

  /** Breaks the open connections. */
  drop() {
    this.sockets.forEach((socket) => socket.destroy());
  }

  close() {
    this.drop();
    this.listener.close();
  }

  private accept(client: Socket) {
    if (this.refusing) {
      client.destroy();
      return;
    }
    const server = connect({ port: this.serverPort, host: LOOPBACK, noDelay: true });
    this.forward(client, this.up, server);
    this.forward(server, this.down, client);
  }

  private forward(from: Socket, path: Pick<Path, 'carry'>, to: Socket) {
    this.sockets.add(from);
    from.on('data', (data) => path.carry(data.length, () => to.writable && to.write(data)));
    from.on('error', () => from.destroy());
    from.on('close', () => {
      this.sockets.delete(from);
      path.carry(0, () => to.end());
    });
  }
}

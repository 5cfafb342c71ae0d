import { type ChildProcess, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { AccessToken, RoomServiceClient, type VideoGrant } from 'livekit-server-sdk';
import { type ServerKind, findServer } from './findServer';
import { LOOPBACK, freePort } from './ports';
import { SetupError } from './programs';
import { until } from './until';

const KEY = 'bed';
const LOG_CHARACTERS = 1 << 20;

const running = new Set<ChildProcess>();
process.on('exit', () => running.forEach((child) => child.kill('SIGKILL')));

export interface ServerOptions {
  /** By default, the server that {@link findServer} finds. */
  kind?: ServerKind;
  /** Laid over the `rtc` section of the server's configuration. */
  rtc?: Record<string, unknown>;
  logLevel?: 'debug' | 'info' | 'warn' | 'error';
}

/** A real LiveKit server on loopback. It keeps its port and its keys across restarts. */
export class Server {
  /** The latest output, across restarts. */
  log = '';
  readonly url: string;
  readonly api: RoomServiceClient;
  private readonly secret = randomBytes(24).toString('hex');
  private child?: ChildProcess;

  /** @param port serves both signalling (TCP) and peer connections (UDP) */
  private constructor(
    readonly port: number,
    private readonly options: ServerOptions,
  ) {
    this.url = `ws://${LOOPBACK}:${port}`;
    this.api = new RoomServiceClient(`http://${LOOPBACK}:${port}`, KEY, this.secret);
  }

  static async start(options: ServerOptions = {}) {
    const server = new Server(await freePort(), options);
    await server.start();
    return server;
  }

  token(room: string, identity: string, grants: VideoGrant = {}, kind?: 'agent') {
    const token = new AccessToken(KEY, this.secret, { identity });
    if (kind) token.kind = kind;
    token.addGrant({ room, roomJoin: true, ...grants });
    return token.toJwt();
  }

  /** Starts the process again after {@link kill}, and waits until it answers. */
  async start() {
    if (this.child && running.has(this.child)) throw new Error('The server is already running');
    const program = findServer(this.options.kind);
    const child = spawn(program, ['--config-body', JSON.stringify(this.config())]);
    this.child = child;
    running.add(child);
    const record = (text: unknown) => (this.log = (this.log + text).slice(-LOG_CHARACTERS));
    child.stdout.on('data', record);
    child.stderr.on('data', record);
    child.on('error', record).on('close', () => running.delete(child));

    await until('the LiveKit server answers', () => {
      if (!running.has(child)) throw new SetupError(`The LiveKit server exited:\n${this.log}`);
      return fetch(`http://${LOOPBACK}:${this.port}`).then(
        (response) => response.ok,
        () => false,
      );
    });
  }

  /** Ends the process as a crash would: nobody is told. */
  async kill() {
    if (!this.child || !running.has(this.child)) return;
    this.child.kill('SIGKILL');
    await once(this.child, 'close');
  }

  async restart() {
    await this.kill();
    await this.start();
  }

  private config() {
    return {
      port: this.port,
      bind_addresses: [LOOPBACK],
      keys: { [KEY]: this.secret },
      logging: { level: this.options.logLevel ?? 'warn' },
      rtc: {
        udp_port: this.port,
        tcp_port: 0,
        node_ip: LOOPBACK,
        use_external_ip: false,
        enable_loopback_candidate: true,
        ips: { includes: [`${LOOPBACK}/32`] },
        // A full ICE agent would dial the browser directly, past its link.
        use_ice_lite: true,
        // With no entry the server hands out public STUN servers.
        stun_servers: [`${LOOPBACK}:${this.port}`],
        ...this.options.rtc,
      },
    };
  }
}

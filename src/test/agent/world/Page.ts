import { DataPacket, EncryptedPacketPayload } from '@livekit/protocol';
import { Purpose } from '../../../room/core/Message';
import { Departure } from '../../../room/core/peers/Peer';
import { type Received, readPacket } from '../../../room/livekit/codec/incoming';
import { linkCodec } from '../../../room/livekit/codec/link';
import { toContent } from '../../../room/livekit/codec/outgoing';
import { Repeats } from '../../../room/session/Repeats';
import { Session } from '../../../room/session/Session';
import { Acquaintance, ChannelState, Reception } from '../../../room/session/ports';
import type { Seat } from './Server';
import type { World } from './World';

const CONFIG = {
  maxAge: 60_000,
  isMaxAgeStrict: false,
  maxQueuedBytes: 1 << 24,
  drainTimeout: 2000,
};

/** The real session and codec, on a model of the connection. */
export class Page {
  readonly session: Session<Received>;
  readonly got: string[] = [];
  /** By the text of each message: its last status, and whether the app was told that it failed. */
  readonly statuses = new Map<string, any>();
  readonly reported = new Set<string>();
  gaps = 0;
  seat?: Seat;
  private channel = ChannelState.Connecting;
  private buffered = 0;
  private room = 0;
  private readonly sids = new Map<string, string>();
  private readonly sequences = new Map<string, number>();
  private readonly skew: number;

  constructor(
    private readonly world: World,
    readonly identity: string,
    readonly latency: number,
  ) {
    const { clock, server, random, hasWorker } = world;
    const answer = () =>
      new Promise<boolean>((resolve) =>
        clock.after(2 * latency, () => resolve(server.isSeated(this.seat) && !this.isCut)),
      );
    this.skew = 1e6 * random();
    this.session = new Session<Received>(
      {
        clock: {
          now: () => clock.now() + this.skew,
          after: clock.after.bind(clock),
          nextTask: clock.nextTask.bind(clock),
        },
        transport: {
          state: () => this.channel,
          send: (bytes) => {
            this.buffered += bytes.length;
            clock.nextTask(() => (this.buffered = 0));
            server.send(this.seat!, bytes);
          },
          bufferedAmount: () => this.buffered,
          maxPacketSize: () => 64_000,
          sample: async () => ({ roundTrip: 2 * latency }),
          barrier: answer,
          close: answer,
          open: () => {},
          rejoin: () => this.rejoin(100),
        },
        // A worker that takes its time and answers in any order, and hides nothing.
        cipher: {
          exists: () => hasWorker,
          isEnabled: () => hasWorker,
          encrypt: (secret) => {
            const { value } = EncryptedPacketPayload.fromBinary(secret);
            const bytes = new DataPacket({ value }).toBinary();
            return new Promise((resolve) => clock.after(5 * random(), () => resolve(bytes)));
          },
          decrypt: async (packet) => packet,
        },
        linkCodec,
        errors: {
          describe: (failure, subject) => Object.assign(new Error(), failure, subject),
          toRejection: (error) => error,
          tooLarge: (message) => new Error(message),
        },
        app: {
          acquaintance: (from) =>
            this.sids.has(from) ? Acquaintance.Settled : Acquaintance.Awaited,
          reception: () => Reception.Now,
          overhear: () => {},
          deliver: (packet) => this.deliver(packet),
          tell: (tidings: any) => {
            if (tidings.type === 'gap' && tidings.identity === 'agent') this.gaps += 1;
            if (tidings.type === 'returned') this.sids.set(tidings.identity, tidings.sid);
            if (tidings.type === 'failed') this.noteFailure(tidings.error);
          },
        },
        repeats: new Repeats(),
        random: () => 1 + Math.floor(random() * 0xfffffffe),
        log: (event, facts) => world.trace(`${identity}: ${event}`, facts),
      },
      { ...CONFIG, repair: true },
    );
    this.connect();
  }

  /** Sends data or a stream that is followed to its end. Its text is also its id. */
  send(kind: 'data' | 'stream', text: string, destinations: string[]) {
    const value =
      kind === 'data'
        ? { case: 'user', value: { payload: Buffer.from(text) } }
        : {
            case: 'streamHeader',
            value: {
              streamId: text,
              topic: 't',
              contentHeader: { case: 'textHeader', value: {} },
              inlineContent: Buffer.from(text),
            },
          };
    const onDelivery = (status) => void this.statuses.set(text, status);
    this.session
      .call({ destinations, onDelivery })
      .run((call) => call.send(Object.assign(this.encode(value, destinations), { text })))
      .catch((error) => this.noteFailure(error));
  }

  /** A request that is given up at its deadline. */
  call(text: string, timeout: number) {
    const { clock } = this.world;
    const call = this.session.call({ observer: {}, purpose: Purpose.Rpc, destinations: ['agent'] });
    const request = { case: 'rpcRequest', value: { id: text, method: 'm', payload: text } };
    call.deadline = clock.now() + this.skew + timeout;
    clock.after(timeout, () => call.cancel(new Error('given up')));
    call.run(() => call.send(this.encode(request, ['agent']))).catch(() => {});
  }

  /** The network is gone, and the SID survives unless that lasts too long. */
  cut(duration: number) {
    const { clock, server } = this.world;
    const { seat } = this;
    if (!seat || this.isCut) return;
    seat.deafUntil = seat.dumbUntil = clock.now() + duration;
    clock.after(
      duration / 2,
      () => seat === this.seat && this.session.handle({ type: 'signalLost' }),
    );
    if (duration > 20_000) clock.after(20_000, () => server.drop(seat));
    clock.after(duration, () => {
      if (seat !== this.seat) return;
      if (!server.isSeated(seat)) return this.rejoin(100);
      this.session.handle({ type: 'resumed', lastSequence: seat.mark });
      this.session.handle({ type: 'pathChanged' });
    });
  }

  rejoin(duration: number) {
    if (!this.seat) return;
    this.world.server.drop(this.seat);
    this.seat = undefined;
    this.channel = ChannelState.Connecting;
    this.session.handle({ type: 'sidLost' });
    this.world.clock.after(duration, () => this.session.isEnded || this.connect());
  }

  /** The tab is gone, without a word. */
  die() {
    this.seat = undefined;
    this.session.end(false);
  }

  learn(identity: string, sid: string | undefined) {
    const known = this.sids.get(identity);
    if (identity === this.identity) return this.session.handle({ type: 'listed', sid: sid! });
    if (sid) this.sids.set(identity, sid);
    else this.sids.delete(identity);
    if (sid) this.session.handle({ type: 'announced', peer: this.infoOf(identity, sid) });
    else if (known)
      this.session.handle({ type: 'departed', identity, sid: known, how: Departure.Lost });
  }

  receive(bytes: Uint8Array) {
    const packet = readPacket(bytes);
    const { sid, sequence } = packet;
    if (this.session.isEnded || (sequence && sequence <= this.sequences.get(sid)!)) return;
    if (sequence) this.sequences.set(sid, sequence);
    this.session.receive(packet);
  }

  private get isCut() {
    return this.world.clock.now() < (this.seat?.dumbUntil ?? 0);
  }

  private connect() {
    const { session, identity } = this;
    const { server } = this.world;
    const seat = (this.seat = server.join(this));
    const peers = server.others(seat).map(({ client, sid }) => this.infoOf(client.identity, sid));
    this.sids.clear();
    peers.forEach((peer) => this.sids.set(peer.identity, peer.sid));
    const isNewRoom = this.room !== (this.room = server.room);
    session.handle({
      type: 'joined',
      identity,
      sid: seat.sid,
      peers,
      isNewRoom,
      keepsSequence: true,
    });
    session.handle({ type: 'permitted', canPublish: true, isHidden: false });
    session.handle({ type: 'channelReplaced' });
    this.channel = ChannelState.Open;
    session.handle({ type: 'signalConnected' });
  }

  private infoOf(identity: string, sid: string) {
    return { identity, sid, active: true, mute: false, agent: identity === 'agent' };
  }

  private encode(value: object, destinationIdentities: string[]) {
    const packet = new DataPacket({ value: value as never, destinationIdentities });
    return toContent(packet, this.world.hasWorker);
  }

  private deliver({ identity, packet: { value } }: any) {
    const { payload, inlineContent, id } = value.value;
    if (identity !== 'agent' || !(payload || inlineContent) || value.case === 'rpcResponse') return;
    this.got.push(`${Buffer.from(payload ?? inlineContent)}`);
    const response = { case: 'rpcResponse', value: { requestId: id } };
    if (value.case === 'rpcRequest')
      this.session.send(this.encode(response, ['agent'])).catch(() => {});
  }

  private noteFailure({ content }) {
    if (content?.text) this.reported.add(content.text);
  }
}

import { DataPacket, EncryptedPacketPayload } from '@livekit/protocol';
import { Purpose } from '../../../room/core/Message';
import { Departure } from '../../../room/core/peers/Peer';
import { type Received, readPacket } from '../../../room/livekit/codec/incoming';
import { linkCodec } from '../../../room/livekit/codec/link';
import { toContent } from '../../../room/livekit/codec/outgoing';
import { Deduplicator } from '../../../room/session/Deduplicator';
import { Session } from '../../../room/session/Session';
import { SenderStatus, ChannelState, Readiness } from '../../../room/session/ports';
import type { Seat } from './Server';
import type { World } from './World';
import { Mailbox, WORDS, contentOf, inflateSoFar, toPackets } from './content';

const CONFIG = {
  maxAge: 60_000,
  isMaxAgeStrict: false,
  maxQueuedBytes: 1 << 24,
  drainTimeout: 2000,
};

/** The real session and codec, on a model of the connection. */
export class Page {
  readonly session: Session<Received>;
  readonly got = new Mailbox();
  /** By the name of each message: its last status, and whether the app was told that it failed. */
  readonly statuses = new Map<string, any>();
  readonly reported = new Set<string>();
  /** When it was told of a gap. */
  readonly gaps: number[] = [];
  seat?: Seat;
  private channel = ChannelState.Connecting;
  private buffered = 0;
  private room = 0;
  private readonly sids = new Map<string, string>();
  private readonly sequences = new Map<string, number>();
  /** By id: the agent's streams that the app is reading. */
  private readonly readers = new Map<string, any>();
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
          senderStatus: (from) =>
            this.sids.has(from) ? SenderStatus.Known : SenderStatus.Unannounced,
          readiness: () => Readiness.Now,
          preview: () => {},
          deliver: (packet) => this.deliver(packet),
          tell: (notice: any) => {
            if (notice.type === 'gap' && notice.identity === 'agent') this.gaps.push(clock.now());
            if (['gap', 'ended'].includes(notice.type) && notice.identity === 'agent')
              this.readers.forEach((_, id) => this.endStream(id, false));
            if (notice.type === 'returned') this.sids.set(notice.identity, notice.sid);
            if (notice.type === 'failed') this.noteFailure(notice.error);
          },
        },
        deduplicator: new Deduplicator(),
        random: () => 1 + Math.floor(random() * 0xfffffffe),
        log: (event, facts) => world.trace(`${identity}: ${event}`, facts),
      },
      { ...CONFIG, repair: true },
    );
    this.connect();
  }

  /** The first word of its name says what it is. With `isFollowed`, it has an `onDelivery`. */
  send(name: string, destinations: string[], isFollowed = true) {
    const { clock } = this.world;
    const onDelivery = isFollowed ? (status) => void this.statuses.set(name, status) : undefined;
    const work = async (call) => {
      const send = (kind, value) =>
        call.send(Object.assign(this.encode({ case: kind, value }, destinations), { name }));
      if (name.startsWith('data')) return send('user', { payload: Buffer.from(name) });
      const isSpoken = name.startsWith('words');
      const { fields, chunks } = isSpoken
        ? { fields: {}, chunks: WORDS.map((word) => Buffer.from(word)) }
        : toPackets(name, contentOf(name));
      const contentHeader = { case: 'textHeader', value: {} };
      const header = { streamId: name, topic: 't', attributes: { name }, contentHeader };
      await send('streamHeader', { ...header, ...fields });
      for (const [index, content] of chunks?.entries() ?? []) {
        await new Promise<void>((go) => clock.after(isSpoken ? 300 : 30, go));
        await send('streamChunk', { streamId: name, chunkIndex: BigInt(index), content });
      }
      if (chunks) await send('streamTrailer', { streamId: name });
    };
    const call = this.session.call({ destinations, onDelivery });
    const isOnePacket = name.startsWith('data') && !isFollowed;
    (isOnePacket ? work(call) : call.run(work)).catch(() => this.reported.add(name));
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

  lists(identity: string) {
    return this.sids.has(identity);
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
      returnWindow: 220_000,
      keepsSequence: true,
    });
    session.handle({ type: 'permitted', canPublish: true, isHidden: false });
    session.handle({ type: 'channelReplaced' });
    this.channel = ChannelState.Open;
    session.handle({ type: 'signalConnected' });
  }

  private infoOf(identity: string, sid: string) {
    return { identity, sid, active: true, cannotPublish: false, agent: identity === 'agent' };
  }

  private encode(value: object, destinationIdentities: string[]) {
    const packet = new DataPacket({ value: value as never, destinationIdentities });
    return toContent(packet, this.world.hasWorker);
  }

  private deliver({ identity, packet: { value } }: any) {
    const { payload, inlineContent, topic, streamId, attributes, reason } = value.value;
    if (identity !== 'agent') return;
    if (value.case === 'user') {
      this.got.names.push(`${Buffer.from(payload)}`);
    } else if (topic === 'lk.rpc_request') {
      const response = {
        case: 'rpcResponse',
        value: { requestId: attributes['lk.rpc_request_id'] },
      };
      this.got.names.push(`${Buffer.from(inlineContent)}`);
      this.session.send(this.encode(response, ['agent'])).catch(() => {});
    } else if (value.case === 'streamHeader' && topic === 't') {
      this.got.begin(attributes.name);
      this.readers.set(streamId, { ...value.value, chunks: inlineContent ? [inlineContent] : [] });
      if (inlineContent) this.endStream(streamId, true);
    } else if (value.case === 'streamChunk') {
      const reader = this.readers.get(streamId);
      if (reader?.chunks.length === Number(value.value.chunkIndex))
        reader.chunks.push(value.value.content);
      else this.endStream(streamId, false);
    } else if (value.case === 'streamTrailer') {
      this.endStream(streamId, !reason);
    }
  }

  /** As upstream's reader, it decodes each chunk by itself and checks a size that was declared. */
  private endStream(id: string, isClean: boolean) {
    const { attributes, chunks, compression, totalLength } = this.readers.get(id) ?? {};
    if (!this.readers.delete(id)) return;
    const parts = compression ? [inflateSoFar(chunks)] : chunks;
    const isWhole = isClean && Buffer.concat(parts).length >= (totalLength ?? 0);
    const text = parts.map((part) => `${Buffer.from(part)}`).join('');
    this.got.end(attributes.name, isWhole ? text : undefined);
  }

  private noteFailure({ content }) {
    if (content?.name) this.reported.add(content.name);
  }
}

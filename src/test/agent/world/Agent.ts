import { DataPacket } from '@livekit/protocol';
import { Room } from '../Call';
import type { Seat } from './Server';
import type { World } from './World';
import { Mailbox, inflateSoFar, toPackets } from './content';

const RELIABLE = 1;
const ACK_TIMEOUT = 7000;

/**
 * The real companion on a model of the Rust SDK, which hands over streams later than data and some
 * packets twice, names only the senders that it lists, and goes on while the app's loop is busy.
 */
export class Agent {
  readonly identity = 'agent';
  readonly latency = 2;
  readonly room = new Room();
  /** By sender. */
  readonly got: Record<string, Mailbox> = {};
  readonly failures: any[] = [];
  seat?: Seat;
  private sequence = 0;
  private streamIds = 0;
  private readonly sids = new Map<string, string>();
  private readonly calls = new Map<string, (code?: number) => void>();
  private readonly streams = new Map<string, any>();
  private readonly waiting: Array<() => void> = [];
  /** Set while the app's loop is busy: its timers that are due, and then the SDK's events. */
  private backlog?: { timers: Array<() => void>; events: Array<() => void> };

  constructor(private readonly world: World) {
    const { room } = this;
    const me = Object.assign(room.localParticipant, {
      publishData: (payload, { topic, destination_identities: to }) =>
        this.callBack(this.write('user', { payload, topic }, to)),
      sendText: (text, options) => this.callBack(this.sendText(text, options)),
      streamText: (options) => this.callBack(this.streamText(options)),
      performRpc: ({ destinationIdentity, method }) => this.call(destinationIdentity, method),
    });
    world.reliable(room, {
      onDeliveryFailed: (failure) => this.failures.push({ ...failure, at: world.clock.now() }),
    });
    room.on('dataReceived', (bytes) => this.note(`${Buffer.from(bytes)}`));
    room.registerTextStreamHandler('t', async (reader) => {
      const { name } = reader.info.attributes;
      this.mailboxFor(name).begin(name);
      // The SDK's own iterator would log each error.
      let text: string | undefined = '';
      try {
        for await (const { content } of reader.reader) text += Buffer.from(content);
      } catch {
        text = undefined;
      }
      this.mailboxFor(name).end(name, text);
    });
    me.registerRpcMethod('m', async ({ payload }) => this.note(payload));
    this.connect();
  }

  get isBusy() {
    return !!this.backlog;
  }

  /** The SDK unlists everyone, and holds what is sent until it is back. */
  rejoin(duration: number) {
    const { clock, server } = this.world;
    if (!this.seat) return;
    server.drop(this.seat);
    this.seat = undefined;
    this.post(() => this.room.emit('reconnecting'));
    [...this.sids.keys()].forEach((identity) => this.learn(identity, undefined));
    clock.after(duration, () => this.connect());
  }

  /** The app blocks its loop. */
  stall(duration: number) {
    if (this.backlog) return;
    const backlog = (this.backlog = { timers: [], events: [] });
    const resume = () => {
      const next = backlog.timers.shift() ?? backlog.events.shift();
      next?.();
      if (next) this.world.clock.nextTask(resume);
      else this.backlog = undefined;
    };
    this.world.clock.after(duration, resume);
  }

  /** Runs something on the app's loop. */
  post(step: () => void, queue: 'timers' | 'events' = 'events') {
    if (this.backlog) this.backlog[queue].push(step);
    else step();
  }

  learn(identity: string, sid: string | undefined) {
    if (identity === this.identity || sid === this.sids.get(identity)) return;
    if (this.sids.delete(identity)) {
      for (const [id, { from }] of this.streams) if (from === identity) this.endStream(id, false);
      this.post(() => this.room.unlist(identity));
    }
    if (sid && this.sids.set(identity, sid)) this.post(() => this.room.list(identity));
  }

  receive(bytes: Uint8Array) {
    const { value, participantIdentity: from } = DataPacket.fromBinary(bytes) as any;
    const { payload, topic, streamId, requestId, id, method, reason } = value.value ?? {};
    if (value.case === 'user') {
      const emit = () =>
        this.room.emit(
          'dataReceived',
          payload,
          this.room.remoteParticipants.get(from),
          RELIABLE,
          topic,
        );
      this.post(emit);
      if (topic && this.world.random() < 0.02) this.post(emit);
    } else if (value.case === 'streamHeader') {
      this.openStream(from, value.value);
    } else if (value.case === 'streamChunk') {
      this.feedStream(value.value);
    } else if (value.case === 'streamTrailer') {
      this.endStream(streamId, !reason);
    } else if (value.case === 'rpcResponse') {
      this.post(() => this.calls.get(requestId)?.(value.value.value.value?.code));
    } else if (value.case === 'rpcRequest') {
      this.post(() => this.room.localParticipant.rpcHandlers.get(method)?.({ payload }));
      void this.write('rpcAck', { requestId: id }, [from]);
    }
  }

  mailbox(sender: string) {
    return (this.got[sender] ??= new Mailbox());
  }

  /** A name has its sender as its second word. */
  private mailboxFor(name: string) {
    return this.mailbox(name.split(' ')[1]);
  }

  private note(name: string) {
    this.mailboxFor(name).names.push(name);
  }

  private connect() {
    const { server } = this.world;
    this.seat = server.join(this);
    this.sequence = 0;
    for (const { client, sid } of server.others(this.seat)) this.learn(client.identity, sid);
    this.waiting.splice(0).forEach((resume) => resume());
    this.post(() => this.room.emit('reconnected'));
  }

  private openStream(from: string, header) {
    const { streamId, timestamp, attributes, topic, inlineContent } = header;
    const stream: any = { from, header, chunks: [], size: 0 };
    const chunks = new ReadableStream({
      start: (controller) => void (stream.controller = controller),
      cancel: () => (stream.controller = undefined),
    });
    const info = { streamId, timestamp: Number(timestamp), attributes };
    const reader = { info, reader: chunks, close: () => chunks.cancel().catch(() => {}) };
    this.streams.set(streamId, stream);
    void this.later(() =>
      this.post(() => this.room.textStreamHandlers.get(topic)?.(reader, { identity: from })),
    );
    if (!inlineContent) return;
    this.feedStream({ streamId, chunkIndex: 0, content: inlineContent });
    this.endStream(streamId, true);
  }

  private feedStream({ streamId, chunkIndex, content }) {
    const stream = this.streams.get(streamId);
    if (!stream) return;
    if (Number(chunkIndex) !== stream.chunks.length) return this.endStream(streamId, false);
    stream.chunks.push(content);
    const bytes = stream.header.compression
      ? inflateSoFar(stream.chunks).subarray(stream.size)
      : content;
    // The SDK gives a text in whole characters.
    const text = new TextDecoder().decode(bytes, { stream: true });
    stream.size += Buffer.byteLength(text);
    this.post(() => stream.controller?.enqueue({ content: Buffer.from(text) }));
  }

  private endStream(id: string, isClean: boolean) {
    const stream = this.streams.get(id);
    if (!this.streams.delete(id)) return;
    const isWhole = isClean && stream.size >= (stream.header.totalLength ?? 0);
    this.post(() => (isWhole ? stream.controller?.close() : stream.controller?.error('broken')));
  }

  private async writeHeader({ attributes, topic, destinationIdentities: to }, fields = {}) {
    const timestamp = Math.floor(this.world.clock.now());
    const info = { streamId: `s${++this.streamIds}`, topic, attributes, mimeType: '', timestamp };
    const contentHeader = { case: 'textHeader', value: {} };
    const header = { ...info, timestamp: BigInt(timestamp), contentHeader, ...fields };
    await this.later(() => this.write('streamHeader', header, to));
    return info;
  }

  private async sendText(text: string, options) {
    const to = options.destinationIdentities;
    const { fields, chunks } = toPackets(options.attributes.name, text);
    const info = await this.writeHeader(options, fields);
    const { streamId } = info;
    for (const [index, content] of chunks?.entries() ?? []) {
      const chunk = { streamId, chunkIndex: BigInt(index), content };
      await this.later(() => this.write('streamChunk', chunk, to), 60);
    }
    if (chunks) await this.write('streamTrailer', { streamId }, to);
    return { ...info, totalSize: Number(fields.totalLength) };
  }

  private async streamText(options) {
    const to = options.destinationIdentities;
    const info = await this.writeHeader(options);
    const { streamId } = info;
    let index = 0n;
    const chunk = (text) => ({ streamId, chunkIndex: index++, content: Buffer.from(text) });
    return {
      info,
      write: (text) => this.callBack(this.write('streamChunk', chunk(text), to)),
      close: () => this.callBack(this.write('streamTrailer', { streamId }, to)),
    };
  }

  private call(to: string, method: string) {
    const id = `call-${this.calls.size}`;
    return new Promise((resolve, reject) => {
      this.calls.set(id, (code) => (code ? reject({ code }) : resolve('')));
      this.world.clock.after(ACK_TIMEOUT, () => reject({ code: 1501 }));
      void this.later(() => this.write('rpcRequest', { id, method, version: 1 }, [to]));
    });
  }

  private async write(kind: string, value: object, destinationIdentities: string[] = []) {
    while (!this.seat) await new Promise<void>((resume) => this.waiting.push(resume));
    const fields = {
      value: { case: kind, value },
      destinationIdentities,
      sequence: ++this.sequence,
    };
    this.world.server.send(this.seat, new DataPacket(fields as never).toBinary());
  }

  /** The app hears on its own loop that the SDK has finished. */
  private callBack(work: Promise<unknown>) {
    return work.then((result) => new Promise((resolve) => this.post(() => resolve(result))));
  }

  private later(step: () => unknown, most = 3) {
    const { clock, random } = this.world;
    return new Promise((resolve) => clock.after(most * random(), () => resolve(step())));
  }
}

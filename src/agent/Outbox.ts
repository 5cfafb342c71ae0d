import { randomUUID } from 'node:crypto';
import { createReadStream, statSync } from 'node:fs';
import { DataPacket, DataStream_Header } from '@livekit/protocol';
import * as rtc from '@livekit/rtc-node';
import type { Peer } from './Peer';
import { warn } from './sdk';

/** The SDK's own, so that a link can go on with a stream that the SDK began. */
const CHUNK_SIZE = 15_000;
/** No server forwards more. */
const MAX_DATA = 65_535;

type Packet = NonNullable<ConstructorParameters<typeof DataPacket>[0]>;
type Destinations = string[] | undefined;

interface StreamOptions {
  topic?: string;
  attributes?: Record<string, string>;
  destinationIdentities?: string[];
  streamId?: string;
  senderIdentity?: string;
  name?: string;
  mimeType?: string;
  totalSize?: number;
}

interface Route {
  readonly peers: Peer[];
  readonly isDirected: boolean;
  /** Whom the SDK sends to. Unset if links reach them all. */
  readonly plain?: string[];
}

function* split(bytes: Uint8Array, isText: boolean): Generator<Uint8Array> {
  for (let start = 0, end; start < bytes.length; start = end) {
    end = Math.min(start + CHUNK_SIZE, bytes.length);
    while (isText && (bytes[end] & 0xc0) === 0x80) end -= 1;
    yield bytes.subarray(start, end);
  }
}

function describe(isText: boolean, options: StreamOptions): DataStream_Header {
  const { streamId = randomUUID(), topic, attributes, totalSize, name = 'unknown' } = options;
  return new DataStream_Header({
    streamId,
    topic,
    attributes,
    timestamp: BigInt(Date.now()),
    totalLength: totalSize === undefined ? undefined : BigInt(totalSize),
    mimeType: isText ? 'text/plain' : (options.mimeType ?? 'application/octet-stream'),
    contentHeader: isText
      ? { case: 'textHeader', value: {} }
      : { case: 'byteHeader', value: { name } },
  });
}

function toInfo(header: DataStream_Header, { totalSize }: StreamOptions): rtc.TextStreamInfo {
  const { streamId, mimeType, topic, attributes, timestamp } = header;
  return { streamId, mimeType, topic, attributes, timestamp: Number(timestamp), totalSize };
}

const chunk = (streamId: string, index: number, content: Uint8Array): Packet => ({
  value: { case: 'streamChunk', value: { streamId, chunkIndex: BigInt(index), content } },
});

const trailer = (streamId: string, reason = ''): Packet => ({
  value: { case: 'streamTrailer', value: { streamId, reason } },
});

/** Sends the app's data and streams over each link that they concern, and through the SDK for the rest. */
export class Outbox {
  /** The streams that are being written, with their destinations. */
  private readonly writers = new Map<string, Destinations>();

  /** What the SDK has yet to finish sending. */
  private readonly underWay = new Set<Promise<unknown>>();

  /** Set while a link is starting. */
  private gate?: Promise<void>;

  constructor(
    private readonly room: rtc.Room,
    private readonly peers: () => Iterable<Peer>,
  ) {}

  /** The page drops the SDK's packets from the start on, so the start must fall exactly between two. */
  start(peer: Peer): void {
    const open = this.streamsTo(peer);
    const gate = Promise.allSettled([this.gate, ...this.underWay])
      .then(() => peer.start(open))
      .then(() => void (this.gate === gate && (this.gate = undefined)));
    this.gate = gate;
  }

  streamsTo({ identity }: Peer): string[] {
    return [...this.writers]
      .filter(([, to]) => !to?.length || to.includes(identity))
      .map(([id]) => id);
  }

  wrap(local: rtc.LocalParticipant): void {
    const publishData = local.publishData.bind(local);
    const streamText = local.streamText.bind(local);
    const streamBytes = local.streamBytes.bind(local);
    // In early versions of 0.13 the next two call those two, and must not meet our wrappers.
    const unwrapped = Object.assign(Object.create(local), { streamText, streamBytes });
    const sendText = local.sendText.bind(unwrapped);
    const sendFile = local.sendFile.bind(unwrapped);
    this.writers.clear();

    local.publishData = async (data, options) => {
      if (!options?.reliable) return publishData(data, options);
      const route = this.route(options.destination_identities);
      if (route.peers.length && data.byteLength > MAX_DATA)
        throw new RangeError(`cannot publish ${data.byteLength} bytes: the limit is ${MAX_DATA}`);
      const payload = this.gate ? new Uint8Array(data) : data;
      await Promise.all([
        this.send(route, { value: { case: 'user', value: { payload, topic: options.topic } } }),
        this.plainly(route, (to) =>
          publishData(payload, { ...options, destination_identities: to }),
        ),
      ]);
    };

    local.sendText = async (text, given) => {
      const route = this.route(given?.destinationIdentities);
      const bytes = Buffer.from(text);
      const options = { ...given, totalSize: bytes.length };
      const header = describe(true, options);
      if (bytes.length <= CHUNK_SIZE) header.inlineContent = bytes;
      const [, info] = await Promise.all([
        this.pour(route, header, split(bytes, true)),
        this.plainly(route, (to) =>
          sendText(text, { ...given, streamId: header.streamId, destinationIdentities: to }),
        ),
      ]);
      return info ?? toInfo(header, options);
    };

    local.sendFile = async (path, options) => {
      const route = this.route(options?.destinationIdentities);
      const copy = (): Promise<void> => {
        const header = describe(false, { ...options, totalSize: statSync(path).size });
        return this.pour(route, header, createReadStream(path, { highWaterMark: CHUNK_SIZE }));
      };
      await Promise.all([
        route.peers.length && copy(),
        this.plainly(route, (to) => sendFile(path, { ...options, destinationIdentities: to })),
      ]);
    };

    local.streamText = (options = {}) =>
      this.open(
        local,
        true,
        options,
        streamText,
        (info) => new rtc.TextStreamWriter(new WritableStream(), info),
      );
    local.streamBytes = (options = {}) =>
      this.open(local, false, options, streamBytes, (info) => {
        const name = options.name ?? 'unknown';
        return new rtc.ByteStreamWriter(new WritableStream(), { ...info, name });
      });
  }

  /** While it is not known who holds an identity, it gets both copies. A page with the link takes one. */
  private route(destinations: Destinations): Route {
    const all = [...this.peers()];
    if (!destinations?.length) return { peers: all, isDirected: false, plain: [] };
    const peers = all.filter(({ identity }) => destinations.includes(identity));
    const plain = destinations.filter(
      (to) => !peers.some(({ identity, link }) => identity === to && !link.isSuspended),
    );
    return { peers, isDirected: true, plain: plain.length ? plain : undefined };
  }

  private send({ peers, isDirected }: Route, content: Packet): Promise<unknown> | undefined {
    if (!peers.length) return undefined;
    const message = { packet: new DataPacket(content).toBinary(), isDirected };
    return Promise.all(peers.map((peer) => peer.send(message)));
  }

  /** Has the SDK send it. A failure is not the caller's if links reach everyone who is listed. */
  private plainly<T>(
    route: Route,
    send: (to: string[]) => Promise<T>,
  ): Promise<T | undefined> | undefined {
    const { plain, peers } = route;
    if (!plain) return undefined;
    const sent = this.gate ? this.gate.then(() => send(plain)) : send(plain);
    this.underWay.add(sent);
    return sent
      .finally(() => this.underWay.delete(sent))
      .catch((error) => {
        const addressees = plain.length ? plain : [...this.room.remoteParticipants.keys()];
        const isLinked = (to: string): boolean =>
          peers.some(({ identity, link }) => identity === to && !link.end);
        if (!peers.some(({ link }) => !link.end) || !addressees.every(isLinked)) throw error;
        return void warn(`only linked pages get a message, since the SDK failed with ${error}`);
      });
  }

  /** A whole stream. Its header has its place at once. */
  private async pour(
    route: Route,
    header: DataStream_Header,
    chunks: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
  ): Promise<void> {
    if (!route.peers.length) return;
    const { streamId } = header;
    const sent = this.send(route, { value: { case: 'streamHeader', value: header } });
    if (header.inlineContent) return void (await sent);
    let index = 0;
    try {
      for await (const content of chunks) await this.send(route, chunk(streamId, index++, content));
    } catch (error) {
      void this.send(route, trailer(streamId, `${error}`));
      throw error;
    }
    await this.send(route, trailer(streamId));
  }

  /** Each write goes to the links that there are by then. */
  private async open<C extends string | Uint8Array, W extends Writer<C>>(
    local: rtc.LocalParticipant,
    isText: boolean,
    options: StreamOptions,
    openPlainly: (options: StreamOptions) => Promise<W>,
    standIn: (info: rtc.TextStreamInfo) => W,
  ): Promise<W> {
    const destinations = options.destinationIdentities?.slice();
    const first = this.route(destinations);
    const header = describe(isText, options);
    const { streamId } = header;
    const sender = isText ? options.senderIdentity : undefined;
    const participantIdentity = sender === local.identity ? undefined : sender;

    /** One step of the stream, both ways. A stream that fails for the app ends for the links too. */
    const step = async <T>(
      packets: (route: Route) => unknown,
      plainStep: (to: string[]) => Promise<T>,
    ): Promise<T | undefined> => {
      const route = { ...this.route(destinations), plain: first.plain };
      try {
        return (await Promise.all([packets(route), this.plainly(route, plainStep)]))[1];
      } catch (error) {
        if (this.writers.delete(streamId)) void this.send(route, trailer(streamId, `${error}`));
        throw error;
      }
    };

    this.writers.set(streamId, destinations);
    const opened = await step(
      (route) =>
        this.send(route, { participantIdentity, value: { case: 'streamHeader', value: header } }),
      (to) => openPlainly({ ...options, streamId, destinationIdentities: to }),
    );
    const writer = opened ?? standIn(toInfo(header, options));
    const write = writer.write.bind(writer);
    const close = writer.close.bind(writer);
    let index = 0;
    let isOpen = true;
    writer.write = async (given) => {
      if (!isOpen) throw new TypeError(`the stream ${streamId} is closed`);
      const bytes = typeof given === 'string' ? Buffer.from(given) : (given as Uint8Array);
      const pieces = [...split(bytes, isText)].map((piece) => chunk(streamId, index++, piece));
      await step(
        (route) => Promise.all(pieces.map((piece) => this.send(route, piece))),
        () => write(given),
      );
    };
    writer.close = async () => {
      if (!isOpen) return close();
      isOpen = false;
      await step(
        (route) => this.writers.delete(streamId) && this.send(route, trailer(streamId)),
        close,
      );
    };
    return writer;
  }
}

interface Writer<C> {
  write(chunk: C): Promise<void>;
  close(): Promise<void>;
}

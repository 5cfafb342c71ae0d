import { DataPacket, type DataStream_Header } from '@livekit/protocol';
import * as rtc from '@livekit/rtc-node';
import { trim } from '../room/core/bounded';
import { Part } from '../room/core/wire/messageId';
import { type Delivered, readStart } from '../room/link/Link';
import { LINK_TOPIC } from '../room/link/frame';
import type { Guest, Handler, Handlers } from './Handlers';
import type { Peer } from './Peer';
import { RPC_TOPICS, type Rpc } from './Rpc';
import { OVERHEAD, type Sink, collectText, openReader } from './readers';
import { now, runApp } from './sdk';

/** Bounds for one page: its streams that are open or waiting, and what its app has not read of them. */
const MAX_STREAMS = 1000;
const MAX_UNREAD = 64 * 1024 * 1024;
const MAX_PARKED = 10_000;
const MAX_PARKED_BYTES = 16 * 1024 * 1024;
const MAX_STREAM_IDS = 10_000;
const MAX_STREAM_ID_LENGTH = 1024;
const MAX_MESSAGE_IDS = 10_000;
/** A copy on the link follows a plain packet sooner than this, unless another page sent it. */
const COPY_WAIT = 2000;
const LEGACY_CHAT_TOPIC = 'lk-chat-topic';

export interface InboxPort {
  readonly room: rtc.Room;
  readonly handlers: Handlers;
  readonly rpc: Rpc;
  /** The room's own `emit`. */
  emit(event: string, ...args: unknown[]): void;
  malformed(identity: string, error: unknown): void;
  /** Finds out which page holds the identity. */
  greet(identity: string): void;
}

/** Something that came from the page's identity, but not over the link. */
export interface Plain {
  readonly size: number;
  readonly streamId?: string;
  pass(): void;
  drop?(): void;
}

interface Stream {
  readonly id: string;
  readonly header: Delivered;
  /** What it holds, apart from its sink. */
  size: number;
  sink: Sink;
  guest?: Guest;
  /** What has come of it while it waits for its handler, by the number of each message. */
  steps?: Array<[number, (sink: Sink) => void]>;
}

const NOWHERE: Sink = { size: 0, write() {}, close() {}, fail() {} };

/** Gives the app what one page sends over its link, and drops the plain copies of it. */
export class Inbox {
  /** Those whose end has yet to come. */
  private readonly streams = new Map<string, Stream>();

  private readonly waiting = new Set<Stream>();

  /** Streams that began before the link, and so have no copy on it. */
  private plainStreams = new Set<string>();

  private readonly streamIds = new Set<string>();

  /** What came since the last frame. The next frame shows it to be copies; a new page may have sent it. */
  private parked: Plain[] = [];

  private parkedBytes = 0;

  private doubt?: NodeJS.Timeout;

  /** The `messageId`s that have begun and have lost nothing so far. */
  private readonly begun = new Set<number>();

  /** How much more may come before the unread bytes are counted again. */
  private allowance = MAX_UNREAD;

  /** `seen`: the `messageId`s that the app has got from this identity, over any link. */
  constructor(
    private readonly peer: Peer,
    private readonly seen: Set<number>,
    private readonly port: InboxPort,
  ) {}

  get hasOpenStreams(): boolean {
    return this.streams.size + this.waiting.size > 0;
  }

  screen(plain: Plain): void {
    const { streamId = '' } = plain;
    if (this.plainStreams.delete(streamId)) return plain.pass();
    if (this.streamIds.has(streamId)) return plain.drop?.();
    this.doubt ??= setTimeout(() => this.port.greet(this.peer.identity), COPY_WAIT).unref();
    this.parkedBytes += plain.size;
    if (this.parked.push(plain) > MAX_PARKED || this.parkedBytes > MAX_PARKED_BYTES)
      void this.peer.end('overflow');
  }

  /** The page that has the link is still there. */
  heard(): void {
    this.parked.splice(0).forEach((plain) => plain.drop?.());
    this.parkedBytes = 0;
    clearTimeout(this.doubt);
    this.doubt = undefined;
  }

  receive(message: Delivered): void {
    if (message.n === 1) {
      this.plainStreams = new Set(readStart(message));
      return;
    }
    try {
      this.dispatch(DataPacket.fromBinary(message.packet).value, message);
    } catch (error) {
      this.settle(message, false);
      this.port.malformed(this.peer.identity, error);
    }
  }

  end(): void {
    clearTimeout(this.doubt);
    for (const stream of [...this.streams.values(), ...this.waiting])
      this.fail(stream, `the link to ${this.peer.identity} has ended`);
    this.parked.splice(0).forEach((plain) => plain.pass());
  }

  private dispatch({ case: kind, value }: DataPacket['value'], message: Delivered): void {
    const { port, peer } = this;
    const sender = port.room.remoteParticipants.get(peer.identity);
    const emit = (event: string, ...args: unknown[]): void => {
      if (this.isRepeat(message)) return;
      // `useChat` follows each line with a copy for old clients, which no agent misses.
      const isSpare = args[3] === LEGACY_CHAT_TOPIC;
      if (!isSpare && !port.room.listenerCount(event as never)) return this.settle(message, false);
      this.remember(message);
      runApp(() => port.emit(event, ...args));
    };
    switch (kind) {
      case 'user': {
        if (value.topic === LINK_TOPIC) throw new RangeError('a frame inside a frame');
        const { KIND_RELIABLE } = rtc.DataPacketKind;
        return emit('dataReceived', value.payload.slice(), sender, KIND_RELIABLE, value.topic);
      }
      case 'sipDtmf':
        return emit('dtmfReceived', value.code, value.digit, sender);
      case 'chatMessage': {
        const { id, message: text, timestamp, editTimestamp } = value;
        const times = { timestamp: Number(timestamp), editTimestamp: Number(editTimestamp) };
        return emit('chatMessage', { id, message: text, ...times, generated: false }, sender);
      }
      case 'rpcRequest':
        return port.rpc.serve(peer, value);
      case 'rpcAck':
        return port.rpc.acked(peer, value.requestId);
      case 'rpcResponse':
        if (value.value.case === 'compressedPayload') return this.settle(message, false);
        return port.rpc.answered(peer, value.requestId, value.value.value ?? '');
      case 'streamHeader':
        return this.open(value, message);
      case 'streamChunk':
        return this.feed(value.streamId, message, (sink) => sink.write(value.content));
      case 'streamTrailer':
        if (!value.reason) return this.finish(value.streamId, value.attributes, message);
        return this.fail(this.streams.get(value.streamId), value.reason);
      default:
        this.settle(message, false);
    }
  }

  private open(header: DataStream_Header, message: Delivered): void {
    const { streamId: id, topic, inlineContent, contentHeader, compression } = header;
    const { peer, port, streams } = this;
    if (id.length > MAX_STREAM_ID_LENGTH || !contentHeader.case || compression > 1)
      throw new RangeError('a stream header that cannot be read');
    trim(this.streamIds.add(id), MAX_STREAM_IDS);
    if (streams.has(id) || streams.size >= MAX_STREAMS || !this.fits(message))
      return this.settle(message, false);

    const stream: Stream = { id, header: message, size: message.packet.length, sink: NOWHERE };
    streams.set(id, stream);
    if (RPC_TOPICS.includes(topic)) {
      stream.sink = collectText(header, (text) => port.rpc.streamed(peer, header, text));
    } else {
      stream.steps = [];
      stream.guest = {
        kind: contentHeader.case === 'textHeader' ? 'Text' : 'Byte',
        topic,
        identity: peer.identity,
        // Whether this is a repeat depends on how the first one ends.
        isBlocked: () => message.part === Part.First && this.begun.has(message.id!),
        enter: (handler) => this.enter(stream, header, handler),
        turnAway: () => this.fail(stream, 'no handler'),
      };
      this.waiting.add(stream);
      peer.link.hold(message.n);
      port.handlers.admit(stream.guest);
    }
    if (!inlineContent) return;
    this.feed(id, message, (sink) => sink.write(inlineContent));
    this.finish(id, {}, message);
  }

  /** Only now is the stream confirmed, and only now is it clear whether it is a repeat. */
  private enter(stream: Stream, header: DataStream_Header, handler: Handler): void {
    const { header: message, steps = [] } = stream;
    this.waiting.delete(stream);
    stream.steps = undefined;
    stream.size = message.packet.length;
    for (const n of [message.n, ...steps.map(([n]) => n)]) this.peer.link.settle(n, true, now());
    if (!this.isRepeat(message)) {
      const [reader, sink] = openReader(header);
      stream.sink = sink;
      if (message.part === Part.First) trim(this.begun.add(message.id!), MAX_STREAMS);
      runApp(() => handler(reader, { identity: this.peer.identity }));
    }
    steps.forEach(([, step]) => step(stream.sink));
    this.peer.pump();
  }

  private feed(id: string, message: Delivered, step: (sink: Sink) => void): void {
    const stream = this.streams.get(id);
    if (!stream || !this.fits(message)) {
      this.fail(stream, 'too much of what this participant sent is unread');
      this.settle(message, false);
    } else if (stream.steps) {
      this.peer.link.hold(message.n);
      stream.steps.push([message.n, step]);
      stream.size += message.packet.length + OVERHEAD;
    } else {
      step(stream.sink);
    }
  }

  private finish(id: string, attributes: Record<string, string>, message: Delivered): void {
    try {
      this.feed(id, message, (sink) => {
        sink.close(attributes);
        this.remember(message);
      });
    } finally {
      this.streams.delete(id);
    }
  }

  private fail(stream: Stream | undefined, reason: string): void {
    if (!stream) return;
    if (this.streams.get(stream.id) === stream) this.streams.delete(stream.id);
    stream.sink.fail(new Error(`Data stream ${stream.id} closed abnormally: ${reason}`));
    const isWaiting = this.waiting.delete(stream);
    if (isWaiting) this.port.handlers.dismiss(stream.guest!);
    for (const [n] of stream.steps ?? []) this.peer.link.settle(n, false, now());
    if (isWaiting) this.settle(stream.header, false);
    // A message of which a part is lost may come again.
    if (!isWaiting || stream.header.part === Part.Further) this.conclude(stream.header.id);
  }

  private fits({ packet }: Delivered): boolean {
    const size = packet.length + OVERHEAD;
    if (size > this.allowance) {
      this.allowance = MAX_UNREAD;
      for (const stream of new Set([...this.streams.values(), ...this.waiting]))
        this.allowance -= stream.size + stream.sink.size;
    }
    if (size > this.allowance) return false;
    this.allowance -= size;
    return true;
  }

  private isRepeat({ id }: Delivered): boolean {
    return !!id && this.seen.has(id);
  }

  private remember({ id, part = Part.Whole }: Delivered): void {
    if (id && (part === Part.Whole || (part === Part.Last && this.conclude(id))))
      trim(this.seen.add(id), MAX_MESSAGE_IDS);
  }

  /** Returns whether the message had begun. */
  private conclude(id = 0): boolean {
    const hadBegun = this.begun.delete(id);
    if (hadBegun) this.port.handlers.wakeSoon();
    return hadBegun;
  }

  private settle({ n }: Delivered, isTaken: boolean): void {
    this.peer.link.settle(n, isTaken, now());
    this.peer.pump();
  }
}

import { DataPacket, type DataStream_Header } from '@livekit/protocol';
import * as rtc from '@livekit/rtc-node';
import { trim } from '../room/core/bounded';
import { Part } from '../room/core/wire/messageId';
import { type Copy, dataKey, streamKey } from '../room/link/Copies';
import { type Delivered, OVERHEAD } from '../room/link/Link';
import { LINK_TOPIC, LinkForm } from '../room/link/frame';
import { type WaitingStream, type Handlers, discard } from './Handlers';
import type { HeldPackets, Plain } from './HeldPackets';
import { IncomingStream } from './IncomingStream';
import type { LinkedPage } from './LinkedPage';
import { RPC_TOPICS, type Rpc } from './Rpc';
import { collectText, openReader } from './readers';
import { now, runApp } from './sdk';

/**
 * Limits for each page: the number of open streams, and the bytes that the agent's app has not
 * read.
 */
const MAX_STREAMS = 1000;
const MAX_UNREAD = 64 * 1024 * 1024;
const MAX_STREAM_ID_LENGTH = 1024;
const MAX_MESSAGE_IDS = 10_000;
/**
 * LiveKit's UI components send these topics whether or not the agent uses them, so a missing
 * handler is not reported to the page as a failure.
 */
const IGNORABLE_TOPICS = ['lk-chat-topic', 'lk.agent.pre-connect-audio-buffer'];

/** Deduplication state for one identity, which outlives its links. */
export interface Sender {
  readonly held: HeldPackets;
  /** The `messageId`s that have been delivered to the app. */
  readonly seen: Set<number>;
}

export interface FromPagePort {
  readonly room: rtc.Room;
  readonly handlers: Handlers;
  readonly rpc: Rpc;
  /** Plain packets whose sender the room did not list. */
  readonly unattributed: HeldPackets;
  /** The longest stream that the room accepts. */
  readonly maxStreamSize: number;
  /** The room's own `emit`. */
  emit(event: string, ...args: unknown[]): void;
}

/** The key that matches a packet's plain copy with its copy on the link. */
export function eventKey(event: string, args: unknown[]): string {
  if (event === 'dataReceived') return dataKey(args[0] as Uint8Array, args[3] as string);
  if (event === 'dtmfReceived') return `dtmf ${args[0]} ${args[1]}`;
  const { id, editTimestamp } = args[0] as rtc.ChatMessage;
  return `chat ${id} ${editTimestamp || 0}`;
}

/**
 * Delivers one page's link messages to the agent's app, in order. A broadcast also arrives outside
 * the link, as a "plain" copy. The link's message identifies ("names") that copy, and only one of
 * the two is delivered.
 */
export class FromPage {
  /** The streams that are open or wait for a handler, each with its place in the waiting room. */
  private readonly streams = new Map<IncomingStream, WaitingStream | undefined>();

  /**
   * Streams that await their trailer: by the link's stream number if the body is sent plainly, or
   * else by stream id.
   */
  private readonly open = new Map<string | number, IncomingStream>();

  /** Streams that the link has named, but whose plain copy the SDK has not delivered yet. */
  private readonly awaited = new Map<string, IncomingStream>();

  /** The `messageId`s of multi-part messages that are under way with no part lost. */
  private readonly begun = new Set<number>();

  /** How many more bytes may arrive before the unread total must be recounted. */
  private allowance = MAX_UNREAD;

  constructor(
    private readonly peer: LinkedPage,
    private readonly sender: Sender,
    private readonly port: FromPagePort,
  ) {}

  get hasOpenStreams(): boolean {
    return this.streams.size > 0;
  }

  /** Attaches a plain stream to the link's stream that awaits it. Returns whether one did. */
  adopt({ key, reader }: Plain): boolean {
    const stream = this.awaited.get(key);
    this.awaited.delete(key);
    void stream?.readPlain(reader!);
    return !!stream;
  }

  /**
   * Asks the page to send the rest of each open plain stream over the link. Chunks may have been
   * lost, which not every SDK version detects.
   */
  repairPlainStreams(): void {
    for (const stream of this.streams.keys()) stream.askForRest();
  }

  /** Handles a frame and the message that it completes, if any. Fails if that is malformed. */
  receive(message: Delivered | undefined): void {
    const { sender, port } = this;
    try {
      const deliver = message && this.read(message);
      // Release held packets that the link will never name first: they predate this message.
      sender.held.heard();
      port.unattributed.heard();
      deliver?.();
    } catch (error) {
      this.refuse(message!);
      throw error;
    }
  }

  end(): void {
    for (const stream of this.streams.keys())
      stream.abandon(`the link to ${this.peer.identity} has ended`);
  }

  /** Decodes a message and claims its plain copy. Returns the function that delivers it. */
  private read(message: Delivered): (() => void) | undefined {
    const { port, peer, open } = this;
    const { form, stream: number = 0 } = message;
    if (form === LinkForm.Ask) return () => peer.bodies.asked(message);
    if (form === LinkForm.Rest) return () => open.get(number)?.write(message.packet);
    if (form === LinkForm.Progress) return () => this.continue(number, message);

    const { case: kind, value } = DataPacket.fromBinary(message.packet).value;
    const from = port.room.remoteParticipants.get(peer.identity);
    switch (kind) {
      case 'user': {
        if (value.topic === LINK_TOPIC) throw new RangeError('a frame inside a frame');
        const { KIND_RELIABLE } = rtc.DataPacketKind;
        const args = [value.payload.slice(), from, KIND_RELIABLE, value.topic];
        return this.readEvent(message, 'dataReceived', args);
      }
      case 'sipDtmf':
        return this.readEvent(message, 'dtmfReceived', [value.code, value.digit, from]);
      case 'chatMessage': {
        const { id, message: text, timestamp, editTimestamp } = value;
        const times = { timestamp: Number(timestamp), editTimestamp: Number(editTimestamp) };
        const chat = { id, message: text, ...times, generated: false };
        return this.readEvent(message, 'chatMessage', [chat, from]);
      }
      case 'rpcRequest':
        return () => port.rpc.serve(peer, value, message.deadline);
      case 'rpcAck':
        return () => port.rpc.acked(peer, value.requestId);
      case 'rpcResponse': {
        const { requestId, value: outcome } = value;
        if (outcome.case === 'compressedPayload') return () => this.refuse(message);
        return () => port.rpc.answered(peer, requestId, outcome.value ?? '');
      }
      case 'streamHeader':
        return this.readHeader(message, value);
      case 'streamChunk':
        return () => {
          open.get(value.streamId)?.write(value.content);
          this.continue(value.streamId, message);
        };
      case 'streamTrailer':
        if (!value.reason) return () => this.continue(number || value.streamId, message, true);
        return () => {
          port.rpc.cancelled(peer, value.streamId);
          open.get(number || value.streamId)?.fail(value.reason);
        };
      default:
        return () => this.refuse(message);
    }
  }

  private readEvent(message: Delivered, event: string, args: unknown[]): (() => void) | undefined {
    const { port } = this;
    const copy = message.form === LinkForm.Copy ? this.claim(eventKey(event, args)) : undefined;
    const isDelivered = copy?.isDelivered;
    if (this.isRepeat(message)) return undefined;
    return () => {
      const isWanted =
        port.room.listenerCount(event as never) || IGNORABLE_TOPICS.includes(args[3] as string);
      if (!isWanted) return this.refuse(message);
      this.remember(message);
      if (!isDelivered) runApp(() => port.emit(event, ...args));
    };
  }

  private readHeader(message: Delivered, header: DataStream_Header): () => void {
    const { streamId, timestamp, contentHeader, compression } = header;
    if (streamId.length > MAX_STREAM_ID_LENGTH || !contentHeader.case || compression > 1)
      throw new RangeError('a stream header that cannot be read');
    const key = streamKey(streamId, Number(timestamp));
    const copy = message.form ? this.claim(key) : undefined;
    // The plain copy has gone on to the app. Confirm only a single-packet stream, since a longer one
    // may have lost chunks.
    if (copy?.isDelivered)
      return () =>
        message.form === LinkForm.Copy
          ? this.confirmWhenTaken(message, copy.item!)
          : this.refuse(message);
    return () => {
      const stream = this.begin(message, header);
      const reader = copy?.item!.reader;
      if (reader && stream) void stream.readPlain(reader);
      else if (reader) discard(reader);
      else if (stream && message.form === LinkForm.Header)
        trim(this.awaited.set(key, stream), MAX_STREAMS);
    };
  }

  /** A plain stream that has gone on to the app may still wait for its handler, and get none. */
  private confirmWhenTaken(message: Delivered, plain: Plain): void {
    const { peer } = this;
    peer.link.hold(message.n);
    plain.onSettled = (isTaken) => {
      if (isTaken) this.remember(message);
      peer.link.settle(message.n, isTaken, now());
      peer.pump();
    };
    if (plain.isTaken !== undefined) plain.onSettled(plain.isTaken);
  }

  private claim(key: string): Copy<Plain> | undefined {
    const { copies } = this.sender.held;
    const copy = copies.claim(key) ?? this.port.unattributed.copies.claim(key);
    if (!copy) copies.expect(key, now());
    return copy;
  }

  private begin(message: Delivered, header: DataStream_Header): IncomingStream | undefined {
    const { streamId, topic, inlineContent, contentHeader, compression } = header;
    const { peer, port, open } = this;
    const { identity } = peer;
    const key = message.stream ?? streamId;
    if (open.has(key) || open.size >= MAX_STREAMS || !this.fits(message.packet.length))
      return void this.refuse(message);

    const isCall = RPC_TOPICS.includes(topic);
    const isCompressed = !!compression && message.form !== LinkForm.Header;
    const [reader, sink] = isCall
      ? [
          undefined,
          collectText(header, (text) => port.rpc.streamed(peer, header, text, stream.last!)),
        ]
      : openReader(header, isCompressed, port.maxStreamSize);
    const stream: IncomingStream = new IncomingStream(peer, message, sink, {
      fits: (size) => this.fits(size),
      ended: (ended, last) => {
        if (open.get(key) === ended) open.delete(key);
        this.ended(ended, last);
      },
    });
    const waitingStream: WaitingStream | undefined = reader && {
      kind: contentHeader.case === 'textHeader' ? 'Text' : 'Byte',
      topic,
      identity,
      // A retry with the same `messageId` waits: it is a duplicate only if the first attempt
      // completes.
      isBlocked: () => message.part === Part.First && this.begun.has(message.id!),
      enter: (handler) => {
        const isRepeat = this.isRepeat(message);
        if (!isRepeat && message.part === Part.First)
          trim(this.begun.add(message.id!), MAX_STREAMS);
        // Confirm before the handler runs, because the handler may disconnect the room.
        stream.enter(isRepeat);
        if (!isRepeat) runApp(() => handler(reader, { identity }));
      },
      expire: () => stream.expire(IGNORABLE_TOPICS.includes(topic)),
    };
    this.streams.set(stream, waitingStream);
    if (inlineContent) {
      stream.write(inlineContent);
      stream.claim(message, true);
    } else {
      open.set(key, stream);
    }
    if (!this.streams.has(stream)) return undefined;
    if (waitingStream) port.handlers.admit(waitingStream);
    else stream.enter(false);
    return stream;
  }

  private continue(key: string | number, message: Delivered, isLast = false): void {
    const stream = this.open.get(key);
    // The trailer frees a stream id for reuse. A stream number stays open, because retransmitted
    // bytes may follow the trailer.
    if (isLast && typeof key === 'string') this.open.delete(key);
    if (stream) stream.claim(message, isLast);
    else this.refuse(message);
  }

  private ended(stream: IncomingStream, last: Delivered | undefined): void {
    const { first, isWaiting } = stream;
    const waitingStream = this.streams.get(stream);
    this.streams.delete(stream);
    if (waitingStream) this.port.handlers.dismiss(waitingStream);
    if (last) this.remember(last);
    // This part failed, so forget the message as under way and let the page retry it.
    else if (!isWaiting || first.part === Part.Further) this.conclude(first.id);
  }

  private fits(bytes: number): boolean {
    const size = bytes + OVERHEAD;
    if (size > this.allowance) {
      this.allowance = MAX_UNREAD;
      for (const { cost } of this.streams.keys()) this.allowance -= cost;
    }
    if (size > this.allowance) return false;
    this.allowance -= size;
    return true;
  }

  private isRepeat({ id }: Delivered): boolean {
    return !!id && this.sender.seen.has(id);
  }

  private remember({ id, part = Part.Whole }: Delivered): void {
    if (id && (part === Part.Whole || (part === Part.Last && this.conclude(id))))
      trim(this.sender.seen.add(id), MAX_MESSAGE_IDS);
  }

  /** Marks a multi-part message as no longer under way. Returns whether it was. */
  private conclude(id = 0): boolean {
    const hadBegun = this.begun.delete(id);
    if (hadBegun) this.port.handlers.wakeSoon();
    return hadBegun;
  }

  private refuse({ n }: Delivered): void {
    this.peer.link.settle(n, false, now());
  }
}

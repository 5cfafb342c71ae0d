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

/** Bounds for one page: its streams that are open or waiting, and what its app has not read of them. */
const MAX_STREAMS = 1000;
const MAX_UNREAD = 64 * 1024 * 1024;
const MAX_STREAM_ID_LENGTH = 1024;
const MAX_MESSAGE_IDS = 10_000;
/** LiveKit's own components send these in case an agent has a use for them. */
const SPARE_TOPICS = ['lk-chat-topic', 'lk.agent.pre-connect-audio-buffer'];

/** What is kept of one identity, across its links. */
export interface Sender {
  readonly held: HeldPackets;
  /** The `messageId`s that the app has got. */
  readonly seen: Set<number>;
}

export interface FromPagePort {
  readonly room: rtc.Room;
  readonly handlers: Handlers;
  readonly rpc: Rpc;
  /** Plain packets whose sender the room did not list. */
  readonly nameless: HeldPackets;
  /** The longest stream that the room accepts. */
  readonly maxStreamSize: number;
  /** The room's own `emit`. */
  emit(event: string, ...args: unknown[]): void;
}

/** What a packet's two copies have in common, from the arguments of the room's event for it. */
export function eventKey(event: string, args: unknown[]): string {
  if (event === 'dataReceived') return dataKey(args[0] as Uint8Array, args[3] as string);
  if (event === 'dtmfReceived') return `dtmf ${args[0]} ${args[1]}`;
  const { id, editTimestamp } = args[0] as rtc.ChatMessage;
  return `chat ${id} ${editTimestamp || 0}`;
}

/** Gives the app what one page sends over its link, and one copy of what it also sends plainly. */
export class FromPage {
  /** The streams that are open or wait for a handler, each with its place in the waiting room. */
  private readonly streams = new Map<IncomingStream, WaitingStream | undefined>();

  /** Those whose end has yet to come: by the page's number if they are sent plainly, or else by id. */
  private readonly open = new Map<string | number, IncomingStream>();

  /** By key: those whose plain copy the SDK has yet to hand us. */
  private readonly awaited = new Map<string, IncomingStream>();

  /** The `messageId`s that have begun and have lost nothing so far. */
  private readonly begun = new Set<number>();

  /** How much more may come before the unread bytes are counted again. */
  private allowance = MAX_UNREAD;

  constructor(
    private readonly peer: LinkedPage,
    private readonly sender: Sender,
    private readonly port: FromPagePort,
  ) {}

  get hasOpenStreams(): boolean {
    return this.streams.size > 0;
  }

  /** Returns whether the link has named this plain stream, and so reads it. */
  adopt({ key, reader }: Plain): boolean {
    const stream = this.awaited.get(key);
    this.awaited.delete(key);
    void stream?.readPlain(reader!);
    return !!stream;
  }

  /** Plain chunks may have been lost, which not every SDK notices. */
  distrustPlain(): void {
    for (const stream of this.streams.keys()) stream.askForRest();
  }

  /** Takes each frame, with the message that it completes. Throws if that is malformed. */
  receive(message: Delivered | undefined): void {
    const { sender, port } = this;
    try {
      const deliver = message && this.read(message);
      // Packets that the link will never name are older than this one.
      sender.held.heard();
      port.nameless.heard();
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

  /** Claims the plain copy, if there is one. Returns what gives the message to the app. */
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
          port.rpc.recalled(peer, value.streamId);
          open.get(number || value.streamId)?.fail(value.reason);
        };
      default:
        return () => this.refuse(message);
    }
  }

  private readEvent(message: Delivered, event: string, args: unknown[]): (() => void) | undefined {
    const { port } = this;
    if (message.form === LinkForm.Copy && this.claim(eventKey(event, args))?.isDelivered)
      return () => this.remember(message);
    if (this.isRepeat(message)) return undefined;
    return () => {
      const isWanted =
        port.room.listenerCount(event as never) || SPARE_TOPICS.includes(args[3] as string);
      if (!isWanted) return this.refuse(message);
      this.remember(message);
      runApp(() => port.emit(event, ...args));
    };
  }

  private readHeader(message: Delivered, header: DataStream_Header): () => void {
    const { streamId, timestamp, contentHeader, compression } = header;
    if (streamId.length > MAX_STREAM_ID_LENGTH || !contentHeader.case || compression > 1)
      throw new RangeError('a stream header that cannot be read');
    const key = streamKey(streamId, Number(timestamp));
    const copy = message.form ? this.claim(key) : undefined;
    // The app is reading the plain copy, and only one that came whole can be vouched for.
    if (copy?.isDelivered)
      return () => (message.form === LinkForm.Copy ? this.remember(message) : this.refuse(message));
    return () => {
      const stream = this.begin(message, header);
      const reader = copy?.item!.reader;
      if (reader && stream) void stream.readPlain(reader);
      else if (reader) discard(reader);
      else if (stream && message.form === LinkForm.Header)
        trim(this.awaited.set(key, stream), MAX_STREAMS);
    };
  }

  private claim(key: string): Copy<Plain> | undefined {
    const { copies } = this.sender.held;
    const copy = copies.claim(key) ?? this.port.nameless.copies.claim(key);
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
      // Whether this is a repeat depends on how the first one ends.
      isBlocked: () => message.part === Part.First && this.begun.has(message.id!),
      enter: (handler) => {
        const isRepeat = this.isRepeat(message);
        if (!isRepeat && message.part === Part.First)
          trim(this.begun.add(message.id!), MAX_STREAMS);
        // Confirmed first, because the app may answer it by leaving.
        stream.enter(isRepeat);
        if (!isRepeat) runApp(() => handler(reader, { identity }));
      },
      turnAway: () => stream.turnAway(SPARE_TOPICS.includes(topic)),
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
    // An id is free from here on. A number is not, since bytes that were asked for may follow.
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
    // A message of which a part is lost may come again.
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

  /** Returns whether the message had begun. */
  private conclude(id = 0): boolean {
    const hadBegun = this.begun.delete(id);
    if (hadBegun) this.port.handlers.wakeSoon();
    return hadBegun;
  }

  private refuse({ n }: Delivered): void {
    this.peer.link.settle(n, false, now());
  }
}

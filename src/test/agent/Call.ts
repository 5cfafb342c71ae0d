// dist/agent.mjs on a room with no connection, and pages that speak the link's protocol to it.
import { EventEmitter } from 'node:events';
import { copyFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { DataPacket } from '@livekit/protocol';
import { Link } from '../../room/link/Link';
import { LINK_TOPIC, readGreeting, readLinkFrame, writeLinkFrame } from '../../room/link/frame';

const beside = join(__dirname, '../rtc-node/node_modules/agent.mjs');
copyFileSync(join(__dirname, '../../../dist/agent.mjs'), beside);

export const loadCompanion = () => import(pathToFileURL(beside).href);
export const loadSdk = () => {
  const main = createRequire(beside)
    .resolve('@livekit/rtc-node')
    .replace(/\.cjs$/, '.js');
  return import(pathToFileURL(main).href);
};

const RELIABLE = 1;

class LocalParticipant {
  identity = 'agent';
  rpcHandlers = new Map();
  /** What the SDK was asked to send, frames and greetings apart. */
  plain: any[] = [];

  constructor(private readonly room: Room) {}

  async publishData(data, { topic, destination_identities: to }) {
    if (topic === LINK_TOPIC) this.room.pages.get(to[0])?.hear(data);
    else this.plain.push({ text: `${Buffer.from(data)}`, to });
  }

  async performRpc({ destinationIdentity, method }) {
    const greeting = readGreeting(method);
    const page = this.room.pages.get(destinationIdentity);
    if (!greeting) return 'plain';
    this.room.greeted.push(destinationIdentity);
    if (!page) throw Object.assign(new Error('Method not supported'), { code: 1400 });
    await null;
    return page.greet(greeting);
  }

  async sendText(text, { destinationIdentities: to, streamId }) {
    await this.room.sdkDelay;
    this.plain.push({ text, to });
    return { streamId };
  }

  async streamText({ destinationIdentities: to, streamId }) {
    const write = async (text) => void this.plain.push({ text, to });
    return { info: { streamId }, write, close: async () => {} };
  }

  async streamBytes() {}
  async sendFile() {}
  registerRpcMethod(name, handler) {
    this.rpcHandlers.set(name, handler);
  }
  unregisterRpcMethod() {}
}

export class Room extends EventEmitter {
  isConnected = true;
  localParticipant: any = new LocalParticipant(this);
  remoteParticipants = new Map();
  textStreamHandlers = new Map();
  pages = new Map<string, Page>();
  greeted: string[] = [];
  sdkDelay?: Promise<void>;

  async connect() {}
  async disconnect() {}
  registerByteStreamHandler(_topic, _handler) {}
  unregisterByteStreamHandler() {}
  registerTextStreamHandler(topic, handler) {
    if (this.textStreamHandlers.has(topic)) throw new Error('has already been set');
    this.textStreamHandlers.set(topic, handler);
  }
  unregisterTextStreamHandler(topic) {
    this.textStreamHandlers.delete(topic);
  }

  list(identity: string, kind = 0) {
    this.remoteParticipants.set(identity, { identity, kind, info: {} });
    this.emit('participantConnected', this.remoteParticipants.get(identity));
  }

  unlist(identity: string, disconnectReason?: number) {
    this.remoteParticipants.delete(identity);
    this.emit('participantDisconnected', { identity, disconnectReason });
  }

  data(identity: string, bytes: Uint8Array, topic?: string) {
    this.emit('dataReceived', bytes, this.remoteParticipants.get(identity), RELIABLE, topic);
  }

  /** A stream that the SDK itself has received. */
  stream(identity: string, topic: string, streamId: string) {
    const reader = { info: { streamId }, readAll: async () => `plain ${streamId}` };
    this.textStreamHandlers.get(topic)?.(reader, { identity });
  }
}

export class Page {
  link!: Link<any>;
  isOnline = true;
  start?: string[];
  got: DataPacket[] = [];
  /** By name: whether the agent's app got the message. */
  outcomes: Record<string, boolean> = {};

  constructor(
    private readonly room: Room,
    readonly identity: string,
    private readonly plainStreams: string[] = [],
  ) {
    room.pages.set(identity, this);
    room.list(identity);
    setInterval(() => this.pump(), 50);
  }

  /** The payloads and chunks that it got. */
  get texts() {
    return this.got
      .map(({ value: { value } }: any) => value.payload ?? value.content ?? value.inlineContent)
      .filter(Boolean)
      .map((bytes) => `${Buffer.from(bytes)}`);
  }

  greet({ offer, current }) {
    if (!this.isOnline) return;
    if ([offer, current].includes(this.link?.id)) this.link.poke(performance.now());
    else {
      const settled = (message, isRefused) => {
        const isWaiting = [...this.link.waiting.values()].includes(message);
        if (message.name && !isWaiting) this.outcomes[message.name] = !isRefused;
      };
      this.link = new Link(offer, 20, performance.now(), settled);
      this.link.start(this.plainStreams);
    }
    this.pump();
  }

  hear(bytes: Uint8Array) {
    const frame = readLinkFrame(bytes);
    if (!this.isOnline || frame.link !== this.link?.id) return;
    const message = this.link.handle(frame, performance.now());
    if (message?.n === 1) this.start = JSON.parse(`${Buffer.from(message.packet)}`);
    else if (message) this.got.push(DataPacket.fromBinary(message.packet));
    queueMicrotask(() => this.pump());
  }

  send(kind: string, value: object, more = {}) {
    const packet = new DataPacket({ value: { case: kind, value } as never }).toBinary();
    this.link.send({ packet, ...more }, performance.now());
    this.pump();
  }

  /** The header of a text stream, which is all of it if there is a `text`. */
  text(topic: string, streamId: string, text?: string, more = {}, fields = {}) {
    const contentHeader = { case: 'textHeader', value: {} };
    const inlineContent = text === undefined ? undefined : Buffer.from(text);
    const header = { streamId, topic, contentHeader, inlineContent, ...fields };
    this.send('streamHeader', header, { name: streamId, ...more });
  }

  pump() {
    for (let frame; (frame = this.link?.poll(performance.now()));) {
      if (this.isOnline && this.room.pages.get(this.identity) === this)
        this.room.data(this.identity, writeLinkFrame(frame), LINK_TOPIC);
    }
  }
}

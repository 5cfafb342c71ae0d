// dist/agent.mjs on a room with no connection.
import { EventEmitter } from 'node:events';
import { copyFileSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { LINK_TOPIC, readGreeting } from '../../room/link/frame';
import type { Page } from './Page';

/** Set by ../slow/plant.ts to a build with a planted bug, which is beside rtc-node already. */
const planted = process.env.PLANTED_COMPANION;
const beside = planted ?? join(__dirname, '../rtc-node/node_modules/agent.mjs');
if (!planted) copyFileSync(join(__dirname, '../../../dist/agent.mjs'), beside);

export const loadCompanion = () => import(pathToFileURL(beside).href);
export const loadSdk = () => {
  const main = createRequire(beside)
    .resolve('@livekit/rtc-node')
    .replace(/\.cjs$/, '.js');
  return import(pathToFileURL(main).href);
};

const LOSSY = 0;
const RELIABLE = 1;

class LocalParticipant {
  identity = 'agent';
  rpcHandlers = new Map();
  rpcInterceptors: any[] = [];
  /** What the SDK was asked to send to others, frames and greetings apart. */
  plain: any[] = [];
  /** What it was asked to send to ourselves. */
  rehearsed: string[] = [];
  /** How long each of its next sends takes. */
  delays: number[] = [];

  constructor(private readonly room: Room) {}

  async publishData(data, { topic, destination_identities: to }) {
    if (topic === LINK_TOPIC) this.room.pages.get(to[0])?.hear(data);
    else await this.send(`${Buffer.from(data)}`, topic, to);
  }

  async performRpc({ destinationIdentity, method }) {
    const greeting = readGreeting(method);
    const page = this.room.pages.get(destinationIdentity);
    this.rpcInterceptors.forEach((layer) => layer.interceptOutgoing({ method }, async () => ''));
    if (!greeting) return 'plain';
    this.room.greeted.push(destinationIdentity);
    if (!page) throw Object.assign(new Error('Method not supported'), { code: 1400 });
    await null;
    return page.greet(greeting);
  }

  async sendText(text, { topic, destinationIdentities }: any = {}) {
    await this.send(text, topic, destinationIdentities);
    return {
      streamId: 'chosen by the SDK',
      topic,
      timestamp: 1,
      totalSize: Buffer.byteLength(text),
    };
  }

  async sendFile(path, { topic, destinationIdentities }: any = {}) {
    await this.send(`${statSync(path).size} bytes`, topic, destinationIdentities);
  }

  async streamText(options) {
    return this.open(options, {});
  }

  async streamBytes(options) {
    return this.open(options, { name: 'unknown' });
  }

  registerRpcMethod(name, handler) {
    this.rpcHandlers.set(name, handler);
  }
  unregisterRpcMethod() {}
  addRpcInterceptor(interceptor) {
    this.rpcInterceptors.push(interceptor);
  }
  removeRpcInterceptor() {}

  private async open({ topic, destinationIdentities: to, streamId = 's', totalSize }: any, more) {
    await this.judge(topic);
    const write = (chunk) => this.send(`${chunk}`, topic, to);
    return {
      info: { streamId, topic, timestamp: 1, totalSize, ...more },
      write,
      close: async () => {},
    };
  }

  private async send(text, topic, to) {
    await this.judge(topic);
    if (to?.[0] === this.identity) this.rehearsed.push(text);
    else this.plain.push({ text, to });
  }

  private async judge(topic) {
    const delay = this.delays.shift();
    if (delay) await new Promise((resolve) => setTimeout(resolve, delay));
    if (topic === 'refused') throw new TypeError('refused by the SDK');
  }
}

export class Room extends EventEmitter {
  isConnected = true;
  departureTimeout = 20;
  localParticipant: any = new LocalParticipant(this);
  remoteParticipants = new Map();
  textStreamHandlers = new Map();
  byteStreamHandlers = new Map();
  pages = new Map<string, Page>();
  greeted: string[] = [];

  async connect(..._args) {}
  async disconnect() {}
  registerByteStreamHandler(topic, handler) {
    this.byteStreamHandlers.set(topic, handler);
  }
  unregisterByteStreamHandler() {}
  registerTextStreamHandler(topic, handler) {
    if (this.textStreamHandlers.has(topic)) throw new Error('has already been set');
    this.textStreamHandlers.set(topic, handler);
  }
  unregisterTextStreamHandler(topic) {
    this.textStreamHandlers.delete(topic);
  }

  list(identity: string, kind = 0, attributes = {}) {
    this.remoteParticipants.set(identity, { identity, kind, attributes, info: {} });
    this.emit('participantConnected', this.remoteParticipants.get(identity));
  }

  unlist(identity: string, disconnectReason?: number) {
    this.remoteParticipants.delete(identity);
    this.emit('participantDisconnected', { identity, disconnectReason });
  }

  data(identity: string, bytes: Uint8Array, topic?: string) {
    this.emit('dataReceived', bytes, this.remoteParticipants.get(identity), RELIABLE, topic);
  }

  beat(identity: string, bytes: Uint8Array) {
    this.emit('dataReceived', bytes, this.remoteParticipants.get(identity), LOSSY, LINK_TOPIC);
  }

  /** A stream that the SDK itself has received. Returns what feeds its reader. */
  stream(identity: string, topic: string, streamId: string) {
    let source;
    const feed = {
      isDiscarded: false,
      write: (text) => feed.isDiscarded || source.enqueue({ content: Buffer.from(text) }),
      close: () => feed.isDiscarded || source.close(),
      fail: () => source.error(new Error('a chunk is missing')),
    };
    const chunks = new ReadableStream({
      start: (controller) => void (source = controller),
      cancel: () => void (feed.isDiscarded = true),
    });
    const reader = {
      info: { streamId, timestamp: 0 },
      reader: chunks,
      readAll: async () => `plain ${streamId}`,
      close: () => chunks.cancel(),
    };
    this.textStreamHandlers.get(topic)?.(reader, { identity });
    return feed;
  }
}

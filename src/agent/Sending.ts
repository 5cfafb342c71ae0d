import { randomUUID } from 'node:crypto';
import { type PathLike, createReadStream, statSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { devNull } from 'node:os';
import { Readable, pipeline } from 'node:stream';
import { createDeflateRaw } from 'node:zlib';
import { type DataStream_Header, DataStream_CompressionType } from '@livekit/protocol';
import type * as rtc from '@livekit/rtc-node';
import { MAX_LINK_BACKLOG, NOTHING } from '../room/link/Link';
import { CHUNK_SIZE } from '../room/link/chunks';
import { LinkForm } from '../room/link/frame';
import { type Outbox, type Route, firstLabel } from './Outbox';
import { LinkOnlyStream, NamedStream } from './OutgoingStream';
import { encode, encodeInline, toHeader } from './packets';
import { sleep } from './sdk';

/** A text up to this size goes in one packet of a link. With a plain copy, it then travels twice. */
const MAX_COPIED_TEXT = 4096;
const MAX_INLINE_TEXT = CHUNK_SIZE;

type Sdk = Pick<rtc.LocalParticipant, 'publishData' | 'sendText' | 'sendFile'>;
type DataOptions = Parameters<Sdk['publishData']>[1];
type TextOptions = Parameters<Sdk['sendText']>[1];

function sizeOf(path: PathLike): number | undefined {
  try {
    const stats = statSync(path);
    return stats.isFile() ? stats.size : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Wraps the SDK's methods that send a whole message. Every call still goes to the SDK, which
 * validates the arguments and builds the result. If only links carry the message, that call is a
 * dry run addressed to the agent itself, which the server drops. Otherwise the SDK sends an
 * ordinary ("plain") copy, and each link identifies ("names") it. Content of an unexpected type is
 * left to the SDK.
 */
export class Sending {
  private readonly sdk: Sdk;

  /** The latest plain stream of each size. The next one of that size waits for it. */
  private readonly lastBySize = new Map<number, Promise<unknown>>();

  constructor(
    private readonly local: rtc.LocalParticipant,
    private readonly outbox: Outbox,
  ) {
    this.sdk = {
      publishData: local.publishData.bind(local),
      sendText: local.sendText.bind(local),
      sendFile: local.sendFile.bind(local),
    };
    local.publishData = (data, options) => this.publishData(data, options);
    local.sendText = (text, options) => this.sendText(text, options);
    local.sendFile = (path, options) => this.sendFile(path, options);
  }

  private async publishData(data: Uint8Array, options: DataOptions): Promise<void> {
    const { sdk, outbox, local } = this;
    const route = outbox.route(options?.destination_identities);
    const { peers, isLinkOnly } = route;
    if (!peers.length || !options?.reliable || !(data instanceof Uint8Array))
      return sdk.publishData(data, options);
    const { topic } = options;
    const payload = new Uint8Array(data);
    const to = { ...options, destination_identities: [local.identity] };
    // The dry run gets a large payload in full, so that the SDK applies its size limit.
    const sample = data.length > CHUNK_SIZE ? data : data.subarray(0, 1);
    const accepted = isLinkOnly ? sdk.publishData(sample, to) : sdk.publishData(data, options);
    await this.sendPacket(route, topic, accepted, () =>
      encode({ case: 'user', value: { payload, topic } }),
    );
  }

  private async sendText(text: string, options: TextOptions): Promise<rtc.TextStreamInfo> {
    const { sdk, outbox, local } = this;
    const route = outbox.route(options?.destinationIdentities);
    const { peers, isLinkOnly } = route;
    if (!peers.length || typeof text !== 'string') return sdk.sendText(text, options);
    const bytes = Buffer.from(text);
    const mayCompress = options?.compress !== false;
    const send = async (): Promise<{ info: rtc.TextStreamInfo; header: DataStream_Header }> => {
      const info = isLinkOnly
        ? await sdk.sendText('', { ...options, destinationIdentities: [local.identity] })
        : await sdk.sendText(text, options);
      if (bytes.length) info.totalSize = bytes.length;
      return { info, header: toHeader({ ...info, totalSize: bytes.length }) };
    };
    if (!isLinkOnly && bytes.length > MAX_COPIED_TEXT)
      return (await this.sendPlainly(route, bytes.length, bytes, send)).info;
    const sent = send();
    const header = sent.then((result) => result.header);
    if (bytes.length > MAX_INLINE_TEXT) {
      await this.sendOverLinks(route, header, mayCompress, () => Readable.from([bytes]));
    } else {
      const compresses = mayCompress && peers.every(({ canInflate }) => canInflate);
      await this.sendPacket(route, options?.topic, header, (made) =>
        encodeInline(made, bytes, compresses),
      );
    }
    return (await sent).info;
  }

  private async sendFile(path: PathLike, options?: rtc.ByteStreamOptions): Promise<void> {
    const { sdk, outbox, local } = this;
    const route = outbox.route(options?.destinationIdentities);
    const size = route.peers.length ? sizeOf(path) : undefined;
    if (size === undefined) return sdk.sendFile(path, options);
    const describe = (timestamp: number): DataStream_Header =>
      toHeader({
        streamId: randomUUID(),
        topic: options?.topic ?? '',
        attributes: options?.attributes,
        name: options?.name ?? 'unknown',
        mimeType: options?.mimeType ?? 'application/octet-stream',
        totalSize: size,
        timestamp,
      });
    if (route.isLinkOnly) {
      const accepted = sdk.sendFile(devNull, {
        ...options,
        destinationIdentities: [local.identity],
      });
      const header = accepted.then(() => describe(Date.now()));
      return this.sendOverLinks(route, header, options?.compress !== false, () =>
        createReadStream(path, { highWaterMark: CHUNK_SIZE }),
      );
    }

    const content = size <= MAX_LINK_BACKLOG ? readFile(path).catch(() => NOTHING) : NOTHING;
    await this.sendPlainly(route, size, content, async () => {
      // The SDK does not return a file's stream id, so the page matches it by size and timestamp.
      const startedAt = Date.now();
      await sdk.sendFile(path, options);
      return { header: describe(startedAt), until: Date.now() };
    });
  }

  private async sendPacket<T>(
    route: Route,
    topic: string | undefined,
    accepted: Promise<T>,
    makePacket: (result: T) => Uint8Array,
  ): Promise<void> {
    const { peers, isLinkOnly } = route;
    await this.outbox.inTurn(peers, accepted, (result) => {
      const form = isLinkOnly ? LinkForm.Packet : LinkForm.Copy;
      const message = { packet: makePacket(result), form, ...firstLabel(route, topic) };
      peers.forEach((peer) => peer.send(message));
    });
    for (const peer of peers) await peer.pace();
  }

  /** Sends a separate stream over each link, so that a slow page does not delay the others. */
  private async sendOverLinks(
    route: Route,
    accepted: Promise<DataStream_Header>,
    mayCompress: boolean,
    read: () => Readable,
  ): Promise<void> {
    const { DEFLATE_RAW, NONE } = DataStream_CompressionType;
    const writeAll = async (stream: LinkOnlyStream, compresses: boolean): Promise<void> => {
      const deflate = (): Readable =>
        pipeline(read(), createDeflateRaw({ chunkSize: CHUNK_SIZE }), () => {});
      try {
        for await (const bytes of compresses ? deflate() : read()) {
          if (stream.route.peers[0].link.end) return;
          await stream.write(bytes);
        }
        stream.close();
      } catch (error) {
        stream.close(`${error}`);
        throw error;
      }
    };
    const turn = this.outbox.inTurn(route.peers, accepted, (header) =>
      route.peers.map((peer) => {
        const compresses = mayCompress && peer.canInflate;
        const own = Object.assign(header.clone(), { compression: compresses ? DEFLATE_RAW : NONE });
        return writeAll(new LinkOnlyStream({ ...route, peers: [peer] }, own), compresses);
      }),
    );
    const written = turn.then((pageWrites) => Promise.all(pageWrites));
    route.peers.forEach((peer) => peer.track(written));
    await written;
  }

  /** Has the SDK send a stream, and the links name it. What `content` lacks cannot be repaired. */
  private async sendPlainly<T extends { header: DataStream_Header; until?: number }>(
    route: Route,
    size: number,
    content: Uint8Array | Promise<Uint8Array>,
    send: () => Promise<T>,
  ): Promise<T> {
    const { outbox, lastBySize } = this;
    const stream = new NamedStream(route);
    const placed = outbox.inTurn(route.peers, undefined, () => stream.keepPlace(size));
    const sendAndName = async (): Promise<T> => {
      const [outcome] = await Promise.allSettled([send(), placed]);
      if (outcome.status === 'rejected') {
        stream.close('it could not be sent');
        throw outcome.reason;
      }
      stream.nameWhole(outcome.value.header, await content, outcome.value.until);
      return outcome.value;
    };
    // A page matches a plain stream by size, and a file also by timestamp. So streams of one size
    // are sent one at a time, in different milliseconds.
    const named = lastBySize.get(size)?.then(sendAndName) ?? sendAndName();
    route.peers.forEach((peer) => peer.track(named));
    const isOver: Promise<unknown> = Promise.allSettled([named])
      .then(() => sleep(2))
      .then(() => lastBySize.get(size) === isOver && lastBySize.delete(size));
    lastBySize.set(size, isOver);
    const result = await named;
    for (const peer of route.peers) await peer.pace();
    return result;
  }
}

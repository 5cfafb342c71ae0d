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
 * Stands in for the SDK's methods that send a whole message. The SDK sees every call, so it judges
 * the arguments and makes the result. A call that links alone carry is first made to ourselves, with
 * no content: the server drops what a participant addresses to itself. Unusual content is left to the SDK.
 */
export class Sending {
  private readonly sdk: Sdk;

  /** By topic and size: the last file that is being sent plainly. */
  private readonly files = new Map<string, Promise<unknown>>();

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
    // The SDK has a limit on the size, so it is shown what may pass that.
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
    const info = isLinkOnly
      ? sdk
          .sendText('', { ...options, destinationIdentities: [local.identity] })
          .then((empty) => ({ ...empty, totalSize: bytes.length }))
      : sdk.sendText(text, options);
    const header = info.then(toHeader);
    if (bytes.length <= (isLinkOnly ? MAX_INLINE_TEXT : MAX_COPIED_TEXT)) {
      const compresses = mayCompress && peers.every(({ canInflate }) => canInflate);
      await this.sendPacket(route, options?.topic, header, (made) =>
        encodeInline(made, bytes, compresses),
      );
    } else if (isLinkOnly) {
      await this.sendOverLinks(route, header, mayCompress, () => Readable.from([bytes]));
    } else {
      await this.name(
        route,
        bytes.length,
        bytes,
        header.then((made) => [made]),
      );
    }
    return info;
  }

  private async sendFile(path: PathLike, options?: rtc.ByteStreamOptions): Promise<void> {
    const { sdk, outbox, local, files } = this;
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

    // The SDK does not say which id it gave a file. A page knows it by its topic, its size and its
    // time, so two that are alike in the first two must not share a millisecond.
    const key = `${size} ${options?.topic ?? ''}`;
    const send = async (): Promise<[DataStream_Header, number]> => {
      const startedAt = Date.now();
      await sdk.sendFile(path, options);
      return [describe(startedAt), Date.now()];
    };
    const sent = files.get(key)?.then(send) ?? send();
    const isOver: Promise<unknown> = Promise.allSettled([sent])
      .then(() => sleep(2))
      .then(() => files.get(key) === isOver && files.delete(key));
    files.set(key, isOver);
    const content = size <= MAX_LINK_BACKLOG ? readFile(path).catch(() => NOTHING) : NOTHING;
    await this.name(route, size, content, sent);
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

  /** Each page reads at its own pace. */
  private async sendOverLinks(
    route: Route,
    accepted: Promise<DataStream_Header>,
    mayCompress: boolean,
    read: () => Readable,
  ): Promise<void> {
    const { DEFLATE_RAW, NONE } = DataStream_CompressionType;
    const pour = async (stream: LinkOnlyStream, compresses: boolean): Promise<void> => {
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
    const poured = await this.outbox.inTurn(route.peers, accepted, (header) =>
      route.peers.map((peer) => {
        const compresses = mayCompress && peer.canInflate;
        const own = Object.assign(header.clone(), { compression: compresses ? DEFLATE_RAW : NONE });
        return pour(new LinkOnlyStream({ ...route, peers: [peer] }, own), compresses);
      }),
    );
    await Promise.all(poured);
  }

  /** Has the links name a stream that the SDK is sending. What `content` lacks cannot be repaired. */
  private async name(
    route: Route,
    size: number,
    content: Uint8Array | Promise<Uint8Array>,
    sent: Promise<[header: DataStream_Header, until?: number]>,
  ): Promise<void> {
    const stream = new NamedStream(route);
    const placed = this.outbox.inTurn(route.peers, undefined, () => stream.keepPlace(size));
    const [outcome] = await Promise.allSettled([sent, placed]);
    if (outcome.status === 'rejected') {
      stream.close('it could not be sent');
      throw outcome.reason;
    }
    const [header, until] = outcome.value;
    stream.nameWhole(header, await content, until);
    for (const peer of route.peers) await peer.pace();
  }
}

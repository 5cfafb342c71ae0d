import type { DataStream_Header } from '@livekit/protocol';
import type { Body } from '../room/link/Bodies';
import { NOTHING } from '../room/link/Link';
import { splitIntoChunks } from '../room/link/chunks';
import { LinkForm } from '../room/link/frame';
import { type Route, firstLabel } from './Outbox';
import type { Label, LinkedPage } from './LinkedPage';
import { encodeChunk, encodeHeader, encodeTrailer } from './packets';
import { now } from './sdk';

/** A smaller chunk, such as a word of a transcript, never waits for a link's window. */
const MIN_PACED_CHUNK = 1024;

/** A stream that only links bring. */
export class LinkOnlyStream {
  private index = 0;

  /** Sends the header. */
  constructor(
    readonly route: Route,
    private readonly header: DataStream_Header,
    onBehalfOf?: string,
  ) {
    this.send(encodeHeader(header, onBehalfOf), firstLabel(route, header.topic));
  }

  has(peer: LinkedPage): boolean {
    return this.route.peers.includes(peer);
  }

  async write(bytes: Uint8Array): Promise<void> {
    const { streamId, contentHeader, compression } = this.header;
    const { peers } = this.route;
    for (const chunk of splitIntoChunks(
      bytes,
      contentHeader.case === 'textHeader' && !compression,
    )) {
      if (chunk.length >= MIN_PACED_CHUNK) for (const peer of peers) await peer.room();
      this.send(encodeChunk(streamId, this.index++, chunk));
    }
    for (const peer of peers) await peer.pace();
  }

  close(reason?: string): void {
    this.send(encodeTrailer(this.header.streamId, reason));
  }

  private send(packet: Uint8Array, label: Label = { isDirected: true }): void {
    this.route.peers.forEach((peer) => peer.send({ packet, ...label }));
  }
}

/**
 * A stream that the SDK sends in the ordinary ("plain") way. Each link carries only its header,
 * progress and trailer, and keeps its bytes in case the page asks for a repair.
 */
export class NamedStream {
  private readonly bodies = new Map<LinkedPage, Body<Label>>();

  private header?: DataStream_Header;

  private headerPacket: Uint8Array = NOTHING;

  private size = 0;

  constructor(readonly route: Route) {}

  has(peer: LinkedPage): boolean {
    return this.bodies.has(peer);
  }

  /**
   * Reserves the stream's place in each link's order, since the SDK returns its info only after
   * sending it.
   */
  keepPlace(size: number): void {
    for (const peer of this.route.peers)
      peer.send({ form: LinkForm.Place, stream: this.bodyFor(peer).stream, size, packet: NOTHING });
  }

  /**
   * Puts a stream that the SDK has fully sent on the links. `until` is the latest timestamp that
   * the plain header can have, set if the SDK's stream id is unknown. If `content` is incomplete, a
   * repair request gets an error.
   */
  nameWhole(header: DataStream_Header, content: Uint8Array, until?: number): void {
    const size = Number(header.totalLength);
    const chunks = splitIntoChunks(content, header.contentHeader.case === 'textHeader');
    this.name(header, undefined, until);
    for (const [peer, body] of this.bodies) {
      if (content.length === size) chunks.forEach((chunk) => peer.bodies.write(body, chunk, now()));
      else body.start = body.size = size;
    }
    this.close();
  }

  name(header: DataStream_Header, onBehalfOf?: string, until?: number): void {
    const { route } = this;
    const packet = (this.headerPacket = encodeHeader(header, onBehalfOf));
    const fields = { form: LinkForm.Header, packet, until, ...firstLabel(route, header.topic) };
    this.header = header;
    for (const peer of route.peers) peer.send({ ...fields, stream: this.bodyFor(peer).stream });
  }

  /** Lets a link that began after the header repair the rest. */
  join(peer: LinkedPage): void {
    const { stream } = this.bodyFor(peer);
    peer.send({ form: LinkForm.EarlierHeader, stream, packet: this.headerPacket });
  }

  /** Keeps bytes that the SDK has sent, for repair. */
  write(bytes: Uint8Array): void {
    const chunks = splitIntoChunks(bytes, this.header!.contentHeader.case === 'textHeader');
    this.size += bytes.length;
    for (const [peer, body] of this.bodies) {
      for (const chunk of chunks) peer.bodies.write(body, chunk, now());
      if (peer.link.end) this.bodies.delete(peer);
      peer.pump();
    }
  }

  close(reason?: string): void {
    for (const [peer, body] of this.bodies) {
      peer.bodies.close(body, encodeTrailer(this.header?.streamId ?? '', reason), now());
      peer.pump();
    }
    this.bodies.clear();
  }

  private bodyFor(peer: LinkedPage): Body<Label> {
    const body = this.bodies.get(peer) ?? peer.bodies.open(this.size);
    body.label = { isDirected: this.route.isDirected };
    this.bodies.set(peer, body);
    return body;
  }
}

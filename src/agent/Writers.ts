import type * as rtc from '@livekit/rtc-node';
import { trim } from '../room/core/bounded';
import type { Outbox } from './Outbox';
import { LinkOnlyStream, NamedStream } from './OutgoingStream';
import type { LinkedPage } from './LinkedPage';
import { toHeader } from './packets';

/** How many open streams are tracked, so that a link that begins later can repair them. */
const MAX_WRITERS = 10_000;

interface Options {
  destinationIdentities?: string[];
  senderIdentity?: string;
}

interface Writer<C> {
  readonly info: rtc.TextStreamInfo;
  write(chunk: C): Promise<void>;
  close(): Promise<void>;
}

type Chunk = string | Uint8Array;

/** The reason with which the SDK ends a stream whose write has failed. */
const reasonOf = (error: unknown): string => (error as Error)?.message || 'a write has failed';

/**
 * Wraps the SDK's methods that open a stream. The app gets the SDK's own writer. If only links
 * carry the stream, that writer is addressed to the agent itself, so the server drops its packets.
 * It then serves to raise the SDK's errors for invalid writes.
 */
export class Writers {
  /** The open streams, with their destinations. */
  private readonly open = new Map<LinkOnlyStream | NamedStream, readonly string[]>();

  constructor(
    private readonly local: rtc.LocalParticipant,
    private readonly outbox: Outbox,
  ) {
    const streamText = local.streamText.bind(local);
    const streamBytes = local.streamBytes.bind(local);
    local.streamText = (options) => this.openWriter(true, options, streamText);
    local.streamBytes = (options) => this.openWriter(false, options, streamBytes);
  }

  /** Lets a new link repair the open streams that the SDK is sending to its page. */
  join(peer: LinkedPage): void {
    for (const [stream, to] of this.open) {
      const isAddressed = !to.length || to.includes(peer.identity);
      if (stream instanceof NamedStream && isAddressed) stream.join(peer);
    }
  }

  isWritingTo(peer: LinkedPage): boolean {
    return [...this.open.keys()].some((stream) => stream.has(peer));
  }

  private async openWriter<O extends Options, C extends Chunk, W extends Writer<C>>(
    isText: boolean,
    options: O | undefined,
    openInSdk: (options?: O) => Promise<W>,
  ): Promise<W> {
    const { local, outbox } = this;
    const destinations = [...(options?.destinationIdentities ?? [])];
    const route = outbox.route(options?.destinationIdentities);
    const isLinkOnly = route.isLinkOnly && route.peers.length > 0;
    const sender = isText ? options?.senderIdentity : undefined;
    const onBehalfOf = sender === local.identity ? undefined : sender;
    const opened = openInSdk(
      isLinkOnly ? { ...options!, destinationIdentities: [local.identity] } : options,
    );
    return outbox.inTurn(route.peers, opened, (writer) => {
      const header = toHeader(writer.info);
      const stream = isLinkOnly
        ? new LinkOnlyStream(route, header, onBehalfOf)
        : new NamedStream(route);
      trim(this.open.set(stream, destinations), MAX_WRITERS);
      if (stream instanceof NamedStream) {
        stream.name(header, onBehalfOf);
        for (const peer of outbox.route(destinations).peers)
          if (!stream.has(peer)) stream.join(peer);
      }
      this.wrap(writer, stream, isText);
      return writer;
    });
  }

  private wrap<C extends Chunk>(
    writer: Writer<C>,
    stream: LinkOnlyStream | NamedStream,
    isText: boolean,
  ): void {
    const write = writer.write.bind(writer);
    const close = writer.close.bind(writer);
    let isOpen = true;
    const end = (reason?: string): void => {
      if (isOpen) stream.close(reason);
      isOpen = false;
      this.open.delete(stream);
    };
    let last: Promise<unknown> = Promise.resolve();
    const inOrder = (step: () => Promise<unknown>): Promise<void> => {
      const done = last.then(step).then(
        () => {},
        (error) => {
          end(reasonOf(error));
          throw error;
        },
      );
      last = done.catch(() => {});
      for (const peer of this.outbox.route([]).peers) if (stream.has(peer)) peer.track(done);
      return done;
    };
    writer.write = (chunk) =>
      inOrder(async () => {
        const isUsual = isText ? typeof chunk === 'string' : chunk instanceof Uint8Array;
        if (stream instanceof NamedStream || !isUsual || !isOpen) await write(chunk);
        await stream.write(isText ? Buffer.from(`${chunk}`) : Buffer.from(chunk));
      });
    writer.close = () => inOrder(() => close().then(() => end()));
  }
}

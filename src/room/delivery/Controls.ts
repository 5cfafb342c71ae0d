import type { Peer } from './Peer';
import type { Sender } from './Sender';
import { CARRIER, type Frame, Kind } from './frame';
import { MAX_SIDS, REFUSAL_RETRY } from './limits';
import type { Context, Message } from './types';

/** Packets that go ahead of the queue, and are neither numbered nor kept. */
export class Controls<M extends Message> {
  /** Our SIDs in this stream, the current one last. */
  sids: string[] = [];

  /** By kind and addressee. */
  private readonly frames = new Map<string, [Peer | undefined, Frame]>();

  private readonly interjections: Array<[Uint8Array, string[]]> = [];

  constructor(
    private readonly context: Context<M>,
    private readonly sender: Sender<M>,
  ) {}

  get isEmpty(): boolean {
    return !this.frames.size && !this.interjections.length;
  }

  joined(sid: string): void {
    this.sids = [...this.sids.slice(-MAX_SIDS), sid];
  }

  /** Replaces an unsent frame of the same kind for the same addressee. */
  add(peer: Peer | undefined, fields: Omit<Frame, 'stream'>): void {
    const frame = { ...fields, stream: this.context.stream, to: peer?.stream };
    this.frames.set(`${frame.kind}${peer?.identity ?? ''}`, [peer, frame]);
  }

  interject(body: Uint8Array, destinations: string[]): void {
    this.interjections.push([body, destinations]);
  }

  dropFrames(): void {
    this.frames.clear();
  }

  write(): void {
    const { context, sender } = this;
    for (const [key, [peer, frame]] of this.frames) {
      if (frame.kind === Kind.Hello || frame.kind === Kind.Ask || frame.kind === Kind.Ack) {
        frame.sids = this.sids.slice(0, -1);
      }
      if (!sender.writeOnce(CARRIER, peer ? [peer.identity] : [], frame)) {
        context.alarm(context.now() + REFUSAL_RETRY);
        break;
      }
      this.frames.delete(key);
    }
    for (const packet of this.interjections.splice(0)) sender.writeOnce(...packet);
  }
}

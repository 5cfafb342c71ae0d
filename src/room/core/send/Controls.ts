import { type Context, LinkState } from '../Context';
import { MAX_INTERJECTIONS, MAX_SIDS, REFUSAL_RETRY } from '../limits';
import type { Peer } from '../peers/Peer';
import { type Frame, Kind } from '../wire/frame';
import { CARRIER, stamp } from '../wire/stamp';
import type { Channel } from './Channel';

/** Packets that go ahead of the queue, and are neither numbered nor kept. */
export class Controls {
  /** Our SIDs in this epoch, the current one last. */
  private sids: string[] = [];

  /** By kind and addressee. */
  private readonly frames = new Map<string, [Peer | undefined, Frame]>();

  private readonly interjections: Array<[Uint8Array, string[]]> = [];

  constructor(
    private readonly context: Context,
    private readonly channel: Pick<Channel, 'write'>,
  ) {}

  get isEmpty(): boolean {
    return !this.frames.size && !this.interjections.length;
  }

  joined(sid: string): void {
    this.sids = [...this.sids.slice(-MAX_SIDS), sid];
  }

  /** Queues a frame for one peer or for all, in place of an unsent one of its kind. */
  add(peer: Peer | undefined, fields: Omit<Frame, 'epoch' | 'to' | 'sids'>): void {
    const { speaks, link, epoch } = this.context;
    if (!speaks || link === LinkState.Down) return;
    const frame = { ...fields, epoch, to: peer?.epoch };
    this.frames.set(`${frame.kind}${peer?.identity ?? ''}`, [peer, frame]);
  }

  /** Queues a stock packet, which is tried once. */
  interject(body: Uint8Array, destinations: string[]): void {
    if (this.interjections.length < MAX_INTERJECTIONS)
      this.interjections.push([body, destinations]);
    this.context.alarm();
  }

  dropFrames(): void {
    this.frames.clear();
  }

  write(): void {
    const { context, channel } = this;
    for (const [key, [peer, frame]] of this.frames) {
      if (frame.kind === Kind.Hello || frame.kind === Kind.Ask || frame.kind === Kind.Ack) {
        frame.sids = this.sids.slice(0, -1);
      }
      if (channel.write(stamp(CARRIER, peer ? [peer.identity] : [], 0, frame))) {
        context.alarm(context.now() + REFUSAL_RETRY);
        break;
      }
      this.frames.delete(key);
    }
    for (const [body, destinations] of this.interjections.splice(0)) {
      channel.write(stamp(body, destinations, 0, undefined));
    }
  }
}

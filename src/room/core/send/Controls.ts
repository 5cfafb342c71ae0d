import type { Context } from '../Context';
import { UplinkState } from '../events';
import type { Peer } from '../peers/Peer';
import { type Frame, Kind, MAX_SIDS } from '../wire/frame';
import { CARRIER, stamp } from '../wire/stamp';
import type { Channel } from './Channel';

/** How soon a channel that refused a packet is tried again. */
export const REFUSAL_RETRY = 250;
const MAX_PENDING_CONTROLS = 10_000;

/** Packets that go ahead of the queue, and are neither numbered nor kept. */
export class Controls {
  /** Our SIDs in this epoch, the current one last. */
  private sids: string[] = [];

  /** By kind and addressee. */
  private readonly frames = new Map<string, [Peer | undefined, Frame]>();

  private readonly pendingControls: Array<[Uint8Array, string[]]> = [];

  constructor(
    private readonly context: Context,
    private readonly channel: Channel,
  ) {}

  get isEmpty(): boolean {
    return !this.frames.size && !this.pendingControls.length;
  }

  joined(sid: string): void {
    this.sids = [...this.sids.slice(-MAX_SIDS), sid];
  }

  /** Queues a frame for one peer or for all, in place of an unsent one of its kind. */
  add(peer: Peer | undefined, fields: Omit<Frame, 'epoch' | 'to' | 'sids' | 'clock'>): void {
    const { canSendFrames, uplink, epoch } = this.context;
    if (!canSendFrames || uplink === UplinkState.Down) return;
    const frame = { ...fields, epoch, to: peer?.epoch };
    this.frames.set(`${frame.kind}${peer?.identity ?? ''}`, [peer, frame]);
  }

  /** Queues an ordinary packet without a frame. It is not retried if the channel refuses it. */
  sendControl(bytes: Uint8Array, destinations: string[]): void {
    if (this.pendingControls.length < MAX_PENDING_CONTROLS)
      this.pendingControls.push([bytes, destinations]);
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
      frame.clock = Math.max(1, Math.floor(context.now));
      if (channel.write(stamp(CARRIER, peer ? [peer.identity] : [], 0, frame))) {
        context.alarm(context.now + REFUSAL_RETRY);
        break;
      }
      this.frames.delete(key);
    }
    for (const [bytes, destinations] of this.pendingControls.splice(0)) {
      channel.write(stamp(bytes, destinations, 0, undefined));
    }
  }
}

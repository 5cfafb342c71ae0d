import type { Context } from '../Context';
import type { Message } from '../Message';
import { KiB, MiB } from '../limits';
import { type Peer, isFor } from '../peers/Peer';
import { type Channel, MAX_BUFFERED_BYTES } from '../send/Channel';
import type { History } from '../send/History';
import type { Numbering } from '../send/Numbering';
import { stampDeadline } from '../send/deadline';
import { type Frame, Kind } from '../wire/frame';
import { CARRIER, stamp } from '../wire/stamp';

const FIRST_BATCH = 64 * KiB;
const MAX_BATCH = MiB;
/** What a packet in a batch costs the uplink beyond its body. */
const PACKET_COST = 64;
/** The least time before a batch that did not arrive whole is sent again. */
const MIN_REPEAT_INTERVAL = 200;
/** How long after a batch its receiver may still come back for more. */
const LINGER = 4000;

/**
 * Resends what a fork asks for and is entitled to, one batch per Ask. Batches grow while they
 * arrive whole and shrink when they do not, so that repair gets through a server that drops packets
 * under load.
 */
export class Repairer {
  /** The latest Ask of each waiting peer. */
  readonly asks = new Map<Peer, Frame>();

  private repairedAt = -Infinity;

  constructor(
    private readonly context: Context,
    private readonly channel: Channel,
    private readonly history: History,
    private readonly numbering: Numbering,
  ) {}

  /** Whether a fork was still catching up a moment ago. */
  get isBusy(): boolean {
    return this.asks.size > 0 || this.context.now < this.repairedAt + LINGER;
  }

  serve(): void {
    const { channel } = this;
    // Repairs take about half the buffer per turn, so that they do not starve the send queue.
    const limit = channel.offset + MAX_BUFFERED_BYTES / 2;
    for (const [peer, ask] of this.asks) {
      if (channel.buffered > MAX_BUFFERED_BYTES) return;
      if (channel.offset > limit) return this.context.alarm();
      this.asks.delete(peer);
      if (peer.floor !== undefined) this.answer(peer, peer.floor, ask);
    }
  }

  private answer(peer: Peer, floor: number, ask: Frame): void {
    const { until = 0, round = 0 } = ask;
    const { context, history } = this;
    const { batch } = peer;
    const have = Math.max(peer.received, floor);
    batch.size ||= FIRST_BATCH;
    if (have < batch.end) {
      // The last batch may only be slow, so send a Tip instead of repeating it. The Tip arrives
      // behind the batch, and the peer then knows whether packets were dropped.
      if (round !== batch.round) {
        this.write(peer, { kind: Kind.Tip, n: 0, round: batch.round, until: batch.end });
        return;
      }
      if (context.now < batch.at + MIN_REPEAT_INTERVAL) return;
      batch.size = Math.max(PACKET_COST, batch.size / 2);
    }

    history.expireDue();
    const messages: Message[] = [];
    let size = 0;
    let n = Math.max(have, history.expired);
    while (n < Math.min(until, this.numbering.last) && size < batch.size) {
      const message = history.get(++n)!;
      if (message.isFramed && isFor(message.audience, peer)) {
        messages.push(message);
        size += message.size + PACKET_COST;
      }
    }
    if (size >= batch.size && have >= batch.end) batch.size = Math.min(MAX_BATCH, batch.size * 2);
    batch.round += 1;
    batch.at = context.now;
    batch.end = messages.length ? messages[messages.length - 1].frame.n : n;
    if (messages.length) this.repairedAt = batch.at;

    const expired = history.lastExpiredFor(peer);
    const lost = expired && expired.n > have ? expired : undefined;
    const start = messages.length ? messages[0].frame.n - 1 : n;
    const { identity: to, key } = peer;
    context.host.log('repair', { to, after: start, packets: messages.length, lost: lost?.n });
    // The Answer is left out if the batch is exactly what was asked for.
    if (ask.key === key && ask.n === have && !lost && messages.length && batch.end === until)
      return this.writeBatch(peer, have, messages);
    const answer = { key, from: floor + 1, lost: lost?.n, run: lost?.run, until: batch.end };
    this.write(peer, { kind: Kind.Answer, n: start, ...answer });
    this.writeBatch(peer, start, messages);
  }

  private writeBatch(peer: Peer, previous: number, messages: Message[]): void {
    for (const message of messages) {
      const { n, run, id, part } = message.frame;
      // A withdrawn message, or a request past its deadline, goes as a Mark, which fills the hole
      // and delivers nothing.
      const { isWithdrawn, deadline = Infinity } = message.origin;
      const isData = !!message.content && !isWithdrawn && this.context.now < deadline;
      const fields = { kind: isData ? Kind.Data : Kind.Mark, n, skip: n - 1 - previous };
      if (!this.write(peer, { ...fields, run, id, part }, isData ? message : undefined)) return;
      if (isData) this.context.counters.repaired += 1;
      previous = n;
    }
  }

  private write(peer: Peer, fields: Omit<Frame, 'epoch'>, message?: Message): boolean {
    const { epoch, now } = this.context;
    const frame = { ...fields, epoch, to: peer.epoch };
    const stamped = message ? stampDeadline(frame, message, now) : frame;
    return !this.channel.write(stamp(message?.bytes ?? CARRIER, [peer.identity], 0, stamped));
  }
}

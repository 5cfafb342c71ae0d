import type { Context } from '../Context';
import type { Acks } from '../confirm/Acks';
import {
  FIRST_REPAIR_BATCH,
  MAX_BUFFERED_BYTES,
  MAX_REPAIR_BATCH,
  MIN_REPEAT_REPAIR_INTERVAL,
  REPAIR_LINGER,
  REPAIR_OVERHEAD,
} from '../limits';
import { type Peer, PerPeer, isFor } from '../peers/Peer';
import type { RoundTrips } from '../peers/RoundTrips';
import type { Channel } from '../send/Channel';
import type { History, Written } from '../send/History';
import type { Numbering } from '../send/Numbering';
import { type Frame, Kind } from '../wire/frame';
import { CARRIER, stamp } from '../wire/stamp';

/**
 * Sends a fork again what it asks for and is entitled to, one batch per Ask. Batches grow while
 * they arrive whole and shrink when they do not, so a server that drops lets the repair through.
 */
export class Repairer {
  /** The latest Ask of each waiting peer. */
  private readonly asks = new Map<Peer, Frame>();

  /** The last batch for each peer. */
  private readonly batches = new PerPeer(() => ({
    size: FIRST_REPAIR_BATCH,
    round: 0,
    end: 0,
    at: -Infinity,
  }));

  private repairedAt = -Infinity;

  constructor(
    private readonly context: Context,
    private readonly channel: Pick<Channel, 'write' | 'offset' | 'buffered'>,
    private readonly history: Pick<History, 'get' | 'prune' | 'expired' | 'lastExpiredFor'>,
    private readonly numbering: Pick<Numbering, 'last'>,
    private readonly acks: Pick<Acks, 'received'>,
    private readonly roundTrips: Pick<RoundTrips, 'patience'>,
  ) {}

  get hasAsks(): boolean {
    return this.asks.size > 0;
  }

  /** Whether a fork was still catching up a moment ago. */
  get isBusy(): boolean {
    return this.hasAsks || this.context.now() < this.repairedAt + REPAIR_LINGER;
  }

  asked(peer: Peer, ask: Frame): void {
    this.asks.set(peer, ask);
  }

  cancel(peer: Peer): void {
    this.asks.delete(peer);
  }

  serve(): void {
    const { channel } = this;
    // Leaves the queue its share of a busy channel.
    const limit = channel.offset + MAX_BUFFERED_BYTES / 2;
    for (const [peer, ask] of this.asks) {
      if (channel.buffered > MAX_BUFFERED_BYTES) return;
      if (channel.offset > limit) return this.context.alarm();
      this.asks.delete(peer);
      if (peer.floor !== undefined) this.answer(peer, peer.floor, ask);
    }
  }

  private answer(peer: Peer, floor: number, ask: Frame): void {
    const { until = 0, exact, round = 0 } = ask;
    const { context, history } = this;
    const batch = this.batches.of(peer);
    const have = Math.max(this.acks.received(peer), floor);
    if (have < batch.end) {
      // The batch may be merely slow. A Tip behind it lets the peer find out, at no cost to the link.
      if (exact && round !== batch.round) {
        this.write(peer, CARRIER, { kind: Kind.Tip, n: 0, round: batch.round, until: batch.end });
        return;
      }
      const least = MIN_REPEAT_REPAIR_INTERVAL;
      if (context.now() < batch.at + (exact ? least : this.roundTrips.patience(least, peer)))
        return;
      batch.size = Math.max(REPAIR_OVERHEAD, batch.size / 2);
    }

    history.prune();
    const packets: Written[] = [];
    let size = 0;
    let n = Math.max(have, history.expired);
    while (n < Math.min(until, this.numbering.last) && size < batch.size) {
      const packet = history.get(++n)!;
      if (packet.framed && isFor(packet.audience, peer)) {
        packets.push(packet);
        size += packet.bytes.length + REPAIR_OVERHEAD;
      }
    }
    if (size >= batch.size && have >= batch.end)
      batch.size = Math.min(MAX_REPAIR_BATCH, batch.size * 2);
    batch.round += 1;
    batch.at = context.now();
    batch.end = packets.length ? packets[packets.length - 1].frame.n : n;
    if (packets.length) this.repairedAt = batch.at;

    const expired = history.lastExpiredFor(peer);
    const lost = expired && expired.n > have ? expired : undefined;
    const start = packets.length ? packets[0].frame.n - 1 : n;
    context.log('repair', {
      to: peer.identity,
      after: start,
      packets: packets.length,
      lost: lost?.n,
    });
    // A batch that is just what was asked for speaks for itself.
    if (ask.key === peer.key && ask.n === have && !lost && packets.length && batch.end === until) {
      return this.writeBatch(peer, have, packets);
    }
    this.write(peer, CARRIER, {
      kind: Kind.Answer,
      key: peer.key,
      from: floor + 1,
      lost: lost?.n,
      run: lost?.run,
      n: start,
      until: batch.end,
    });
    this.writeBatch(peer, start, packets);
  }

  private writeBatch(peer: Peer, previous: number, packets: Written[]): void {
    for (const { message, bytes, frame } of packets) {
      const { n, run, id, part } = frame;
      // What must not be delivered again still needs its place filled.
      const isData = !!message && !message.withdrawn;
      const kind = isData ? Kind.Data : Kind.Mark;
      const fields = { kind, n, skip: n - 1 - previous, run, id, part };
      if (!this.write(peer, isData ? bytes : CARRIER, fields)) return;
      if (isData) this.context.counters.repaired += 1;
      previous = n;
    }
  }

  private write(peer: Peer, body: Uint8Array, fields: Omit<Frame, 'epoch'>): boolean {
    const frame = { ...fields, epoch: this.context.epoch, to: peer.epoch };
    return !this.channel.write(stamp(body, [peer.identity], 0, frame));
  }
}

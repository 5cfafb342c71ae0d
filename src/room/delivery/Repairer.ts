import type { History, Written } from './History';
import type { Numbering } from './Numbering';
import type { Peer } from './Peer';
import type { Sender } from './Sender';
import { CARRIER, Kind } from './frame';
import {
  MAX_ASK_RETRY,
  MAX_BUFFERED_BYTES,
  MAX_REPAIR_BATCH,
  MIN_REPEAT_REPAIR_INTERVAL,
  PACKET_OVERHEAD,
} from './limits';
import type { Context, Message } from './types';

/**
 * Sends a fork again what it asks for and is entitled to, one batch per Ask. Batches grow while
 * they arrive whole and shrink when they do not, so a server that drops lets the repair through.
 */
export class Repairer<M extends Message> {
  /** The last number that each waiting peer asked for. */
  readonly asks = new Map<Peer, number>();

  private askedAt = -Infinity;

  constructor(
    private readonly context: Context<M>,
    private readonly sender: Sender<M>,
    private readonly history: History<M>,
    private readonly numbering: Numbering,
  ) {}

  /** Whether a fork was still catching up a moment ago. */
  get isBusy(): boolean {
    return this.asks.size > 0 || this.context.now() < this.askedAt + MAX_ASK_RETRY;
  }

  serve(): void {
    const { host } = this.context;
    // Leaves the queue its share of a busy channel.
    const limit = this.sender.offset + MAX_REPAIR_BATCH;
    for (const [peer, until] of this.asks) {
      if (host.bufferedAmount() > MAX_BUFFERED_BYTES) return;
      if (this.sender.offset > limit) return this.context.alarm(host.now());
      this.asks.delete(peer);
      if (peer.floor !== undefined) this.answer(peer, peer.floor, until);
    }
  }

  private answer(peer: Peer, floor: number, asked: number): void {
    const { context, history, sender } = this;
    const now = context.now();
    const have = Math.max(peer.acked, floor);
    if (have < peer.batchEnd) {
      if (now - peer.batchAt < MIN_REPEAT_REPAIR_INTERVAL) return;
      peer.batchSize = Math.max(PACKET_OVERHEAD, peer.batchSize / 2);
    }

    history.prune();
    const until = Math.min(asked, this.numbering.last);
    const batch: Written<M>[] = [];
    let size = 0;
    let n = Math.max(have, history.expired);
    while (n < until && size < peer.batchSize) {
      const packet = history.packets.get(++n)!;
      if (!packet.audience.length || packet.audience.includes(peer)) {
        batch.push(packet);
        size += packet.body.length + PACKET_OVERHEAD;
      }
    }
    if (size >= peer.batchSize && have >= peer.batchEnd) {
      peer.batchSize = Math.min(MAX_REPAIR_BATCH, peer.batchSize * 2);
    }

    const expired = history.lastExpiredFor(peer);
    const lost = expired && expired.n > have ? expired : undefined;
    const { stream } = context;
    const to = peer.stream;
    const destinations = [peer.identity];
    let previous = batch.length ? batch[0].frame.n - 1 : n;
    peer.batchAt = now;
    if (batch.length) this.askedAt = now;
    peer.batchEnd = batch.length ? batch[batch.length - 1].frame.n : n;
    sender.writeOnce(CARRIER, destinations, {
      kind: Kind.Answer,
      stream,
      to,
      key: peer.key,
      from: floor + 1,
      lost: lost?.n,
      run: lost?.run,
      n: previous,
      until: peer.batchEnd,
    });
    for (const { message, body, frame, framed } of batch) {
      // What must not be delivered again still needs its place filled.
      const isData = !!message && !message.withdrawn && framed;
      const sent = sender.writeOnce(isData ? body : CARRIER, destinations, {
        kind: isData ? Kind.Data : Kind.Mark,
        stream,
        to,
        n: frame.n,
        skip: frame.n - 1 - previous,
        run: frame.run,
      });
      if (!sent) return;
      if (isData) context.stats.repaired += 1;
      previous = frame.n;
    }
  }
}

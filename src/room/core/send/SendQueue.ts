import type { Context } from '../Context';
import { DataDeliveryErrorReason, type Failure } from '../Failure';
import { Fifo } from '../Fifo';
import { type Message, MessageState, Purpose } from '../Message';
import { MAX_QUEUED_BYTES, MAX_QUEUED_MESSAGES, PACKET_OVERHEAD } from '../limits';

const { Disconnected, Expired, NotPermitted, QueueFull } = DataDeliveryErrorReason;

/**
 * How long a message waits for the permission to publish. The app may hear of a grant from its
 * backend before the server tells us.
 */
const PERMISSION_WAIT = 1000;

/**
 * Messages that have not been written yet, in the order of their calls. Failures of written
 * messages also go through `fail`.
 */
export class SendQueue {
  lastOrder = 0;

  /** When the uplink last carried something. */
  advancedAt = 0;

  /** Written and closed messages stay in this list until they reach the front. */
  private readonly messages = new Fifo<Message>();

  /** How many messages at the front `release()` has already scanned, and likewise `nextRpc()`. */
  private releaseCursor = 0;

  private rpcCursor = 0;

  private releasedBytes = 0;

  /** `leastWait`: how long a stalled queue waits in any case, unless the app has set `maxAge`. */
  constructor(
    private readonly context: Context,
    private readonly leastWait: () => number = () => 0,
  ) {}

  /** Whether a message up to this one in the order of calls is still waiting. */
  holds(order: number): boolean {
    return (this.peek()?.order ?? Infinity) <= order;
  }

  /** Gives a message a place unless it has one, and counts its size. Fails it if it does not fit. */
  put(message: Message): void {
    const { context } = this;
    const { counters, config } = context;
    if (message.state === MessageState.New) {
      if (context.isEnded) return this.fail(message, { reason: Disconnected });
      if (this.messages.length >= MAX_QUEUED_MESSAGES)
        return this.fail(message, { reason: QueueFull });
      message.order = ++this.lastOrder;
      message.createdAt ||= context.now;
      message.state = MessageState.Queued;
      this.messages.push(message);
      counters.queued += 1;
      context.alarm(this.expiryOf(message));
    }
    if (message.state !== MessageState.Queued) return;
    const size = (message.bytes ?? message.content?.bytes)?.length ?? 0;
    counters.queuedBytes += size - message.size;
    message.size = size;
    if (counters.queuedBytes > MAX_QUEUED_BYTES + config.maxQueuedBytes)
      this.fail(message, { reason: QueueFull });
  }

  /** The first message. Those that have waited too long are failed on the way. */
  peek(): Message | undefined {
    const { context } = this;
    for (let message; (message = this.messages.at(0)); this.messages.shift()) {
      if (message.state === MessageState.Queued) {
        if (!context.due(this.expiryOf(message))) return message;
        this.fail(message, { reason: context.canPublish ? Expired : NotPermitted });
      }
      if (this.releaseCursor) this.releaseCursor -= 1;
      if (this.rpcCursor) this.rpcCursor -= 1;
    }
    return undefined;
  }

  /** The first message that is part of an RPC. */
  nextRpc(): Message | undefined {
    for (let message; (message = this.messages.at(this.rpcCursor)); this.rpcCursor += 1) {
      if (message.state === MessageState.Queued && message.purpose === Purpose.Rpc) return message;
    }
    return undefined;
  }

  /**
   * Resolves callers' promises while nothing can be written, in order and up to `maxQueuedBytes`.
   */
  release(): void {
    const { maxQueuedBytes } = this.context.config;
    for (let message; (message = this.messages.at(this.releaseCursor)); this.releaseCursor += 1) {
      if (message.state !== MessageState.Queued) continue;
      const cost = message.size + PACKET_OVERHEAD;
      if (!message.bytes || this.releasedBytes + cost > maxQueuedBytes) return;
      this.releasedBytes += cost;
      this.resolveCaller(message);
    }
  }

  written(message: Message): void {
    this.dequeue(message, MessageState.Written);
    this.context.counters.sent += 1;
    this.resolveCaller(message);
    message.origin.written(message);
  }

  /** Ends a message without a report. */
  close(message: Message): void {
    this.dequeue(message, MessageState.Closed);
  }

  /**
   * Closes a message and reports its failure, at most once. Every failure of a message comes
   * through here.
   */
  fail(message: Message, failure: Failure): void {
    if (message.state === MessageState.Closed) return;
    this.close(message);
    this.context.counters.failed += 1;
    message.origin.failed(message, failure);
  }

  failAll(reason: DataDeliveryErrorReason): void {
    for (let message; (message = this.peek());) this.fail(message, { reason });
  }

  private expiryOf({ createdAt }: Message): number {
    const { context } = this;
    const { maxAge, isMaxAgeStrict } = context.config;
    if (!context.canPublish)
      return createdAt + Math.min(maxAge, context.answerTimeout(PERMISSION_WAIT));
    if (isMaxAgeStrict) return createdAt + maxAge;
    return Math.max(createdAt, this.advancedAt) + Math.max(maxAge, this.leastWait());
  }

  private resolveCaller(message: Message): void {
    message.isReleased = true;
    message.settle?.();
    message.settle = undefined;
  }

  private dequeue(message: Message, state: MessageState): void {
    if (message.state === MessageState.Queued) {
      const { counters } = this.context;
      counters.queued -= 1;
      counters.queuedBytes -= message.size;
      if (message.isReleased) this.releasedBytes -= message.size + PACKET_OVERHEAD;
    }
    message.state = state;
  }
}

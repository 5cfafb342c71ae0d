import type { Context } from '../Context';
import { DataDeliveryErrorReason, type Failure } from '../Failure';
import { Fifo } from '../Fifo';
import { type Body, type Message, MessageState } from '../Message';
import { MAX_QUEUED_BYTES, MAX_QUEUED_MESSAGES } from '../limits';

/** Messages that were never written, in the order of their calls. Every message ends here. */
export class SendQueue {
  lastOrder = 0;

  /** Withdrawn messages stay in here until they reach the front. */
  private readonly messages = new Fifo<Message>();

  /** How many at the front `release()` has been through. */
  private reviewed = 0;

  private releasedBytes = 0;

  /** When the link last carried something. */
  private advancedAt = 0;

  constructor(private readonly context: Context) {}

  /** Whether a message up to this one in the order of calls is still waiting. */
  holds(order: number): boolean {
    return (this.peek()?.order ?? Infinity) <= order;
  }

  /** Takes a place for a message, whose body may follow later. */
  push(message: Message): void {
    const { context } = this;
    if (this.messages.length >= MAX_QUEUED_MESSAGES) {
      this.fail(message, { reason: DataDeliveryErrorReason.QueueFull });
      return;
    }
    message.order = ++this.lastOrder;
    message.createdAt = context.now();
    message.state = MessageState.Queued;
    this.messages.push(message);
    context.counters.queued += 1;
    context.alarm(message.createdAt + context.config.maxAge);
  }

  /** Gives a queued message its size, and its body if that is ready. Fails it if it does not fit. */
  fill(message: Message, size: number, body?: Body): void {
    const { counters, config } = this.context;
    if (message.state !== MessageState.Queued) return;
    counters.queuedBytes += size - message.size;
    message.size = size;
    message.body = body;
    if (counters.queuedBytes > MAX_QUEUED_BYTES + config.maxQueuedBytes) {
      this.fail(message, { reason: DataDeliveryErrorReason.QueueFull });
    }
  }

  /** The next message to write. Those that grew too old are failed on the way. */
  peek(): Message | undefined {
    const { context } = this;
    for (let message; (message = this.messages.at(0)); this.messages.shift()) {
      if (message.state === MessageState.Queued) {
        if (!context.due(this.expiryOf(message))) return message;
        this.fail(message, { reason: DataDeliveryErrorReason.Expired });
      }
      if (this.reviewed) this.reviewed -= 1;
    }
    return undefined;
  }

  private expiryOf({ createdAt }: Message): number {
    const { maxAge, isMaxAgeStrict } = this.context.config;
    return (isMaxAgeStrict ? createdAt : Math.max(createdAt, this.advancedAt)) + maxAge;
  }

  advanced(): void {
    this.advancedAt = this.context.now();
  }

  /** Lets callers go on while nothing can be written, in order and up to `maxQueuedBytes`. */
  release(): void {
    const { config } = this.context;
    for (let message; (message = this.messages.at(this.reviewed)); this.reviewed += 1) {
      if (message.state !== MessageState.Queued) continue;
      if (!message.body || this.releasedBytes + message.size > config.maxQueuedBytes) return;
      this.releasedBytes += message.size;
      this.letGo(message);
    }
  }

  written(message: Message): void {
    this.leave(message, MessageState.Written);
    this.context.counters.sent += 1;
    this.letGo(message);
    message.onWritten();
  }

  /** Ends a message without a report. */
  close(message: Message): void {
    this.leave(message, MessageState.Closed);
  }

  /** The one place where a message ends badly. */
  fail(message: Message, failure: Failure): void {
    if (message.state === MessageState.Closed) return;
    this.close(message);
    this.context.counters.failed += 1;
    message.onFailed(failure);
  }

  failAll(reason: DataDeliveryErrorReason): void {
    for (let message; (message = this.peek());) this.fail(message, { reason });
  }

  private letGo(message: Message): void {
    if (message.released) return;
    message.released = true;
    message.onReleased();
  }

  private leave(message: Message, state: MessageState): void {
    if (message.state === MessageState.Queued) {
      const { counters } = this.context;
      counters.queued -= 1;
      counters.queuedBytes -= message.size;
      if (message.released) this.releasedBytes -= message.size;
      message.body = undefined;
    }
    message.state = state;
  }
}

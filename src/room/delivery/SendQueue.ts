import { Fifo } from './Fifo';
import { MAX_QUEUED_BYTES, MAX_QUEUED_MESSAGES } from './limits';
import { type Context, DataDeliveryErrorReason, type Message, MessageState } from './types';

/** Messages that were never written, in the order of their calls. */
export class SendQueue<M extends Message> {
  lastId = 0;

  /** Withdrawn messages stay in here until they reach the front. */
  private readonly messages = new Fifo<M>();

  /** How many at the front `release()` has been through. */
  private reviewed = 0;

  private releasedBytes = 0;

  constructor(private readonly context: Context<M>) {}

  /** Takes a place for a message, whose body may follow later. */
  push(message: M): void {
    const { stats, config } = this.context;
    if (this.messages.length >= MAX_QUEUED_MESSAGES) {
      this.context.fail(message, { reason: DataDeliveryErrorReason.QueueFull });
      return;
    }
    message.id = ++this.lastId;
    message.createdAt = this.context.now();
    message.state = MessageState.Queued;
    this.messages.push(message);
    stats.queued += 1;
    this.context.alarm(message.createdAt + config.maxAge);
  }

  /** Counts `size` more bytes towards a queued message. Fails it if they do not fit. */
  charge(message: M, size: number): void {
    const { stats, config } = this.context;
    if (message.state !== MessageState.Queued) return;
    message.size += size;
    stats.queuedBytes += size;
    if (stats.queuedBytes > MAX_QUEUED_BYTES + config.maxQueuedBytes) {
      this.context.fail(message, { reason: DataDeliveryErrorReason.QueueFull });
    }
  }

  /** Takes a queued message out of the accounts, because it was written or has failed. */
  remove(message: M): void {
    const { stats } = this.context;
    stats.queued -= 1;
    stats.queuedBytes -= message.size;
    if (message.released) this.releasedBytes -= message.size;
  }

  /** The next message to write. Those that grew too old are failed on the way. */
  peek(): M | undefined {
    const { context } = this;
    for (let message; (message = this.messages.at(0)); this.messages.shift()) {
      if (message.state === MessageState.Queued) {
        if (!context.due(message.createdAt + context.config.maxAge)) return message;
        context.fail(message, { reason: DataDeliveryErrorReason.Expired });
      }
      if (this.reviewed) this.reviewed -= 1;
    }
    return undefined;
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

  /** Tells the caller that its message is on its way, once. */
  letGo(message: M): void {
    if (message.released) return;
    message.released = true;
    this.context.host.released(message);
  }

  failAll(reason: DataDeliveryErrorReason): void {
    for (let message; (message = this.peek());) this.context.fail(message, { reason });
  }
}

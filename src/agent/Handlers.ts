import type { ByteStreamReader, Room, TextStreamReader } from '@livekit/rtc-node';
import { now, registeredBefore, runApp } from './sdk';

const CHAT_TOPIC = 'lk.chat';
/** How long a stream waits for its handler. Chat waits for `session.start()`, which takes longer. */
const HANDLER_WAIT = 5000;
const CHAT_WAIT = 30_000;
/** The most streams from one sender that may wait for a handler. */
const MAX_WAITING = 1000;

export type Kind = 'Text' | 'Byte';
export type Reader = TextStreamReader | ByteStreamReader;
export type Handler = (reader: Reader, sender: { identity: string }) => void;

/** A stream on its way to a handler. */
export interface WaitingStream {
  readonly kind: Kind;
  readonly topic: string;
  readonly identity: string;
  /** Whether the stream must wait even if its handler is registered and its sender is listed. */
  isBlocked?(): boolean;
  enter(handler: Handler): void;
  /** Called on a timeout or a full queue, with the topic's handler if there is one. */
  expire(handler?: Handler): void;
}

/** Sends a stream on to its handler. `settled` hears whether one took it. */
type Pass = (settled: (isTaken: boolean) => void) => void;

/** Lets go of a reader that nobody will read. */
export const discard = (reader: Reader): void => void reader.close();

/** Holds the app's stream handlers, and queues streams that arrive before their handler. */
export class Handlers {
  private readonly handlers = new Map<string, Handler>();

  /** The waiting streams of each sender, with the time at which each expires. */
  private readonly waiting = new Map<string, Map<WaitingStream, number>>();

  private timer?: NodeJS.Timeout;

  /** `intercept` gets each stream from the SDK first, and calls back if it is to be delivered. */
  constructor(
    private readonly room: Room,
    private readonly intercept: (reader: Reader, identity: string, pass: Pass) => void,
  ) {
    this.wrap('Text');
    this.wrap('Byte');
  }

  admit(waitingStream: WaitingStream): void {
    const queue = this.waiting.get(waitingStream.identity) ?? new Map<WaitingStream, number>();
    const handler = this.handlerOf(waitingStream);
    if (!queue.size && handler && this.canDeliver(waitingStream))
      return waitingStream.enter(handler);
    if (queue.size >= MAX_WAITING && handler) this.wake();
    if (queue.size >= MAX_WAITING) {
      return handler && this.canDeliver(waitingStream)
        ? waitingStream.enter(handler)
        : waitingStream.expire(handler);
    }
    const isEarlyChat = waitingStream.topic === CHAT_TOPIC && !handler;
    this.waiting.set(
      waitingStream.identity,
      queue.set(waitingStream, now() + (isEarlyChat ? CHAT_WAIT : HANDLER_WAIT)),
    );
    // Deliver queued streams first, to keep each topic in order. A topic without a handler blocks
    // no other.
    if (handler) this.wake();
    else this.timer ??= setTimeout(() => this.wake(), HANDLER_WAIT).unref();
  }

  dismiss(waitingStream: WaitingStream): void {
    this.waiting.get(waitingStream.identity)?.delete(waitingStream);
  }

  /**
   * Schedules a recheck of the waiting streams. It is deferred because code that registers a
   * handler does not expect the handler to run during that call.
   */
  wakeSoon(): void {
    if (this.waiting.size) setImmediate(() => this.wake());
  }

  private wake(): void {
    let next = now() + HANDLER_WAIT;
    for (const [identity, queue] of this.waiting) {
      for (const [waitingStream, until] of queue) {
        const handler = this.handlerOf(waitingStream);
        const canDeliver = handler && this.canDeliver(waitingStream);
        if (canDeliver || now() >= until) queue.delete(waitingStream);
        if (canDeliver) waitingStream.enter(handler);
        else if (queue.has(waitingStream)) next = Math.min(next, until);
        else waitingStream.expire(handler);
      }
      if (!queue.size) this.waiting.delete(identity);
    }
    clearTimeout(this.timer);
    this.timer = this.waiting.size
      ? setTimeout(() => this.wake(), next - now()).unref()
      : undefined;
  }

  private handlerOf({ kind, topic }: WaitingStream): Handler | undefined {
    return this.handlers.get(`${kind} ${topic}`);
  }

  /** Chat waits until its sender is listed, because the agent frameworks would drop it. */
  private canDeliver({ topic, identity, isBlocked }: WaitingStream): boolean {
    const isEarly = topic === CHAT_TOPIC && identity && !this.room.remoteParticipants.has(identity);
    return !isEarly && !isBlocked?.();
  }

  private wrap(kind: Kind): void {
    const { room, handlers } = this;
    const register = room[`register${kind}StreamHandler`].bind(room);
    const unregister = room[`unregister${kind}StreamHandler`].bind(room);
    const isKept = (topic: string): boolean => kind === 'Text' && topic === CHAT_TOPIC;
    const listen = (topic: string): void =>
      register(topic, (reader: Reader, { identity }: { identity: string }) =>
        this.intercept(reader, identity, (settled) => {
          const enter = (handler?: Handler): void => {
            settled(!!handler);
            if (handler) runApp(() => handler(reader, { identity }));
            else discard(reader);
          };
          this.admit({ kind, topic, identity, enter, expire: enter });
        }),
      );
    const add = (topic: string, handler: unknown): void => {
      // If the app already has a handler, leave it registered so that the SDK reports the
      // duplicate.
      if (!handlers.has(`${kind} ${topic}`)) unregister(topic);
      listen(topic);
      handlers.set(`${kind} ${topic}`, handler as Handler);
      this.wakeSoon();
    };
    const earlier = registeredBefore<[string, Handler]>(
      room,
      `${kind.toLowerCase()}StreamHandlers`,
    );
    if (isKept(CHAT_TOPIC)) {
      unregister(CHAT_TOPIC);
      listen(CHAT_TOPIC);
    }
    earlier.forEach(([topic, handler]) => add(topic, handler));
    room[`register${kind}StreamHandler`] = add;
    room[`unregister${kind}StreamHandler`] = (topic) => {
      handlers.delete(`${kind} ${topic}`);
      if (!isKept(topic)) unregister(topic);
    };
  }
}

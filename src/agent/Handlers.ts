import type { ByteStreamReader, Room, TextStreamReader } from '@livekit/rtc-node';
import { now, registeredBefore, runApp } from './sdk';

const CHAT_TOPIC = 'lk.chat';
/** How long a stream waits for its handler. Chat waits for `session.start()`, which takes longer. */
const HANDLER_WAIT = 5000;
const CHAT_WAIT = 30_000;
/** Streams that wait, from each sender. */
const MAX_WAITING = 1000;

export type Kind = 'Text' | 'Byte';
export type Reader = TextStreamReader | ByteStreamReader;
export type Handler = (reader: Reader, sender: { identity: string }) => void;

/** A stream on its way to a handler. */
export interface WaitingStream {
  readonly kind: Kind;
  readonly topic: string;
  readonly identity: string;
  /** Whether it waits for something more than its handler and its sender's listing. */
  isBlocked?(): boolean;
  enter(handler: Handler): void;
  /** It has waited too long. It is given the handler, if there is one. */
  turnAway(handler?: Handler): void;
}

/** Lets go of a reader that nobody will read. */
export const discard = (reader: Reader): void => void reader.close();

/** The app's stream handlers, and the waiting room for streams that come before them. */
export class Handlers {
  private readonly handlers = new Map<string, Handler>();

  /** By sender, each with the time at which it is turned away. */
  private readonly waiting = new Map<string, Map<WaitingStream, number>>();

  private timer?: NodeJS.Timeout;

  /** `screen` stands between the SDK and each stream that did not come over a link. */
  constructor(
    private readonly room: Room,
    private readonly screen: (reader: Reader, identity: string, pass: () => void) => void,
  ) {
    this.wrap('Text');
    this.wrap('Byte');
  }

  admit(waitingStream: WaitingStream): void {
    const line = this.waiting.get(waitingStream.identity) ?? new Map<WaitingStream, number>();
    const handler = this.handlerOf(waitingStream);
    if (!line.size && handler && this.mayEnter(waitingStream)) return waitingStream.enter(handler);
    if (line.size >= MAX_WAITING && handler) this.wake();
    if (line.size >= MAX_WAITING) {
      return handler && this.mayEnter(waitingStream)
        ? waitingStream.enter(handler)
        : waitingStream.turnAway(handler);
    }
    const isEarlyChat = waitingStream.topic === CHAT_TOPIC && !handler;
    this.waiting.set(
      waitingStream.identity,
      line.set(waitingStream, now() + (isEarlyChat ? CHAT_WAIT : HANDLER_WAIT)),
    );
    // Those of one topic enter in order, and a topic without a handler holds up no other.
    if (handler) this.wake();
    else this.timer ??= setTimeout(() => this.wake(), HANDLER_WAIT).unref();
  }

  dismiss(waitingStream: WaitingStream): void {
    this.waiting.get(waitingStream.identity)?.delete(waitingStream);
  }

  /**
   * Call it when something that a stream may wait for has happened. Not at once: the code that
   * registers a handler does not expect it to run before it goes on.
   */
  wakeSoon(): void {
    if (this.waiting.size) setImmediate(() => this.wake());
  }

  private wake(): void {
    let next = now() + HANDLER_WAIT;
    for (const [identity, line] of this.waiting) {
      for (const [waitingStream, until] of line) {
        const handler = this.handlerOf(waitingStream);
        const mayEnter = handler && this.mayEnter(waitingStream);
        if (mayEnter || now() >= until) line.delete(waitingStream);
        if (mayEnter) waitingStream.enter(handler);
        else if (line.has(waitingStream)) next = Math.min(next, until);
        else waitingStream.turnAway(handler);
      }
      if (!line.size) this.waiting.delete(identity);
    }
    clearTimeout(this.timer);
    this.timer = this.waiting.size
      ? setTimeout(() => this.wake(), next - now()).unref()
      : undefined;
  }

  private handlerOf({ kind, topic }: WaitingStream): Handler | undefined {
    return this.handlers.get(`${kind} ${topic}`);
  }

  /** The frameworks drop chat from anyone whom the room does not list. */
  private mayEnter({ topic, identity, isBlocked }: WaitingStream): boolean {
    const isEarly = topic === CHAT_TOPIC && identity && !this.room.remoteParticipants.has(identity);
    return !isEarly && !isBlocked?.();
  }

  private wrap(kind: Kind): void {
    const { room, handlers } = this;
    const register = room[`register${kind}StreamHandler`].bind(room);
    const unregister = room[`unregister${kind}StreamHandler`].bind(room);
    const isKept = (topic: string): boolean => kind === 'Text' && topic === CHAT_TOPIC;
    const listen = (topic: string): void =>
      register(topic, (reader: Reader, { identity }: { identity: string }) => {
        const enter = (handler?: Handler): void =>
          handler ? runApp(() => handler(reader, { identity })) : discard(reader);
        this.screen(reader, identity, () =>
          this.admit({ kind, topic, identity, enter, turnAway: enter }),
        );
      });
    const add = (topic: string, handler: unknown): void => {
      // If the app has one already, the SDK throws its own error.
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

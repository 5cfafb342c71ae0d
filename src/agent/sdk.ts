// What the companion relies on in @livekit/rtc-node, and how it runs the app's code.
import * as rtc from '@livekit/rtc-node';

const ROOM_METHODS = [
  ...['emit', 'disconnect', 'registerTextStreamHandler', 'unregisterTextStreamHandler'],
  ...['registerByteStreamHandler', 'unregisterByteStreamHandler'],
];
const PARTICIPANT_METHODS = [
  ...['publishData', 'sendText', 'streamText', 'streamBytes', 'sendFile'],
  ...['performRpc', 'registerRpcMethod', 'unregisterRpcMethod'],
];
const CLASSES = ['TextStreamReader', 'ByteStreamReader'];

export function checkSdk(room: rtc.Room): void {
  const lacking = (owner: object | undefined, names: string[]): string[] =>
    names.filter((name) => typeof Reflect.get(owner ?? {}, name) !== 'function');
  const isSealed = [room, room?.localParticipant].some(
    (each) => each && !Object.isExtensible(each),
  );
  const missing = [
    ...lacking(room, ROOM_METHODS),
    ...lacking(room?.localParticipant ?? rtc.LocalParticipant?.prototype, PARTICIPANT_METHODS),
    ...lacking(rtc, CLASSES),
    // SDK versions whose readers lack `close` also mistake a broken stream for a complete one.
    ...lacking(rtc.TextStreamReader?.prototype, ['close']),
  ];
  if (isSealed) missing.push('way to wrap its methods');
  if (!missing.length) return;
  throw new TypeError(
    `reliable() needs a Room of @livekit/rtc-node 0.13.34 or later, but found no ${missing.join(', ')}`,
  );
}

/**
 * What the app registered before it called `reliable()`. The SDK has no public way to list that, and
 * without it those handlers would miss all that comes over a link.
 */
export function registeredBefore<T>(owner: object, table: string): T[] {
  return [...(Reflect.get(owner, table) ?? [])];
}

/** The participant, less the app's RPC interceptors. The frameworks trace every call with one. */
export const withoutInterceptors = (local: rtc.LocalParticipant): rtc.LocalParticipant =>
  Object.create(local, { rpcInterceptors: { value: [] } });

/** A reader's chunks as bytes. Its own iterator decodes text, and logs errors that a link can mend. */
export const chunksOf = (reader: object): ReadableStream<{ content: Uint8Array }> =>
  Reflect.get(reader, 'reader');

export function warn(message: string): void {
  console.warn(`livekit-client-reliable: ${message}`);
}

/**
 * Runs the app's code. An error becomes an unhandled rejection, so it cannot interrupt our caller.
 */
export function runApp(run: () => unknown): void {
  try {
    run();
  } catch (error) {
    void Promise.reject(error);
  }
}

/** Runs a callback that was passed to `reliable()`, and logs any error from it. */
export function runCallback(name: string, run: () => unknown): void {
  // Deferred, because the link may be handling an ack and the callback may send.
  Promise.resolve()
    .then(run)
    .catch((error) => console.error(`livekit-client-reliable: error in ${name}`, error));
}

export const now = (): number => performance.now();

export const sleep = (delay: number): Promise<void> =>
  new Promise((wake) => setTimeout(wake, delay));

import type { SignalRequest, SignalResponse } from '@livekit/protocol';

/**
 * Hooks that the signal client calls when it opens a WebSocket, and for each message sent or
 * received.
 */
export interface SignalWatcher {
  /** `abandon` fails the attempt as its timeout would. Call it only until `opened` settles. */
  dialled(opened: Promise<unknown>, abandon: () => void): void;
  wrote(kind: SignalRequest['message']['case']): void;
  heard(kind: SignalResponse['message']['case']): void;
}

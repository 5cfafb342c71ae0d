import type { SignalRequest, SignalResponse } from '@livekit/protocol';

/** What the signal client tells of its socket. */
export interface SignalWatcher {
  /** `abandon` fails the attempt as its timeout would. Call it only until `opened` settles. */
  dialled(opened: Promise<unknown>, abandon: () => void): void;
  wrote(kind: SignalRequest['message']['case']): void;
  heard(kind: SignalResponse['message']['case']): void;
}

import type { NonSharedUint8Array } from '../../type-polyfills/non-shared-typed-arrays';
import { DataDeliveryErrorReason } from '../core/Failure';
import { LivekitReasonedError } from '../errors';

export { DataDeliveryErrorReason };

const MESSAGES: Record<DataDeliveryErrorReason, string> = {
  [DataDeliveryErrorReason.Unconfirmed]: 'data was sent, but may not have arrived',
  [DataDeliveryErrorReason.Expired]: 'data could not be sent within maxAge',
  [DataDeliveryErrorReason.Aborted]: 'the signal was aborted',
  [DataDeliveryErrorReason.Disconnected]: 'the room was left before the data could be sent',
  [DataDeliveryErrorReason.SendRefused]: 'the data channel refused the data',
  [DataDeliveryErrorReason.ReplayRefused]: 'the data channel refused the backlog; retrying',
  [DataDeliveryErrorReason.QueueFull]: 'too much data is waiting to be sent',
  [DataDeliveryErrorReason.NotPermitted]: 'sending data needs the canPublishData permission',
  [DataDeliveryErrorReason.EncryptionFailed]: 'data could not be encrypted',
  [DataDeliveryErrorReason.FlushTimeout]: 'data did not reach the server in time',
};

/** Reliable data that did not arrive, or may not have. */
export class DataDeliveryError extends LivekitReasonedError<DataDeliveryErrorReason> {
  readonly name = 'DataDeliveryError';

  reason: DataDeliveryErrorReason;

  reasonName: keyof typeof DataDeliveryErrorReason;

  /** True if none of it ever left, so that sending it again cannot duplicate it. */
  safeToResend = false;

  /** When the app published it, as `Date.now()` was then. Unset if no one message is at fault. */
  sentAt?: number;

  /** The payload of a `publishData` call, unencrypted. */
  payload?: NonSharedUint8Array;

  topic?: string;

  /** As it was addressed. Empty for a broadcast. */
  destinationIdentities: string[] = [];

  /** For `Unconfirmed`: the addressees that may lack it. Empty if that could be anyone. */
  unconfirmedIdentities: string[] = [];

  /** Set for a text or byte stream, which is reported once. */
  streamId?: string;

  /** Set for `sendChatMessage` and `editChatMessage`. */
  chatMessageId?: string;

  /** Set for `publishDtmf`. */
  dtmf?: { code: number; digit: string };

  constructor(reason: DataDeliveryErrorReason, cause?: unknown) {
    const detail = (cause as Error | undefined)?.message;
    super(17, MESSAGES[reason] + (detail ? `: ${detail}` : ''), { cause });
    this.reason = reason;
    this.reasonName = DataDeliveryErrorReason[reason] as keyof typeof DataDeliveryErrorReason;
  }
}

export enum DataDeliveryErrorReason {
  /** It was written, and whether it arrived is unknown. Sending it again may duplicate it. */
  Unconfirmed,
  /** It waited longer than `maxAge`. */
  Expired,
  /** Its `signal` was aborted. */
  Aborted,
  /** The room was left, or moved, before it could be written. */
  Disconnected,
  /** The data channel would not take it. */
  SendRefused,
  /** The data channel would not take a backlog. Nothing is lost yet: it is kept and retried. */
  ReplayRefused,
  /** Too much is waiting to be sent. */
  QueueFull,
  /** The participant lacks the `canPublishData` permission. */
  NotPermitted,
  /** It could not be encrypted. */
  EncryptionFailed,
  /** `flushData` ran out of time. The messages are still being sent. */
  FlushTimeout,
}

export interface Failure {
  readonly reason: DataDeliveryErrorReason;
  readonly cause?: unknown;
  /** For `Unconfirmed`: the addressees that are known not to have confirmed. */
  readonly identities?: string[];
  /** For `Unconfirmed`: the server had it, and it was lost on the addressees' side. */
  readonly isAccepted?: boolean;
}

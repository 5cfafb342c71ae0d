import { DataDeliveryErrorReason, type Failure } from '../core/Failure';
import {
  type Content,
  Message,
  MessageState,
  type Origin,
  Purpose,
  Role,
  completes,
} from '../core/Message';
import type { Driver } from './Driver';
import type { Flusher } from './Flusher';
import type { SendPipeline } from './SendPipeline';
import { type Progress, Status } from './Status';
import { Streams, abortTrailer } from './Streams';
import { onAbort } from './onAbort';
import type { Errors } from './ports';

const { Aborted, Disconnected, SendRefused, Unconfirmed } = DataDeliveryErrorReason;

const EVERYONE = '';

/** Takes over the reporting for a call whose outcome the app learns in another way. */
export interface CallObserver {
  written?(): void;
  failed?(error: Error): void;
}

export interface CallOptions {
  readonly signal?: AbortSignal;
  readonly observer?: CallObserver;
  readonly messageId?: string;
  readonly purpose?: Purpose;
  /** How many streams it opens: one, and one for each attachment. */
  readonly streams?: number;
  readonly destinations?: readonly string[];
  readonly sentAt?: number;
  readonly onDelivery?: (progress: Progress, error: Error | undefined) => void;
}

export interface CallPort {
  readonly driver: Driver;
  readonly sendPipeline: SendPipeline;
  readonly flusher: Flusher;
  readonly errors: Errors;
  /** The calls that may still write something. */
  readonly live: Set<Call>;
  /** The latest unfinished send with each `messageId` and content, for each addressee. */
  readonly identified: Map<string, Map<string, Promise<unknown>>>;
  report(error: Error): void;
  /** Sends an internal packet (an abort trailer), and retries with back-off if it fails. */
  retrySend(content: Content): void;
}

/**
 * One send by the app, such as `publishData` or `sendFile`. It may make many packets, and ties them
 * to one promise, one delivery status and one failure.
 */
export class Call implements Origin {
  first = 0;

  deadline: number | undefined = undefined;

  isWithdrawn = false;

  private status?: Status = undefined;

  /** Whether the app's promise is pending. If so, a failure rejects it and fires no event. */
  private isAwaited = false;

  /** The call's first packet, which errors describe when no other packet is at fault. */
  private head?: Content = undefined;

  /** The call's position in the send queue. A placeholder holds it until the first packet comes. */
  private order = 0;

  private placeholder?: Message = undefined;

  /**
   * When the call was first queued, if it then had to wait in `followEarlierTry`, or 0. `maxAge`
   * counts from this time.
   */
  private waitingSince = 0;

  /** Only a call with a `run()` has these, since a plain send must stay cheap. */
  private streams?: Streams = undefined;

  private queued?: Set<Message> = undefined;

  private result?: Promise<unknown> = undefined;

  private unwatch?: () => void = undefined;

  /** Why nothing more may be sent. */
  private stoppedBy?: Failure = undefined;

  /**
   * The call's first failure. `rejection` is what its promises reject with, and `isReported` is set
   * once a failure on the way to the server has been reported.
   */
  private error?: Error = undefined;

  private rejection?: Error = undefined;

  private isReported = false;

  /**
   * The addressees already reported as lacking the data. A later loss to another is reported too.
   */
  private reportedIdentities?: Set<string> = undefined;

  constructor(
    private readonly port: CallPort,
    private readonly options: CallOptions,
  ) {}

  get hasStatus(): boolean {
    return !!this.status;
  }

  /**
   * Runs `work`, which makes the call's packets. A placeholder is queued first, so that compressing
   * or reading a file does not let later calls overtake this one.
   */
  run<T>(work: (call: Call) => Promise<T>): Promise<T> {
    const { driver, flusher, live } = this.port;
    const { signal, onDelivery, streams = 1, purpose = Purpose.Data } = this.options;
    this.streams = new Streams(streams);
    this.isAwaited = true;
    live.add(this);
    if (onDelivery) {
      this.status = new Status(driver, streams, this.addressees(), (progress) =>
        onDelivery(progress, progress.state === 'failed' ? this.firstError() : undefined),
      );
    }
    const message = (this.placeholder = new Message(this, purpose));
    this.queued = new Set([message]);
    driver.handle({ type: 'send', message });
    this.order = message.order;
    this.unwatch = onAbort(signal, () =>
      this.interrupt({ reason: Aborted, cause: signal!.reason }),
    );
    return (this.result = flusher.track(this.perform(work)));
  }

  /** Sets the digest of the content, which goes with the `messageId`. Call it before `send`. */
  identify(digest: number): void {
    this.streams!.digest = digest;
  }

  /**
   * Waits for earlier sends with the same `messageId` and content to any of the same addressees. A
   * receiver recognises a duplicate stream only once it has all of the first, so they must not
   * overlap.
   */
  async followEarlierTry(): Promise<void> {
    const { identified } = this.port;
    const { messageId, destinations = [] } = this.options;
    const key = `${this.streams!.digest} ${messageId}`;
    const tries = identified.get(key) ?? new Map<string, Promise<unknown>>();
    const readers = destinations.length ? destinations : [EVERYONE];
    const earlier = destinations.length
      ? [EVERYONE, ...destinations].map((reader) => tries.get(reader)).filter(Boolean)
      : [...tries.values()];
    const forget = (): void => {
      for (const reader of readers) if (tries.get(reader) === mine) tries.delete(reader);
      if (!tries.size && identified.get(key) === tries) identified.delete(key);
    };
    const mine: Promise<unknown> = Promise.resolve()
      .then(() => this.result)
      .then(forget, forget);
    readers.forEach((reader) => tries.set(reader, mine));
    identified.set(key, tries);
    if (!earlier.length) return;
    this.waitingSince = this.placeholder?.createdAt ?? 0;
    this.yieldPlace();
    await Promise.all(earlier);
  }

  /** Counts work on a stream that outlives `run()`, such as a write, towards flushes. */
  track<T>(work: Promise<T>): Promise<T> {
    return this.port.flusher.track(work);
  }

  /** Not `async`: two more promises per message would cost as much as encoding it. */
  send(content: Content): Promise<void> {
    const { sendPipeline, driver } = this.port;
    const { signal, observer, messageId, purpose = content.purpose } = this.options;
    this.head ??= content;
    if (this.stoppedBy) return Promise.reject(this.stopError(content));
    const message = this.placeholder ?? new Message(this, purpose);
    this.placeholder = undefined;
    if (content === this.head) message.createdAt ||= this.waitingSince;
    message.content = content;
    message.isShallow = content.role === Role.Chunk || !!(signal ?? observer?.written);
    if (messageId && driver.context.config.repair)
      message.idStamp = this.streams!.stamp(content, messageId);
    this.queued?.add(message);
    sendPipeline.send(message);
    if (message.isReleased) return sendPipeline.pace();
    if (message.state === MessageState.Closed) return Promise.reject(this.stopError(content));
    return new Promise((resolve, reject) => {
      message.settle = (error) => (error ? reject(error) : resolve());
    });
  }

  /** Removes the call's placeholder from the queue, if no packet has filled it. */
  yieldPlace(): void {
    const { placeholder: message } = this;
    if (!message) return;
    this.placeholder = undefined;
    this.queued!.delete(message);
    this.port.driver.handle({ type: 'withdraw', message });
  }

  /** Takes back all that is queued, and keeps what was written from being sent again. */
  cancel(error: Error): void {
    if (this.stoppedBy) return;
    this.rejection = error;
    const failure = { reason: SendRefused, cause: error };
    this.report((this.error ??= this.describe(failure)), failure, true);
    this.stop({ reason: Aborted, cause: error });
  }

  /**
   * Tells the callee not to start an RPC request that was written as one packet, by sending an
   * abort trailer. A streamed request gets that trailer from `stop`.
   */
  recall(requestId: string): void {
    const { head, first } = this;
    if (first && head!.role === Role.Whole)
      this.port.retrySend(abortTrailer({ ...head!, streamId: head!.streamId ?? requestId }));
  }

  /** Stops the call, unless all its packets have been written. */
  interrupt(failure: Failure): void {
    if (!this.streams!.isAllWritten) this.stop(failure);
  }

  /**
   * Called when a rejoin ends our SID. A stock peer that sees us leave ends its readers of our open
   * streams, even if no packet was lost, so such peers are reported as unconfirmed.
   */
  rejoined(): void {
    const { roster } = this.port.driver.rules;
    const { headers, isBeingRead } = this.streams!;
    if (this.stoppedBy || !isBeingRead) return;
    const identities = this.addressees().filter((identity) => {
      const peer = roster.find(identity);
      return peer && roster.isExpected(peer) && !peer.epoch && peer.since < this.first;
    });
    identities.forEach((identity) => this.status?.judged(identity, false, false));
    if (identities.length)
      this.reportUnconfirmed({ reason: Unconfirmed, identities }, headers[headers.length - 1]);
  }

  written(message: Message): void {
    const { streams, status } = this;
    if (!this.first) status?.address(this.addressees());
    this.first ||= message.frame.n;
    this.options.observer?.written?.();
    if (!streams) return;
    this.queued!.delete(message);
    streams.written(message.content!);
    if (streams.isAllWritten) status?.allWritten();
    this.releaseIfDone();
  }

  judged(message: Message, identity: string, hasIt: boolean, isLacking: boolean): void {
    const content = message.content!;
    this.status?.judged(identity, hasIt, completes(content));
    // This addressee lacks a packet. Abort its reader before our normal trailer makes the stream
    // look complete.
    if (!isLacking || !this.streams?.cutOff(content, identity)) return;
    const { bytes } = abortTrailer(content);
    this.port.driver.handle({ type: 'sendControl', bytes, destinations: [identity] });
  }

  watched(message: Message, stage: 'begun' | 'accepted' | 'ended'): void {
    this.status?.watch(message, stage);
  }

  failed(message: Message, failure: Failure): void {
    const { content, isReleased } = message;
    this.queued?.delete(message);
    this.order ||= message.order;
    if (!this.stoppedBy && this.canContinue(message, failure))
      return this.reportUnconfirmed(failure, content);
    this.stop(failure, message);
    if (!isReleased) message.settle?.(this.stopError(content));
  }

  private async perform<T>(work: (call: Call) => Promise<T>): Promise<T> {
    let result: T;
    try {
      result = await work(this);
    } catch (error) {
      // For example, a file could not be read. Its receivers must not wait for the rest.
      this.cancel(error as Error);
      throw error;
    } finally {
      this.isAwaited = false;
      this.yieldPlace();
      this.releaseIfDone();
    }
    if (this.stoppedBy) throw this.stopError();
    if (this.rejection) throw this.rejection;
    return result;
  }

  /** Releases the abort listener and leaves `live` once the call can write nothing more. */
  private releaseIfDone(): void {
    const { isBeingRead, isAllWritten } = this.streams!;
    if (this.isAwaited || this.queued!.size || (isBeingRead && !this.stoppedBy)) return;
    this.unwatch?.();
    this.port.live.delete(this);
    // The status must end even if an app's wrapper of `sendDataPacket` swallowed our packets.
    if (!isAllWritten) this.status?.fail(true);
  }

  private addressees(): readonly string[] {
    const { destinations = [] } = this.options;
    if (destinations.length) return destinations;
    return this.port.driver.rules.roster.expected().map(({ identity }) => identity);
  }

  /**
   * Whether the call continues after this failure, for the addressees that can still get it all.
   */
  private canContinue({ content }: Message, failure: Failure): boolean {
    const { reason, identities, isAccepted } = failure;
    if (reason !== Unconfirmed) return false;
    if (isAccepted || content!.role === Role.Whole || identities?.length === 0) return true;
    const isReading = (identity: string): boolean => !this.streams?.isCutOff(content!, identity);
    return !!identities && this.addressees().some(isReading);
  }

  /** Reports that some addressees may lack a part of the call, without stopping it. */
  private reportUnconfirmed(failure: Failure, content?: Content): void {
    if (failure.isAccepted && !this.isUnreported(failure)) return;
    const error = this.describe(failure, content);
    // Reject only if the server may lack the data: upstream resolves whatever happens at the
    // addressees. An observer decides for itself.
    const rejects = this.isAwaited && !failure.isAccepted && !this.options.observer;
    if (rejects && this.isUnreported(failure)) this.rejection = error;
    this.error ??= error;
    this.report(error, failure, rejects);
    this.status?.fail(false);
  }

  /** `cause`: the message that failed, if one did. */
  private stop(failure: Failure, cause?: Message): void {
    if (this.stoppedBy) return;
    const { driver, retrySend } = this.port;
    const { messageId } = this.options;
    this.stoppedBy = failure;
    // With a `messageId`, what was written stays repairable. Otherwise a receiver could record as
    // delivered a stream that it could not read, and drop the retry.
    this.isWithdrawn = messageId === undefined;
    const lost = [...(cause ? [cause] : []), ...(this.queued ?? [])];
    const [{ content = undefined } = {}] = lost;
    if (content) {
      const isAwaited = this.isAwaited || lost.some(({ isReleased }) => !isReleased);
      const error = this.describe(failure, content);
      this.error ??= error;
      this.rejection ??= this.port.errors.toRejection(error);
      this.report(error, failure, isAwaited);
    } else if (this.isAwaited && !this.options.observer) {
      // No packet of the call is queued. Its promise rejects at the next one, so only pending
      // flushes need to be told now.
      this.port.flusher.failed(this.order, this.describe(failure));
    }
    this.status?.fail(true);
    if (!this.streams) return;
    this.placeholder = undefined;
    for (const header of this.streams.headers) driver.later(() => retrySend(abortTrailer(header)));
    this.queued!.forEach((message) => driver.handle({ type: 'withdraw', message, failure }));
    this.releaseIfDone();
  }

  private stopError(content?: Content): Error {
    return (this.rejection ??= this.port.errors.toRejection(this.firstError(content)));
  }

  private firstError(content?: Content): Error {
    const failure = this.stoppedBy ?? { reason: this.first ? Unconfirmed : Disconnected };
    return (this.error ??= this.describe(failure, content));
  }

  private describe(failure: Failure, content = this.head): Error {
    const { sentAt } = this.options;
    const subject = { content, topic: this.head?.topic, sentAt, hasLeft: this.first > 0 };
    return this.port.errors.describe(failure, subject);
  }

  private isUnreported({ identities = [] }: Failure): boolean {
    const wasReported =
      identities.length > 0 && identities.every((each) => this.reportedIdentities?.has(each));
    return !this.isReported && !wasReported;
  }

  /** `isAwaited`: a rejected promise tells the app of this failure, so no event is fired. */
  private report(error: Error, failure: Failure, isAwaited: boolean): void {
    const { observer } = this.options;
    const isUnreported = this.isUnreported(failure);
    if (failure.isAccepted)
      this.reportedIdentities = new Set([
        ...(this.reportedIdentities ?? []),
        ...failure.identities!,
      ]);
    else this.isReported = true;
    if (observer) return observer.failed?.(error);
    if (isUnreported && !isAwaited) this.port.report(error);
    // A flush fails only over what the server may lack.
    if (!failure.isAccepted && this.order) this.port.flusher.failed(this.order, error);
  }
}

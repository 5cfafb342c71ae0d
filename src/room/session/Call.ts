import type { Delivery } from '../core/Delivery';
import { DataDeliveryErrorReason, type Failure } from '../core/Failure';
import type { Progress, Ticket } from '../core/confirm/Tickets';
import { Part, hashMessageId } from '../core/wire/messageId';
import type { Outbox, OutboxPort } from './Outbox';
import { Outgoing, type Owner } from './Outgoing';
import { Transfer } from './Transfer';
import { onAbort } from './onAbort';
import { type Content, Role } from './ports';

const { Aborted, Disconnected, SendRefused, Unconfirmed } = DataDeliveryErrorReason;

/** Takes over the reporting for a call whose outcome the app learns in another way. */
export interface CallObserver {
  written?(): void;
  failed?(error: Error): void;
}

export interface CallOptions {
  readonly signal?: AbortSignal;
  readonly observer?: CallObserver;
  readonly messageId?: string;
  /** How many streams it opens: one, and one for each attachment. */
  readonly streams?: number;
  readonly destinations?: readonly string[];
  readonly sentAt?: number;
  readonly onDelivery?: (progress: Progress, error: Error | undefined) => void;
}

export interface CallPort extends Pick<OutboxPort, 'errors' | 'failed'> {
  readonly outbox: Pick<Outbox, 'send'>;
  readonly rules: Pick<
    Delivery<never>,
    'reserve' | 'withdraw' | 'interject' | 'tickets' | 'roster'
  >;
  /** The calls that may still write something. */
  readonly live: Set<Call>;
  /** Has flushes wait for work that is still making packets, and if it `matters`, fail with it. */
  track<T>(work: Promise<T>, matters: boolean): Promise<T>;
  /** Sends a packet of our own until it is through. */
  insist(content: Content): void;
  /** Runs it outside the rules, in order. */
  later(run: () => void): void;
}

/** While it is `running` or `stopping`, the app's promise is open and tells of any failure. */
type State = 'new' | 'running' | 'stopping' | 'returned' | 'stopped';

const TRANSITIONS: Record<State, Partial<Record<'run' | 'return' | 'stop', State>>> = {
  new: { run: 'running', stop: 'stopped' },
  running: { return: 'returned', stop: 'stopping' },
  stopping: { return: 'stopped' },
  returned: { stop: 'stopped' },
  stopped: {},
};

/** One call of the app that makes several packets, or that can be aborted or followed. */
export class Call implements Owner {
  ticket?: Ticket;

  private state: State = 'new';

  private readonly transfers = new Map<string | undefined, Transfer>();

  private readonly queued = new Set<Outgoing>();

  /** Its place in the queue, until its first packet takes it. */
  private place?: Outgoing;

  /** Why nothing more may be sent. */
  private stoppedBy?: Failure;

  /** The first failure that the app's promise is to tell of. */
  private rejection?: Error;

  /** The first failure of any kind. */
  private error?: Error;

  private unwatch?: () => void;

  constructor(
    private readonly port: CallPort,
    private readonly options: CallOptions,
  ) {}

  /** Takes a place at once, so that compressing or reading a file does not reorder calls. */
  run<T>(work: (call: Call) => Promise<T>): Promise<T> {
    const { port } = this;
    const { signal, observer, onDelivery, destinations = [] } = this.options;
    this.go('run');
    port.live.add(this);
    if (onDelivery) this.ticket = port.rules.tickets.open(destinations, (each) => this.tell(each));
    port.rules.reserve((this.place = this.newMessage()));
    this.unwatch = onAbort(
      signal,
      () => this.isAllWritten || this.stop({ reason: Aborted, cause: signal!.reason }),
    );
    return port.track(this.perform(work), !observer);
  }

  /** Counts work on a stream that outlives `run()`, such as a write, towards flushes. */
  track<T>(work: Promise<T>): Promise<T> {
    return this.port.track(work, true);
  }

  send(content: Content): Promise<void> {
    const { errors, outbox } = this.port;
    const { signal, observer } = this.options;
    const transfer = this.transferOf(content);
    if (this.stoppedBy) {
      this.yieldPlace();
      const error = this.describe(this.stoppedBy, transfer, content);
      return Promise.reject(this.rejection ?? errors.toRejection(error));
    }
    const message = this.place ?? this.newMessage();
    this.place = undefined;
    message.transfer = transfer;
    message.shallow = content.role === Role.Chunk || !!(signal ?? observer?.written);
    message.idStamp = this.stampOf(content.role);
    transfer.unwritten += 1;
    return outbox.send(content, message);
  }

  /** Gives up its place in the queue, if no packet has taken it. */
  yieldPlace(): void {
    const { place } = this;
    if (!place) return;
    this.place = undefined;
    this.port.rules.withdraw(place);
    this.queued.delete(place);
  }

  /** Takes back all that is queued, and keeps what was written from being sent again. */
  cancel(error: Error): void {
    this.rejection = error;
    this.error ??= this.describe(this.stoppedBy ?? { reason: SendRefused, cause: error });
    this.transfers.forEach((transfer) => {
      transfer.isReported = true;
      this.break(transfer);
    });
    this.stop({ reason: Aborted, cause: error });
  }

  /** Our SID is gone. A stock peer that hears of that ends its readers, though nothing was lost. */
  rejoined(): void {
    const stock = this.port.rules.roster.expected().filter(({ epoch }) => !epoch);
    for (const transfer of this.transfers.values()) {
      const { destinations } = transfer.first;
      const identities = stock
        .map(({ identity }) => identity)
        .filter((identity) => !destinations.length || destinations.includes(identity));
      if (!transfer.isBeingRead || !identities.length) continue;
      const error = this.describe({ reason: Unconfirmed, identities }, transfer);
      this.report(transfer, error, this.isAwaited);
      this.doubt(error, identities);
    }
  }

  written(message: Outgoing): void {
    message.transfer!.written += 1;
    message.transfer!.unwritten -= 1;
    this.queued.delete(message);
    this.options.observer?.written?.();
    this.review();
  }

  /** A stream that some receivers may have lost a part of is ended for those, ahead of its own trailer. */
  lacking(message: Outgoing, identities: readonly string[]): void {
    const transfer = message.transfer!;
    const fresh = identities.filter((identity) => !transfer.cutOff.has(identity));
    if (!transfer.isChunked || !fresh.length) return;
    fresh.forEach((identity) => transfer.cutOff.add(identity));
    this.port.rules.interject(transfer.abortTrailer().bytes, fresh);
  }

  failed(message: Outgoing, failure: Failure): void {
    const { transfer, content, released } = message;
    this.queued.delete(message);
    if (!transfer) {
      this.place = undefined;
      return this.stop(failure);
    }
    const error = this.describe(failure, transfer, content);
    const rejection = this.rejection ?? this.port.errors.toRejection(error);
    const goesOn = this.goesOnWithout(message, failure);
    const rejectsLater = !goesOn && [...this.queued].some((each) => !each.released);
    if (!released) message.reject(rejection);
    this.report(transfer, error, this.isAwaited || !released || rejectsLater, message);
    if (goesOn) return this.doubt(error, failure.identities ?? []);
    this.error ??= error;
    this.rejection = rejection;
    this.break(transfer);
    this.stop(failure);
  }

  private get isAwaited(): boolean {
    return this.state === 'running' || this.state === 'stopping';
  }

  private go(event: keyof (typeof TRANSITIONS)[State]): void {
    this.state = TRANSITIONS[this.state][event] ?? this.state;
  }

  private async perform<T>(work: (call: Call) => Promise<T>): Promise<T> {
    let result: T;
    try {
      result = await work(this);
    } catch (error) {
      // It may be a file that cannot be read, whose receivers must not wait for the rest.
      this.cancel(error as Error);
      throw error;
    } finally {
      this.go('return');
      this.yieldPlace();
      this.review();
    }
    if (this.rejection) throw this.rejection;
    return result;
  }

  /** Lets go once nothing more of it can be written. */
  private review(): void {
    const isOpen = [...this.transfers.values()].some(({ state }) => state === 'open');
    if (this.isAwaited || this.queued.size || isOpen) return;
    this.unwatch?.();
    this.port.live.delete(this);
    if (!this.ticket) return;
    const { tickets } = this.port.rules;
    if (this.state === 'returned' && this.hasLeft) tickets.seal(this.ticket);
    else tickets.fail(this.ticket);
  }

  private get isAllWritten(): boolean {
    const complete = [...this.transfers.values()].filter(({ state }) => state === 'complete');
    return !this.queued.size && complete.length >= (this.options.streams ?? 1);
  }

  private get hasLeft(): boolean {
    return [...this.transfers.values()].some(({ written }) => written > 0);
  }

  private describe(failure: Failure, transfer?: Transfer, content = transfer?.first): Error {
    const { sentAt } = this.options;
    const subject = { content, topic: transfer?.first.topic, sentAt, hasLeft: this.hasLeft };
    return this.port.errors.describe(failure, subject);
  }

  private report(transfer: Transfer, error: Error, isAwaited: boolean, message?: Outgoing): void {
    const { observer } = this.options;
    const isFirst = !transfer.isReported;
    transfer.isReported = true;
    if (!observer) this.port.failed(message, error, isFirst && !isAwaited);
    else if (isFirst) observer.failed?.(error);
  }

  /** It goes on, though these receivers may lack a part of it. */
  private doubt(error: Error, identities: string[]): void {
    this.error ??= error;
    // An observer decides for itself what a doubt means.
    if (this.isAwaited && !this.options.observer) this.rejection ??= error;
    if (this.ticket) this.port.rules.tickets.fail(this.ticket, identities);
  }

  private tell(progress: Progress): void {
    // Later, when a failure that ended the ticket has been described in full.
    this.port.later(() => {
      if (progress.state === 'failed') {
        this.error ??= this.describe(
          this.stoppedBy ?? { reason: this.hasLeft ? Unconfirmed : Disconnected },
        );
      }
      this.options.onDelivery!(progress, progress.state === 'failed' ? this.error : undefined);
    });
  }

  private newMessage(): Outgoing {
    const message = new Outgoing(this);
    this.queued.add(message);
    return message;
  }

  private transferOf(content: Content): Transfer {
    let transfer = this.transfers.get(content.streamId);
    if (!transfer) {
      transfer = new Transfer(content, this.options.messageId !== undefined);
      this.transfers.set(content.streamId, transfer);
    }
    if (content.role === Role.Trailer && transfer.state === 'open') transfer.state = 'complete';
    return transfer;
  }

  private stampOf(role: Role): Outgoing['idStamp'] {
    const { messageId, streams = 1 } = this.options;
    if (messageId === undefined || role === Role.Chunk) return undefined;
    const id = hashMessageId(messageId);
    const transfers = [...this.transfers.values()];
    if (role === Role.Whole) return { id, part: Part.Whole };
    if (role === Role.Header) return { id, part: transfers.length > 1 ? Part.Further : Part.First };
    const isLast = transfers.filter(({ state }) => state === 'complete').length === streams;
    return isLast ? { id, part: Part.Last } : undefined;
  }

  /** Whether the stream can go on for anyone, once those who may lack a part of it are cut off. */
  private goesOnWithout(message: Outgoing, { reason, identities }: Failure): boolean {
    const { isChunked, state, cutOff, first } = message.transfer!;
    if (reason !== Unconfirmed) return false;
    if (!isChunked || identities?.length === 0) return true;
    if (!identities || state === 'broken') return false;
    this.lacking(message, identities);
    const everyone = this.port.rules.roster.expected().map(({ identity }) => identity);
    const addressees = first.destinations.length ? first.destinations : everyone;
    return addressees.some((identity) => !cutOff.has(identity));
  }

  private stop(failure: Failure): void {
    if (this.stoppedBy) return;
    this.stoppedBy = failure;
    this.go('stop');
    this.transfers.forEach((transfer) => transfer.state === 'open' && this.break(transfer));
    this.queued.forEach((message) => this.port.rules.withdraw(message, failure));
    this.review();
  }

  private break(transfer: Transfer): void {
    if (transfer.state === 'broken') return;
    transfer.state = 'broken';
    if (!transfer.isChunked || !transfer.written) return;
    this.port.later(() => this.port.insist(transfer.abortTrailer()));
  }
}

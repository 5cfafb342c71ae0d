import type { Failure } from '../core/Failure';
import { Message } from '../core/Message';
import type { IdStamp } from '../core/wire/messageId';
import type { Transfer } from './Transfer';
import type { Content } from './ports';

/** Answers for a message: a `Call`, or the `Outbox` for a lone packet. */
export interface Owner {
  readonly ticket?: object;
  written(message: Outgoing): void;
  lacking?(message: Outgoing, identities: readonly string[]): void;
  failed(message: Outgoing, failure: Failure): void;
}

/** A message with its caller's promise. */
export class Outgoing extends Message {
  shallow = false;

  idStamp: IdStamp | undefined = undefined;

  /** Unset while it only keeps a place. */
  content?: Content = undefined;

  transfer?: Transfer = undefined;

  /** What its promise rejects with. */
  private error?: Error = undefined;

  private settle?: (error?: Error) => void = undefined;

  constructor(private readonly owner: Owner) {
    super();
  }

  get withdrawn(): boolean {
    return !!this.transfer?.isWithdrawn;
  }

  get ticket(): object | undefined {
    return this.owner.ticket;
  }

  /** Its caller's promise. Nothing if that would be resolved already. */
  outcome(): Promise<void> | undefined {
    if (this.error) return Promise.reject(this.error);
    if (this.released) return undefined;
    return new Promise((resolve, reject) => {
      this.settle = (error) => (error ? reject(error) : resolve());
    });
  }

  reject(error: Error): void {
    this.error = error;
    this.settle?.(error);
    this.settle = undefined;
  }

  onReleased(): void {
    this.settle?.();
    this.settle = undefined;
  }

  onWritten(): void {
    this.owner.written(this);
  }

  onLacking(identities: readonly string[]): void {
    this.owner.lacking?.(this, identities);
  }

  onFailed(failure: Failure): void {
    this.owner.failed(this, failure);
  }
}

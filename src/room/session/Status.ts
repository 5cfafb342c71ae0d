import type { Message } from '../core/Message';
import type { Driver } from './Driver';

/** Where one message stands. Each addressee is in one of the three lists. */
export interface Progress {
  /** `accepted`: the server has read it. */
  state: 'queued' | 'written' | 'accepted' | 'failed';
  /** Addressees whose app was handed all of it. */
  confirmed: readonly string[];
  /** Addressees that will never confirm it. They may still have received it. */
  unconfirmed: readonly string[];
  /** Addressees that may still confirm it. */
  pending: readonly string[];
  /** Whether this is the last status of the message. */
  done: boolean;
}

const UNCONFIRMED = -1;

/** Combines what is known of each packet of a call into one `Progress` for its `onDelivery`. */
export class Status {
  private state: Progress['state'] = 'queued';

  /** By addressee: how many of the call's streams it has yet to confirm, or `UNCONFIRMED`. */
  private readonly left = new Map<string, number>();

  private readonly watched = new Set<Message>();

  private readonly unaccepted = new Set<Message>();

  private isAllWritten = false;

  private isDone = false;

  private isDue = false;

  private lastSummary = '';

  constructor(
    private readonly driver: Driver,
    private readonly streams: number,
    addressees: readonly string[],
    private readonly onProgress: (progress: Progress) => void,
  ) {
    this.address(addressees);
    const first = this.progress();
    driver.later(() => this.notify(first));
  }

  address(identities: readonly string[]): void {
    for (const identity of identities)
      if (!this.left.has(identity)) this.left.set(identity, this.streams);
  }

  /** `isLast`: the packet completes a stream, or is all of the message. */
  judged(identity: string, hasIt: boolean, isLast: boolean): void {
    const left = this.left.get(identity) ?? this.streams;
    if (this.isDone || left <= 0 || (hasIt && !isLast)) return;
    this.left.set(identity, hasIt ? left - 1 : UNCONFIRMED);
    this.update();
  }

  watch(message: Message, stage: 'begun' | 'accepted' | 'ended'): void {
    if (stage === 'begun') [this.watched, this.unaccepted].forEach((set) => set.add(message));
    else this.unaccepted.delete(message);
    if (stage === 'ended') this.watched.delete(message);
    this.update();
  }

  allWritten(): void {
    this.isAllWritten = true;
    this.update();
  }

  /** Marks the message as failed. Unless `isFinal`, updates continue for the other addressees. */
  fail(isFinal: boolean): void {
    if (this.isDone) return;
    this.state = 'failed';
    this.update();
    this.isDone = isFinal;
  }

  /** Schedules one callback for all changes, since one Ack can settle many packets. */
  private update(): void {
    if (this.isDue || this.isDone) return;
    this.isDue = true;
    this.driver.later(() => {
      this.isDue = false;
      if (this.isAllWritten && (this.state === 'queued' || this.state === 'written'))
        this.state = this.unaccepted.size ? 'written' : 'accepted';
      this.isDone ||= this.isAllWritten && !this.watched.size;
      this.notify(this.progress());
    });
  }

  private notify(progress: Progress): void {
    const { state, confirmed, pending, unconfirmed, done } = progress;
    const summary = `${state} ${confirmed.length} ${unconfirmed.length} ${pending.length} ${done}`;
    if (summary !== this.lastSummary) this.onProgress(progress);
    this.lastSummary = summary;
  }

  private progress(): Progress {
    const { state, isDone: done } = this;
    const lists = {
      confirmed: [] as string[],
      unconfirmed: [] as string[],
      pending: [] as string[],
    };
    this.left.forEach((left, identity) => {
      const isOpen = left > 0 && !done;
      lists[isOpen ? 'pending' : left ? 'unconfirmed' : 'confirmed'].push(identity);
    });
    return { state, ...lists, done };
  }
}

import { Role, begins } from '../core/Message';
import { trim } from '../core/bounded';
import { MAX_IDS, MAX_IDS_PER_SENDER, REMEMBER_IDS } from '../core/limits';
import { Part } from '../core/wire/messageId';
import type { Incoming } from './ports';

interface Sender {
  /** When to forget each message that the app got whole, soonest first. */
  readonly seen: Map<number, number>;
  /** The messages that have begun and have lost nothing so far. */
  readonly begun: Set<number>;
  /** The messages whose latest first header was a duplicate, so that their attachments are too. */
  readonly repeated: Set<number>;
  /** The message that each open stream is part of. */
  readonly streams: Map<string, { key: number; isRepeat: boolean }>;
}

/** The key includes the content's digest: the same id with other content is another message. */
const keyOf = ({ frame, digest = 0 }: Incoming): number => frame!.id! - digest;

const sizeOf = ({ seen, begun, repeated, streams }: Sender): number =>
  seen.size + begun.size + repeated.size + streams.size;

/**
 * Detects duplicates of messages that have a `messageId`. It keeps them by identity, so a resend is
 * recognised after the sender has reloaded its page.
 */
export class Deduplicator {
  /** By identity, least recently active first, which is the order of eviction. */
  private readonly senders = new Map<string, Sender>();

  private count = 0;

  /** Takes a packet on its way to the app, and returns whether to drop it. */
  isRepeat(packet: Incoming, now: number): boolean {
    const { identity, role, streamId = '', frame } = packet;
    const sender = this.senders.get(identity);
    if (!begins(packet)) {
      const isRepeat = !!sender?.streams.get(streamId)?.isRepeat;
      if (isRepeat && role === Role.Trailer)
        this.change(identity, now, (s) => s.streams.delete(streamId));
      return isRepeat;
    }
    if (!frame?.id || (sender?.seen.get(keyOf(packet)) ?? 0) <= now) return false;
    // An attachment that was buffered for a handler can come after the trailer that completed its
    // own message. That does not make it a duplicate.
    if (frame.part === Part.Further && !sender!.repeated.has(keyOf(packet))) return false;
    this.change(identity, now, ({ repeated, streams }) => {
      if (frame.part === Part.First) repeated.add(keyOf(packet));
      if (role === Role.Header) streams.set(streamId, { key: 0, isRepeat: true });
    });
    return true;
  }

  /** Notes a packet that was no repeat, and whether the app got it. */
  note(packet: Incoming, isTaken: boolean, now: number): void {
    const { identity, role, streamId = '', frame, isAbort } = packet;
    const key = begins(packet)
      ? frame?.id && keyOf(packet)
      : this.senders.get(identity)?.streams.get(streamId)?.key;
    if (!key || (isTaken && role === Role.Chunk)) return;
    this.change(identity, now, ({ seen, begun, repeated, streams }) => {
      const part = frame?.id ? (frame.part ?? Part.Whole) : undefined;
      if (isTaken && role === Role.Header) streams.set(streamId, { key, isRepeat: false });
      else streams.delete(streamId);
      if (part === Part.First) repeated.delete(key);
      if (part === Part.Further && !isTaken) seen.delete(key);
      if (!isTaken || isAbort) begun.delete(key);
      else if (part === Part.First) begun.add(key);
      else if (part === Part.Whole || (part === Part.Last && begun.delete(key)))
        seen.set(key, now + REMEMBER_IDS);
    });
  }

  /**
   * Forgets this sender's unfinished messages. They may have lost a part, so a retry must get
   * through.
   */
  interrupt(identity: string, now: number): void {
    if (!this.senders.has(identity)) return;
    this.change(identity, now, ({ begun, streams }) => [begun, streams].forEach((t) => t.clear()));
  }

  clear(): void {
    this.senders.clear();
    this.count = 0;
  }

  /** Changes a sender's tables, and keeps all of them within their bounds. */
  private change(identity: string, now: number, change: (sender: Sender) => void): void {
    const { senders } = this;
    const sender = senders.get(identity) ?? {
      seen: new Map(),
      begun: new Set(),
      repeated: new Set(),
      streams: new Map(),
    };
    senders.delete(identity);
    this.count -= sizeOf(sender);
    for (const [key, until] of sender.seen) {
      if (until > now) break;
      sender.seen.delete(key);
    }
    change(sender);
    for (const table of [sender.seen, sender.begun, sender.repeated, sender.streams])
      trim(table, MAX_IDS_PER_SENDER);
    this.count += sizeOf(sender);
    for (const [oldest, tables] of senders) {
      if (this.count + senders.size < MAX_IDS) break;
      this.count -= sizeOf(tables);
      senders.delete(oldest);
    }
    senders.set(identity, sender);
  }
}

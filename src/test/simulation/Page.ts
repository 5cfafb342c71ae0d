import { DataDeliveryErrorReason } from '../../room/core/Failure';
import { type Content, Purpose, Role } from '../../room/core/Message';
import type { DataFlushResult } from '../../room/core/events';
import { Departure } from '../../room/core/peers/Peer';
import type { Call } from '../../room/session/Call';
import { Deduplicator } from '../../room/session/Deduplicator';
import { Session } from '../../room/session/Session';
import { SenderStatus, type Notice } from '../../room/session/ports';
import type { Traits } from './Connection';
import { type Kind, Member, type Report, type Sent } from './Member';
import { Readers } from './Readers';
import type { World } from './World';
import { type Packet, seal, userPacket } from './packet';

/** Larger messages stand for those that do not list their own destinations. */
const MAX_USER_SIZE = 1000;

/** Stands for a DataDeliveryError. `sentAt` carries the serial number. */
type Described = Report & { sentAt?: number };

export interface StreamOptions extends Pick<Sent, 'messageId' | 'content'> {
  attachments?: number;
  chunks?: number;
  size?: number;
  isTracked?: boolean;
}

export interface Flush {
  /** All that the page had published by then. */
  readonly before: Sent[];
  readonly calledAt: number;
  settledAt?: number;
  result?: DataFlushResult;
  rejection?: Report;
}

/** An app on one `connect()`: the real session, with a fake clock, transport and E2EE worker. */
export class Page extends Member {
  readonly session: Session<Packet>;

  readonly readers: Readers;

  readonly flushes: Flush[] = [];

  /** The streams that it has opened with `write()` and not closed. */
  readonly writers = new Set<{ first: Sent; write(): Promise<void>; close(): void }>();

  /** When it called `disconnect()`, if the drain then ran its course. */
  drainedAt?: number;

  /** When its session ended, and whether the app was gone by then and heard no report. */
  endedAt = Infinity;

  isUnloaded = false;

  /** When it was last granted `canPublishData`. Infinity while it lacks that. */
  mutedUntil: number;

  key: 'right' | 'wrong' | 'none' = 'right';

  private workerBusyUntil = 0;

  private readonly tries = new Set<Sent>();

  constructor(world: World, identity: string, kind: Kind, latency: number, traits: Traits) {
    super(world, identity, kind, latency, {
      mute: kind === 'mute',
      hidden: kind === 'hidden',
      ...traits,
    });
    const { connection } = this;
    const { clock, settings } = world;
    this.readers = new Readers(world, this);
    this.mutedUntil = kind === 'mute' ? Infinity : -Infinity;
    this.session = connection.listener = new Session<Packet>(
      {
        clock: {
          now: () => clock.now() + connection.skew,
          after: (delay, run) => clock.after(delay, run),
          nextTask: (run) => clock.nextTask(run),
        },
        transport: connection,
        random: () => 1 + Math.floor(world.random() * 0xfffffffe),
        log: (event, facts) => world.trace?.(`${identity} ${event}`, facts),
        deduplicator: new Deduplicator(),
        cipher: {
          exists: () => !!settings.isEncrypted,
          isEnabled: () => !!settings.isEncrypted,
          encrypt: (secret) => this.inWorker(() => this.key !== 'none' && seal(secret)),
          decrypt: (packet) =>
            this.inWorker(() => this.key === 'right' && { ...packet, isEncrypted: false }),
        },
        errors: {
          describe: (failure, subject) =>
            ({
              ...failure,
              hasLeft: !!subject?.hasLeft,
              sentAt: subject?.sentAt ?? subject?.content?.sentAt,
            }) as any,
          toRejection: (error) => error,
          tooLarge: (message) => new Error(message),
        },
        app: {
          senderStatus: (from) =>
            connection.roster.has(from) ? SenderStatus.Known : SenderStatus.Unannounced,
          readiness: (packet) => this.readers.readiness(packet),
          preview: () => {},
          deliver: (packet) => this.deliver(packet),
          tell: (notice) => this.hearOf(notice),
        },
      },
      { ...settings, repair: kind !== 'stock' },
    );
  }

  /** For tests of bounds. */
  get rules() {
    return this.session['driver'].rules as any;
  }

  // Sending

  publish(destinations: string[] = [], size = 20, facts?: Partial<Sent>) {
    const message = this.record(destinations, facts);
    return this.follow(message, this.session.send(this.contentOf(message, size)));
  }

  chat() {
    return this.publish([], 20, { isChat: true });
  }

  /** Publishes with a signal and an `onDelivery`. */
  track(destinations: string[] = [], messageId?: string, content = 1) {
    const message = this.record(destinations, { isTracked: true, messageId, content });
    const sent = this.callFor(message).run((call) => {
      call.identify(content);
      return call.send(this.contentOf(message, 20));
    });
    return this.follow(message, sent);
  }

  /** Sends a stream and its attachments, and follows them as one message. */
  stream(destinations: string[] = [], options: StreamOptions = {}) {
    const { attachments = 0, chunks = 2, size = 2000, content = 1, ...facts } = options;
    const first = this.recordHeader(destinations, { content, streams: 1 + attachments, ...facts });
    const { messageId } = first;
    first.isOutOfLine = [...this.tries].some((each) => each.messageId === messageId);
    if (messageId) this.tries.add(first);
    const sent = this.callFor(first).run(async (call) => {
      call.identify(content);
      if (messageId) await call.followEarlierTry();
      const writes = [call.send(this.contentOf(first, 200))];
      for (let i = 0; i <= attachments; i++) {
        if (i) writes.push(this.sendPart(call, first, Role.Header, i));
        for (let j = 0; j < chunks; j++)
          writes.push(this.sendPart(call, first, Role.Chunk, i, size));
        writes.push(this.sendPart(call, first, Role.Trailer, i));
      }
      await Promise.all(writes);
    });
    return this.follow(
      first,
      sent.finally(() => this.tries.delete(first)),
    );
  }

  /** Opens a stream that stays open, as `streamText()` does. */
  write(destinations: string[] = [], size = 200) {
    const first = this.recordHeader(destinations, { streams: 1 });
    const call = this.callFor(first);
    const opened = call.run(() => call.send(this.contentOf(first, 200)));
    const send = async (role: Role): Promise<void> => {
      if (!first.released) return opened.then(() => send(role)).catch(() => {});
      const sent = call.track(this.sendPart(call, first, role, 0, size));
      return sent.catch((error) => this.noteFailure(error, false));
    };
    const writer = {
      first: this.follow(first, opened),
      write: () => send(Role.Chunk),
      close: () => void (this.writers.delete(writer) && send(Role.Trailer)),
    };
    this.writers.add(writer);
    return writer;
  }

  /** As `performRpc()`, but nobody answers: it is given up at its deadline. */
  request(callee: string, timeout: number) {
    const { clock, members } = this.world;
    const isOutOfLine = members.some(({ kind }) => kind === 'agent');
    const message = this.record([callee], { deadline: clock.now() + timeout, isOutOfLine });
    const giveUp = () => {
      if (message.abortedAt) return;
      message.abortedAt = clock.now();
      call.cancel(new Error('given up'));
    };
    const failed = ({ reason }: any) => reason === DataDeliveryErrorReason.Unconfirmed || giveUp();
    const observer = { written: () => {}, failed };
    const call = this.session.call({ observer, purpose: Purpose.Rpc, destinations: [callee] });
    call.deadline = message.deadline! + this.connection.skew;
    clock.after(timeout, giveUp);
    call.run(() => call.send(this.contentOf(message, 20))).catch(() => {});
    return Object.assign(message, { released: true, abort: giveUp });
  }

  flush() {
    const { clock } = this.world;
    const flush: Flush = { before: [...this.sent], calledAt: clock.now() };
    this.flushes.push(flush);
    this.session.flush(new AbortController().signal).then(
      (result) => Object.assign(flush, { result, settledAt: clock.now() }),
      (rejection) => Object.assign(flush, { rejection, settledAt: clock.now() }),
    );
    return flush;
  }

  // What else an app does, and what is done to it

  setHandler(isRegistered: boolean) {
    this.readers.hasHandler = isRegistered;
    if (isRegistered) this.session.wake();
  }

  setKey(key: Page['key']) {
    this.key = key;
    if (this.world.settings.isEncrypted) this.troubles.set('key', key !== 'right');
  }

  occupyWorker(duration: number) {
    this.workerBusyUntil = this.world.clock.now() + duration;
    if (this.world.settings.isEncrypted) this.troubles.last(duration);
  }

  /** The server changes `canPublishData` now, and the page hears of it after `delay`. */
  permit(canPublish: boolean, delay = 0) {
    this.kind = 'mute';
    this.mutedUntil = canPublish ? this.world.clock.now() : Infinity;
    this.connection.setTraits({ mute: !canPublish }, delay);
  }

  /** As `disconnect()`. */
  async drainAndLeave() {
    const at = this.beginToLeave();
    if (this.session.needsDrain) await this.session.drain();
    if (!this.session.isEnded) this.drainedAt = at;
    this.leave();
  }

  /** Without a drain. `Removed`: the server throws it out. `Lost`: it dies without a word. */
  leave(how = Departure.Left) {
    if (this.session.isEnded) return;
    this.beginToLeave();
    this.endedAt = this.world.clock.now();
    if (how === Departure.Left) this.session.stop();
    this.session.end(false);
    this.connection.hangUp(how);
  }

  unload(how = Departure.Left) {
    this.isUnloaded ||= !this.session.isEnded;
    this.leave(how);
  }

  private beginToLeave() {
    this.troubles.set('gone', true);
    return (this.leftAt = Math.min(this.leftAt, this.world.clock.now()));
  }

  private deliver(packet: Packet) {
    const { identity, id, frame, streamId } = packet;
    if (!this.readers.take(packet)) return;
    this.hear(identity, {
      id: id!,
      isRepair: !!frame?.to,
      isNamed: this.connection.introduced.has(identity),
      hasWaited: this.readers.late.has(streamId),
    });
  }

  private hearOf(notice: Notice) {
    if (notice.type === 'failed') return this.noteFailure(notice.error, true);
    const { identity, type } = notice;
    const { introduced, roster } = this.connection;
    // The room can bring back only a participant that it once had.
    if (type === 'returned')
      return void (introduced.has(identity) && roster.set(identity, notice.sid));
    const isWholeStream = type === 'gap' && notice.isWholeStream;
    if (type === 'gap') this.hear(identity, { gap: notice.count, isWholeStream });
    if (type === 'undecryptable') this.hear(identity, { gap: 1, isUndecryptable: true });
    if (!isWholeStream) this.readers.break(identity);
  }

  private callFor(message: Sent) {
    const { serial, destinations, messageId, statuses, streams, isTracked } = message;
    const controller = new AbortController();
    message.abort = () => {
      message.abortedAt ??= this.world.clock.now();
      controller.abort('aborted');
    };
    return this.session.call({
      signal: controller.signal,
      sentAt: serial,
      destinations,
      messageId,
      streams,
      onDelivery: isTracked ? (status) => void statuses.push(status) : undefined,
    });
  }

  private recordHeader(destinations: string[], facts: Partial<Sent>) {
    const first = this.record(destinations, { isTracked: true, ...facts });
    const part = { role: Role.Header, streamId: `${first.serial}.0` };
    return Object.assign(first, { stream: [first], part });
  }

  private sendPart(call: Call, first: Sent, role: Role, index: number, size = 200) {
    const { destinations, failures, stream, serial } = first;
    const part = { role, streamId: `${serial}.${index}` };
    const message = this.record(destinations, { failures, stream, part, released: true });
    stream!.push(message);
    return call.send(this.contentOf(message, size));
  }

  private contentOf({ serial, destinations, part, isChat }: Sent, size: number): Content {
    const isUser = !part && size <= MAX_USER_SIZE;
    const bytes = userPacket(serial, size, isUser ? destinations : []);
    return {
      bytes,
      destinations,
      selfAddressed: isUser,
      isUser,
      role: Role.Whole,
      purpose: isChat ? Purpose.Chat : Purpose.Data,
      sentAt: serial,
      plaintext: this.world.settings.isEncrypted ? bytes : undefined,
      ...part,
    };
  }

  private follow(message: Sent, sent: Promise<void>) {
    sent.then(
      () => (message.released = true),
      (error) => this.noteFailure(error, false),
    );
    return message;
  }

  private noteFailure(error: unknown, isEvent: boolean) {
    const { sentAt, ...report } = error as Described;
    if (sentAt === undefined) return;
    const { failures, stream } = this.world.messages[sentAt];
    this.world.trace?.(`${this.identity} is told of ${sentAt}`, report);
    // Each write to a broken stream rejects.
    if (!isEvent && stream && failures.length) return;
    failures.push({ ...report, isEvent, at: this.world.clock.now() });
  }

  /** Jobs end in any order, which a custom E2EE manager is free to do. */
  private async inWorker<T>(job: () => T | false) {
    const { clock, random } = this.world;
    const delay = Math.max(0, this.workerBusyUntil - clock.now()) + 5 * random();
    await new Promise<void>((resolve) => clock.after(delay, resolve));
    return job() || Promise.reject('no such key');
  }
}

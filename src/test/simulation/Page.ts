import { type Content, Purpose, Role } from '../../room/core/Message';
import type { DataFlushResult } from '../../room/core/events';
import { Departure } from '../../room/core/peers/Peer';
import { Repeats } from '../../room/session/Repeats';
import { Session } from '../../room/session/Session';
import { Acquaintance, Reception, type Tidings } from '../../room/session/ports';
import type { Traits } from './Connection';
import { type Kind, Member, type Report, type Sent } from './Member';
import type { World } from './World';
import { type Packet, seal, userPacket } from './packet';

/** Larger messages stand for those that do not list their own destinations. */
const MAX_USER_SIZE = 1000;

/** Stands for a DataDeliveryError. `sentAt` carries the serial number. */
type Described = Report & { sentAt?: number };

/** An app on one `connect()`: the real session, with a fake clock, transport and E2EE worker. */
export class Page extends Member {
  readonly session: Session<Packet>;

  readonly flushes: Array<{ before: Sent[]; result?: DataFlushResult; isRejected?: boolean }> = [];

  /** When it called `disconnect()`, if the drain then ran its course. */
  drainedAt?: number;

  hasWrongKey = false;

  private workerBusyUntil = 0;

  private readonly reading = new Map<string, Sent[]>();

  constructor(world: World, identity: string, kind: Kind, latency: number, traits: Traits) {
    super(world, identity, kind, latency, { ...traits, mute: kind === 'mute' });
    const { connection } = this;
    this.session = connection.listener = new Session<Packet>(
      {
        clock: world.clock,
        transport: connection,
        random: () => 1 + Math.floor(world.random() * 0xfffffffe),
        log: (event, facts) => world.trace?.(`${identity} ${event}`, facts),
        repeats: new Repeats(),
        cipher: {
          exists: () => !!world.settings.isEncrypted,
          isEnabled: () => !!world.settings.isEncrypted,
          encrypt: (secret) => this.inWorker(() => seal(secret)),
          decrypt: (packet) =>
            this.inWorker(() => {
              if (this.hasWrongKey) throw 'wrong key';
              return { ...packet, isEncrypted: false };
            }),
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
          acquaintance: (from) =>
            connection.roster.has(from) ? Acquaintance.Settled : Acquaintance.Awaited,
          reception: (packet) => this.reception(packet),
          overhear: () => {},
          deliver: (packet) => this.deliver(packet),
          tell: (tidings) => this.hearOf(tidings),
        },
      },
      { ...world.settings, repair: kind !== 'stock' },
    );
  }

  /** For tests of bounds. */
  get rules() {
    return this.session['driver'].rules as any;
  }

  publish(destinations: string[] = [], size = 20) {
    const message = this.record(destinations);
    return this.follow(message, this.session.send(this.contentOf(message, size)));
  }

  /** Publishes with a signal and an `onDelivery`. */
  track(destinations: string[] = [], messageId?: string) {
    const message = Object.assign(this.record(destinations), { isTracked: true, messageId });
    return this.follow(
      message,
      this.callFor(message).run((call) => call.send(this.contentOf(message, 20))),
    );
  }

  /** Sends a stream of four packets, and follows it as one message. */
  stream(destinations: string[] = []) {
    const roles = [Role.Header, Role.Chunk, Role.Chunk, Role.Trailer];
    const parts = roles.map(() => this.record(destinations));
    const [first] = parts;
    parts.forEach((part) =>
      Object.assign(part, { failures: first.failures, stream: parts, released: part !== first }),
    );
    first.isTracked = true;
    const streamId = `${first.serial}`;
    parts.forEach((part, i) => (part.part = { role: roles[i], streamId }));
    const sent = this.callFor(first).run(async (call) => {
      await Promise.all(
        parts.map((part, i) =>
          call.send({ ...this.contentOf(part, 2000), role: roles[i], streamId }),
        ),
      );
    });
    return this.follow(first, sent);
  }

  flush() {
    const flush: Page['flushes'][number] = { before: [...this.sent] };
    this.flushes.push(flush);
    this.session.flush(new AbortController().signal).then(
      (result) => (flush.result = result),
      () => (flush.isRejected = true),
    );
    return flush;
  }

  occupyWorker(duration: number) {
    this.workerBusyUntil = this.world.clock.now() + duration;
  }

  /** As `disconnect()`. */
  async drainAndLeave() {
    const at = this.world.clock.now();
    this.hasLeft = true;
    if (this.session.needsDrain) await this.session.drain();
    if (!this.session.isEnded) this.drainedAt = at;
    this.leave();
  }

  /** As when the page unloads, or the server throws it out. */
  leave(how = Departure.Left) {
    if (this.session.isEnded) return;
    this.hasLeft = true;
    if (how === Departure.Left) this.session.stop();
    this.session.end(false);
    this.connection.hangUp(how);
  }

  private reception({ role, streamId }: Packet) {
    const isOrphan = role !== Role.Whole && role !== Role.Header && !this.reading.has(streamId!);
    return isOrphan ? Reception.Never : Reception.Now;
  }

  private deliver({ identity, id, frame, role, streamId, isAbort }: Packet) {
    if (isAbort) this.breakStreams(identity, streamId);
    if (id === undefined) return;
    this.hear(identity, {
      id,
      isRepair: !!frame?.to,
      isNamed: this.connection.roster.has(identity),
    });
    if (role === Role.Header) this.reading.set(streamId!, this.world.messages[id].stream!);
    if (role === Role.Trailer) this.reading.delete(streamId!);
  }

  private hearOf(tidings: Tidings) {
    if (tidings.type === 'failed') return this.noteFailure(tidings.error);
    const { identity } = tidings;
    if (tidings.type === 'returned') return void this.connection.roster.set(identity, tidings.sid);
    if (tidings.type === 'gap') this.hear(identity, { gap: tidings.count });
    if (tidings.type === 'undecryptable') this.hear(identity, { gap: 1 });
    if (tidings.type !== 'gap' || !tidings.isWholeStream) this.breakStreams(identity);
  }

  private breakStreams(sender: string, onlyId?: string) {
    for (const [id, stream] of this.reading) {
      if (stream[0].from.identity !== sender || id !== (onlyId ?? id)) continue;
      this.reading.delete(id);
      this.broken.add(stream);
    }
  }

  private callFor(message: Sent) {
    const { serial, destinations, messageId, statuses } = message;
    const controller = new AbortController();
    message.abort = () => controller.abort('aborted');
    const onDelivery = (status) => void statuses.push(status);
    return this.session.call({
      signal: controller.signal,
      sentAt: serial,
      destinations,
      messageId,
      onDelivery,
    });
  }

  private contentOf({ serial, destinations }: Sent, size: number): Content {
    const isUser = size <= MAX_USER_SIZE;
    const bytes = userPacket(serial, size, isUser ? destinations : []);
    const secret = this.world.settings.isEncrypted ? bytes : undefined;
    return {
      bytes,
      destinations,
      selfAddressed: isUser,
      isUser,
      role: Role.Whole,
      purpose: Purpose.Data,
      sentAt: serial,
      secret,
    };
  }

  private follow(message: Sent, sent: Promise<void>) {
    sent.then(
      () => (message.released = true),
      (error) => this.noteFailure(error),
    );
    return message;
  }

  private noteFailure(error: unknown) {
    const report = error as Described;
    if (report.sentAt !== undefined) this.world.messages[report.sentAt].failures.push(report);
  }

  /** Jobs end in any order, which a custom E2EE manager is free to do. */
  private inWorker<T>(job: () => T) {
    const { clock, random } = this.world;
    const delay = Math.max(0, this.workerBusyUntil - clock.now()) + 5 * random();
    return new Promise<void>((resolve) => clock.after(delay, resolve)).then(job);
  }
}

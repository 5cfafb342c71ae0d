import type { DataFlushResult } from '../../room/core/confirm/Flushes';
import { Departure } from '../../room/core/peers/Peer';
import { Acquaintance } from '../../room/core/receive/Gate';
import { Repeats } from '../../room/core/receive/Repeats';
import { Session } from '../../room/session/Session';
import { type Content, Role } from '../../room/session/ports';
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

  private readonly reading = new Set<Sent[]>();

  constructor(world: World, identity: string, kind: Kind, latency: number, traits: Traits) {
    super(world, identity, kind, latency, { ...traits, mute: kind === 'mute' });
    const { connection } = this;
    const lose = (from: string, gap: number | undefined) => this.hear(from, { gap });
    this.session = connection.listener = new Session<Packet>(
      {
        clock: world.clock,
        transport: connection,
        random: () => 1 + Math.floor(world.random() * 0xfffffffe),
        log: (event, facts) => world.trace?.(`${identity} ${event}`, facts),
        repeats: new Repeats(),
        cipher: {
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
          deliver: ({ identity: from, id, frame }) => {
            const isNamed = connection.roster.has(from);
            if (id === undefined) return;
            this.hear(from, { id, isRepair: !!frame?.to, isNamed });
            this.read(world.messages[id]);
          },
          failed: (error) => this.noteFailure(error),
          gap: lose,
          undecryptable: (from) => lose(from, 1),
          ended: (from) => this.breakStreams(from),
          returned: (from, sid) => connection.roster.set(from, sid),
        },
      },
      { ...world.settings, repair: kind !== 'stock' },
    );
  }

  /** For tests of bounds. */
  get parts() {
    return this.session['delivery']['parts'];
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

  private read(message: Sent) {
    const { stream } = message;
    if (stream?.[0] === message) this.reading.add(stream);
    if (stream?.at(-1) === message) this.reading.delete(stream);
  }

  private breakStreams(sender: string) {
    const open = [...this.reading].filter(([{ from }]) => from.identity === sender);
    open.forEach((stream) => this.reading.delete(stream) && this.broken.add(stream));
    return open.length > 0;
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

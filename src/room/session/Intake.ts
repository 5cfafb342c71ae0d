import type { Delivery } from '../core/Delivery';
import { trim } from '../core/bounded';
import { MAX_ENCRYPTED_BYTES } from '../core/limits';
import type { Recipient } from '../core/receive/Arrival';
import { Acquaintance, Gate, type GateItem, Hold } from '../core/receive/Gate';
import type { Repeats } from '../core/receive/Repeats';
import { Kind } from '../core/wire/frame';
import { Part } from '../core/wire/messageId';
import { Timer } from './Timer';
import type { App, Cipher, Clock, Incoming } from './ports';

/** The room announces a participant at several moments, not all of which the engine sees. */
const RECHECK_INTERVAL = 20;
const MAX_NAMELESS = 1000;

/** A packet on its way to the app, or news that must keep its place among the packets. */
interface Item<P> extends GateItem {
  hold: Hold;
  packet?: P;
  tell?(): void;
}

type IntakeRules<P extends Incoming> = Pick<
  Delivery<P>,
  'receive' | 'receivePing' | 'decrypted' | 'roster' | 'counters' | 'config' | 'log'
>;

/** Takes packets through the rules, decrypts them and hands them to the app, in each sender's order. */
export class Intake<P extends Incoming> implements Recipient<P> {
  private readonly gate: Gate<Item<P>>;

  /** SIDs that the server will not announce any more. */
  private readonly nameless = new Set<string>();

  private readonly recheck: Timer;

  private isReleaseScheduled = false;

  /** The packet being received, and its item if that turns out to wait for nothing. */
  private arriving?: P;

  private ready?: Item<P>;

  constructor(
    private readonly clock: Clock,
    private readonly rules: IntakeRules<P>,
    private readonly cipher: Pick<Cipher<P>, 'decrypt'>,
    private readonly repeats: Repeats,
    private readonly app: App<P>,
  ) {
    this.recheck = new Timer(clock, () => this.release());
    this.gate = new Gate({
      now: () => clock.now(),
      log: (event, facts) => rules.log(event, facts),
      gaveUp: (sid) => this.expectNoName(sid),
      acquaintance: (identity, sid) => {
        const known = app.acquaintance(identity);
        const isNameless = (): boolean =>
          this.nameless.has(sid) || !rules.roster.isOwnSid(identity, sid);
        return known !== Acquaintance.Settled && isNameless() ? Acquaintance.Settled : known;
      },
    });
  }

  receive(packet: P): void {
    // One that was hidden for a while is announced again under the same SID.
    if (packet.frame?.kind === Kind.Hello) this.nameless.delete(packet.sid);
    this.arriving = packet;
    this.rules.receive(packet);
    const { ready } = this;
    this.arriving = this.ready = undefined;
    if (ready) this.dispatch(ready);
  }

  deliver(packet: P, decrypted?: (isReadable: boolean) => void): void {
    const { sid, size } = packet;
    // What an agent sends in another's name keeps its place among the agent's own packets.
    const identity = (packet.identity && this.rules.roster.ownerOf(sid)) || packet.identity;
    const item: Item<P> = { identity, sid, size, hold: Hold.Encrypted, packet: undefined };
    if (packet.isEncrypted) void this.decrypt(item, packet, decrypted);
    else this.fill(item, packet);
    if (packet === this.arriving && this.gate.isOpenFor(item)) this.ready = item;
    else this.add(item);
  }

  gap(identity: string, count: number | undefined): void {
    this.rules.log('gap', { from: identity, count });
    this.interrupt(identity, () => this.app.gap(identity, count));
  }

  ended(identity: string, hasDeparted: boolean, disown?: () => void): void {
    this.interrupt(identity, () => this.app.ended(identity, hasDeparted) && disown?.());
  }

  expectNoName(sid: string): void {
    trim(this.nameless.add(sid), MAX_NAMELESS);
  }

  releaseSoon(): void {
    if (this.isReleaseScheduled || this.gate.isEmpty) return;
    this.isReleaseScheduled = true;
    this.clock.nextTask(() => {
      this.isReleaseScheduled = false;
      this.release();
    });
  }

  /** Delivers all that is held, without waiting for names or for decryption. */
  end(): void {
    this.recheck.clear();
    for (let item; (item = this.gate.take(true));) {
      if (item.hold === Hold.Encrypted) this.app.gap(item.identity, 1);
      else this.dispatch(item);
    }
  }

  private fill(item: Item<P>, packet: P): void {
    item.hold = packet.needsName ? Hold.ForSender : Hold.InLine;
    if (packet.ping) this.rules.receivePing(packet, packet.ping);
    else item.packet = packet;
  }

  /** However slow the worker is, it is waited for. */
  private async decrypt(
    item: Item<P>,
    packet: P,
    decrypted?: (isReadable: boolean) => void,
  ): Promise<void> {
    const { identity } = item;
    const plain =
      this.gate.bytes < MAX_ENCRYPTED_BYTES
        ? this.cipher.decrypt(packet)
        : Promise.reject(new Error('too much data is waiting for the E2EE worker'));
    try {
      this.fill(item, await plain);
    } catch (cause) {
      item.hold = Hold.ForSender;
      item.tell = () => this.app.undecryptable(identity, cause);
    }
    decrypted?.(!item.tell);
    this.rules.decrypted(identity, !item.tell);
    this.releaseSoon();
  }

  /** Tells the app that something of this sender's is lost, once all from before has been delivered. */
  private interrupt(identity: string, tell: () => void): void {
    this.add({ identity, sid: '', size: 0, hold: Hold.InLine, tell });
  }

  private add(item: Item<P>): void {
    this.gate.add(item);
    if (item.hold !== Hold.Encrypted) this.releaseSoon();
  }

  /** One message per task, as the channel itself delivers them. */
  private release(): void {
    const item = this.gate.take();
    if (item) {
      this.dispatch(item);
      this.releaseSoon();
    } else if (!this.gate.isEmpty) {
      this.recheck.ensure(RECHECK_INTERVAL);
    }
  }

  private dispatch({ identity, packet, tell }: Item<P>): void {
    if (tell || packet?.isAbort) this.repeats.interrupt(identity);
    if (!packet) tell?.();
    else if (this.isRepeat(packet)) this.rules.counters.duplicatesDropped += 1;
    else this.app.deliver(packet);
  }

  private isRepeat({ identity, frame, isOnBehalf }: P): boolean {
    if (!frame?.id || !identity || isOnBehalf || !this.rules.config.repair) return false;
    return this.repeats.isRepeat(identity, frame.id, frame.part ?? Part.Whole, this.clock.now());
  }
}

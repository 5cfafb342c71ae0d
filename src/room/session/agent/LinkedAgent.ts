import type { Message } from '../../core/Message';
import { trim } from '../../core/bounded';
import { UplinkState } from '../../core/events';
import { KiB, MiB, SENDER_WAIT } from '../../core/limits';
import type { AgentLink } from '../../core/peers/AgentLink';
import type { Peer } from '../../core/peers/Peer';
import { Ranges, touches } from '../../core/wire/Ranges';
import { MAX_SIDS } from '../../core/wire/frame';
import { Link, type Outcome } from '../../link/Link';
import { LinkFlag, LinkForm, type LinkFrame, LinkKind } from '../../link/frame';
import type { Driver } from '../Driver';
import type { Incoming } from '../ports';
import { FromAgent, type FromAgentPort } from './FromAgent';
import { type Carried, ToAgent } from './ToAgent';

const ACK_DELAY = 500;
/** How long an agent may be silent while we wait for it and our own uplink is open. */
const SILENCE_TIMEOUT = 45_000;
/**
 * Backpressure: with this many bytes unacked, the send queue waits for the agent, as long as its
 * acks have advanced within the last `RESPONSIVE` ms.
 */
const CONGESTED = 4 * MiB;
const RESPONSIVE = 3000;
/**
 * The send queue pauses after this many bytes until the link has written its frames. That keeps a
 * plain packet close to the link message that refers to it, and makes link traffic show in
 * `bufferedAmount`, which paces streams.
 */
const MAX_UNFLUSHED_BYTES = 16 * KiB;

export interface LinkedAgentPort<P extends Incoming> extends Omit<
  FromAgentPort<P>,
  'isAgent' | 'flushSoon'
> {
  /**
   * Writes the frames in order, encrypted if `isSecret` or if E2EE is on. `written` runs just
   * before.
   */
  write(peer: Peer, frames: LinkFrame[], isSecret: boolean, written?: () => void): void;
  ended(agent: LinkedAgent<P>): void;
}

/**
 * The page's end of the link to one agent. It reports the link's acks to the rules in the form of a
 * fork's Ack, so that delivery to an agent is confirmed in the same way.
 */
export class LinkedAgent<P extends Incoming> implements AgentLink {
  readonly link: Link<Carried>;

  readonly incoming: FromAgent<P>;

  /** The SIDs under which the agent has shown that it has this link. */
  readonly sids = new Set<string>();

  /**
   * Set when the agent's identity sends from a SID that has not shown this link. It may be the same
   * agent after a rejoin, or a replacement.
   */
  unverifiedSid?: { sid: string; since: number };

  /** Whether the agent has ended the link, and had sent more than we got or does not say. */
  isCutShort = false;

  private readonly outgoing: ToAgent;

  /**
   * Our message numbers that did not go over the link, and below, those that the agent's app did
   * not get.
   */
  private readonly plain = new Ranges();

  private readonly refused = new Ranges();

  /** The agent has every message for it up to this number. */
  private reach: number;

  private listedSid = '';

  /**
   * How many batches of frames are not in the channel yet. The queue waits for them, because a
   * plain packet must not overtake a frame that says that no plain packet is outstanding.
   */
  private unwritten = 0;

  private unflushedBytes = 0;

  private isStarted = false;

  private isFlushDue = false;

  /**
   * Whether an unconfirmed message was published with E2EE on, so that its frames must be
   * encrypted.
   */
  private isSecret = false;

  private openedAt: number;

  private ackedAt = -Infinity;

  constructor(
    private readonly driver: Driver,
    readonly peer: Peer,
    id: number,
    private readonly port: LinkedAgentPort<P>,
  ) {
    const { context, rules, clock } = driver;
    const flushSoon = (): void => this.flushSoon();
    const link = new Link<Carried>(id, ACK_DELAY, clock.now(), (...news) => this.acked(...news));
    this.link = link;
    this.incoming = new FromAgent(link, clock, { ...port, flushSoon, isAgent: () => peer.agent });
    this.outgoing = new ToAgent(link, context, port.codec, flushSoon);
    this.reach = rules.lastNumber;
    this.plain.add(0, this.reach);
    this.openedAt = context.uplinkChangedAt;
    link.flags = port.codec.canInflate ? LinkFlag.Inflates : 0;
  }

  get hasAnswered(): boolean {
    return this.ackedAt > this.driver.context.uplinkChangedAt;
  }

  get owesAck(): boolean {
    return this.link.owesAck;
  }

  get isWatching(): boolean {
    return !!(this.link.peerFlags & LinkFlag.Watches);
  }

  get beatId(): number {
    return this.link.isSuspended ? 0 : this.link.id;
  }

  get isBlocking(): boolean {
    const { link } = this;
    if (!this.isStarted || this.unwritten || this.outgoing.isClosing) return true;
    if (this.unflushedBytes > MAX_UNFLUSHED_BYTES) return true;
    const isCongested = link.backlog > CONGESTED && !link.isSuspended;
    return isCongested && !this.driver.context.due(link.movedAt + RESPONSIVE);
  }

  replaces(message: Message): boolean {
    return this.outgoing.replaces(message);
  }

  carry(message: Message): void {
    const { frame, size, bytes, content } = message;
    if (!this.outgoing.takes(message)) {
      this.plain.add(frame.n - 1, frame.n);
      return this.askAboutStreams();
    }
    this.isSecret ||= bytes !== content!.bytes;
    this.unflushedBytes += size;
    this.outgoing.carry(message);
    this.flushSoon();
  }

  misses(after: number, last: number): boolean {
    return touches(this.plain.list, after, last);
  }

  askAboutStreams(): void {
    this.outgoing.bodies.tick(this.driver.context.now, true);
    this.flushSoon();
  }

  unconfirmed(): Message[] {
    const { link, outgoing } = this;
    const carried = [...link.waiting.values(), ...link.unacked()];
    const messages = [...carried.map(({ message }) => message), ...outgoing.openStreams];
    return messages.filter((message): message is Message => !!message);
  }

  /** Takes a frame from the agent. Throws if the frame, or the message in it, is invalid. */
  receive(frame: LinkFrame, carrier: P): void {
    const { link, peer, driver } = this;
    const message = link.handle(frame, driver.clock.now());
    if (frame.kind) {
      this.ackedAt = driver.clock.now();
      link.flags &= ~LinkFlag.Rejoined;
    }
    if (frame.kind || !this.sids.has(carrier.sid)) this.heard(carrier.sid);
    if (frame.kind) peer.hasSaidBye = !!(link.peerFlags & LinkFlag.Leaving);
    if (frame.kind === LinkKind.Close) this.isCutShort = !peer.hasSaidBye;
    try {
      const isAsk = message?.form === LinkForm.Ask;
      if (isAsk) this.outgoing.bodies.asked(message);
      this.incoming.takeFrame(isAsk ? undefined : message, carrier);
    } catch (error) {
      link.settle(message!.n, false, driver.clock.now());
      throw error;
    } finally {
      this.flush();
    }
  }

  /** Tells the rules that the agent is here under this SID, and what it has. */
  heard(sid: string): void {
    const { link, peer, plain } = this;
    if (!this.sids.has(sid)) {
      // Data arrives before the server's announcement, so the SID listed now is no newer than this
      // one.
      this.listedSid = peer.announcedSid;
      this.unverifiedSid = undefined;
    }
    trim(this.sids.add(sid), MAX_SIDS);
    if (!link.backlog && !this.outgoing.bodies.unconfirmed().length) this.isSecret = false;
    const waiting = new Ranges();
    link.waiting.forEach(
      ({ message }) => message && waiting.add(message.frame.n - 1, message.frame.n),
    );
    // With nothing unacked, the ack also covers the messages that went outside the link.
    const reach = Math.max(this.reach, (!link.backlog && plain.list[plain.list.length - 1]) || 0);
    const dropped = [...this.refused.list];
    const epoch = (link.id % 0xffffffff) + 1;
    const taken = waiting.list[0] ?? reach;
    const ack = {
      epoch,
      deliveredUpTo: taken,
      receivedUpTo: reach,
      waiting: waiting.list,
      holes: dropped,
      dropped,
    };
    this.driver.handle({ type: 'linkHeard', identity: peer.identity, sid, link: this, ack });
  }

  /** We are rejoining, so plain packets may have been lost in both directions. */
  rejoined(): void {
    this.link.flags |= LinkFlag.Rejoined;
    this.incoming.interrupt();
  }

  tick(): void {
    const { link, peer } = this;
    const { context } = this.driver;
    this.flushSoon();
    // Never suspend the link before its first frame: the send queue is blocked until that is
    // written.
    if (context.uplink !== UplinkState.Open || !this.isStarted) return;
    const isKnown = this.sids.has(peer.announcedSid) || peer.announcedSid === this.listedSid;
    const isInDoubt = !!this.unverifiedSid || peer.isAway || (peer.present && !isKnown);
    if (this.openedAt !== context.uplinkChangedAt || (link.isSuspended && !isInDoubt))
      link.resync(context.now);
    if (isInDoubt && !link.isSuspended) link.suspend(context.now);
    this.openedAt = context.uplinkChangedAt;
  }

  /** Writes all that is due, and ends a link that has failed. */
  flush(): void {
    const { link, peer, driver, outgoing } = this;
    const { context } = driver;
    const now = driver.clock.now();
    if (peer.link !== this || context.isEnded) return;
    const isOpen = context.uplink === UplinkState.Open;
    const silentAt = this.deadline(link.isWaiting && link.quietSince, SILENCE_TIMEOUT);
    // If the server lists a new SID that does not show this link in time, the agent has been
    // replaced.
    const isListed = peer.present && peer.announcedSid === this.unverifiedSid?.sid;
    const replacedAt = this.deadline(isListed && this.unverifiedSid!.since, SENDER_WAIT);
    // A page that may not publish goes on reading, since directed messages have no plain copy.
    // But it cannot answer, so after a reconnect the agent could not find it again.
    const isLost =
      !context.canSendFrames && (context.isHidden || link.isResyncing || link.isSuspended);
    if (link.end || isLost || now >= Math.min(silentAt, replacedAt))
      return driver.handle({ type: 'linkEnded', peer, isSilent: now >= silentAt });

    context.alarm(Math.min(this.incoming.tick(now), silentAt, replacedAt));
    const frames: LinkFrame[] = [];
    if (isOpen) {
      // An ack for one stream's progress covers all earlier numbers, so all streams report
      // together.
      outgoing.bodies.tick(now, now >= outgoing.bodies.wakeAt);
      for (let frame; (frame = link.poll(now));) frames.push(frame);
      context.alarm(Math.min(link.wakeAt, outgoing.bodies.wakeAt));
    }
    this.write(frames);
  }

  /**
   * Sends a last ack, so that the agent neither reports received data as lost nor waits for our
   * return.
   */
  sayBye(): void {
    this.flush();
    this.link.flags |= LinkFlag.Leaving;
    this.sendControl(LinkKind.Ack);
  }

  end(): void {
    const { link, driver } = this;
    // Deferred, because `end` may be called from inside the rules.
    driver.later(() => link.end === 'closed by the peer' || this.sendControl(LinkKind.Close));
    this.outgoing.end();
    this.port.ended(this);
  }

  /**
   * When a wait for the agent times out. Time counts only while our uplink is open and we may send.
   */
  private deadline(since: number | false, timeout: number): number {
    const { uplink, uplinkChangedAt, canSendFrames } = this.driver.context;
    const isCounting = since !== false && uplink === UplinkState.Open && canSendFrames;
    return isCounting ? Math.max(since, uplinkChangedAt) + timeout : Infinity;
  }

  private acked(carried: Carried, outcome: Outcome): void {
    const n = carried.message?.frame.n;
    this.outgoing.bodies.acked(carried, outcome);
    if (!n) return;
    this.reach = Math.max(this.reach, n);
    if (outcome === 'refused') this.refused.add(n - 1, n);
  }

  private write(frames: LinkFrame[]): void {
    const batches = frames.length ? 1 : 0;
    this.isStarted ||= batches > 0;
    this.unwritten += batches;
    this.unflushedBytes = 0;
    this.port.write(this.peer, frames, this.isSecret, () => (this.unwritten -= batches));
  }

  private sendControl(kind: LinkKind): void {
    const { link, peer, driver } = this;
    if (link.isSuspended || driver.context.uplink !== UplinkState.Open) return;
    this.port.write(peer, [link.control(kind, driver.clock.now())], false);
  }

  private flushSoon(): void {
    if (this.isFlushDue) return;
    this.isFlushDue = true;
    this.driver.later(() => {
      this.isFlushDue = false;
      this.flush();
    });
  }
}

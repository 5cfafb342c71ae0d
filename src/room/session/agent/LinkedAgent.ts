import { type Message, type Origin, Purpose, Role } from '../../core/Message';
import { trim } from '../../core/bounded';
import { UplinkState } from '../../core/events';
import { MiB } from '../../core/limits';
import type { AgentLink } from '../../core/peers/AgentLink';
import type { Peer } from '../../core/peers/Peer';
import { Ranges, touches } from '../../core/wire/Ranges';
import { MAX_SIDS } from '../../core/wire/frame';
import { readDigest } from '../../core/wire/messageId';
import { type Delivered, Link, type LinkMessage, readStart } from '../../link/Link';
import { LINK_CALL_PREFIX, type LinkFrame, LinkKind } from '../../link/frame';
import type { Driver } from '../Driver';

const ACK_DELAY = 500;
/** How long an agent may be silent while we wait for it, and our own link is open. */
const PATIENCE = 45_000;
/** With this much unacked, the queue waits for an agent that acked some within `RESPONSIVE`. */
const CONGESTED = 4 * MiB;
const RESPONSIVE = 3000;
/** How many of our last packets the start lists the streams of. */
const RECENT_PACKETS = 256;
/** The open streams in each direction. */
export const MAX_STREAMS = 10_000;

interface Carried extends LinkMessage {
  /** Its number among all our packets. */
  readonly n: number;
}

export interface LinkedAgentPort {
  /** Writes them in order, encrypted if `isSecret` or if all is. `written` runs just before. */
  write(peer: Peer, frames: LinkFrame[], isSecret: boolean, written?: () => void): void;
  ended(agent: LinkedAgent): void;
}

/** Our end of the link to one agent: gives it our messages, and turns its acks into those of a fork. */
export class LinkedAgent implements AgentLink {
  readonly link: Link<Carried>;

  /** The SIDs under which the agent has shown that it has this link. */
  readonly sids = new Set<string>();

  /** Set from the agent's start on: the streams that it sends over the link. */
  incoming?: Set<string>;

  /** Whether packets have come from a SID that has yet to show whose it is. */
  hasStranger = false;

  /** Whether the agent has ended the link, and had sent more than we got or does not say. */
  isCutShort = false;

  /** The numbers that did not go over the link, and those that the agent's app did not get. */
  private readonly plain = new Ranges();

  private readonly refused = new Ranges();

  /** The last number that we were given for the agent, and the last up to which it has all. */
  private last: number;

  private reach: number;

  private readonly outgoing = new Set<string>();

  private readonly digests = new WeakMap<Origin, number>();

  private listedSid = '';

  private isStarted = false;

  private isFlushDue = false;

  /** Whether something that is unacked was published while we encrypted. */
  private isSecret = false;

  private openedAt: number;

  private ackedAt = -Infinity;

  constructor(
    private readonly driver: Driver,
    readonly peer: Peer,
    id: number,
    private readonly port: LinkedAgentPort,
  ) {
    const { context, rules } = driver;
    this.link = new Link(id, ACK_DELAY, driver.clock.now(), ({ n }, isRefused) => {
      this.reach = Math.max(this.reach, n);
      if (isRefused) this.refused.add(n - 1, n);
    });
    this.last = this.reach = rules.lastNumber;
    this.plain.add(0, this.last);
    this.openedAt = context.uplinkChangedAt;
  }

  get hasAnswered(): boolean {
    return this.ackedAt > this.driver.context.uplinkChangedAt;
  }

  get owesAck(): boolean {
    return this.link.owesAck;
  }

  get isBlocking(): boolean {
    const { link } = this;
    const isCongested = link.backlog > CONGESTED && !link.isSuspended;
    return !this.isStarted || (isCongested && !this.driver.context.due(link.movedAt + RESPONSIVE));
  }

  /** The agent may be handed a plain stream's header after our start, and must not take it for a copy. */
  start(): void {
    const recent = this.driver.rules.history.after(Math.max(0, this.last - RECENT_PACKETS));
    this.link.start(
      [...new Set(recent.map(({ content }) => content!.streamId ?? ''))].filter(Boolean),
    );
  }

  /** While another agent may hold the identity it gets both copies, but a request must have only one. */
  replaces(message: Message): boolean {
    return this.takes(message) && (!this.link.isSuspended || message.purpose === Purpose.Rpc);
  }

  carry(message: Message): void {
    const { context } = this.driver;
    const { frame, origin, idStamp, createdAt } = message;
    const { role, bytes, streamId = '' } = message.content!;
    const { n } = frame;
    this.last = n;
    if (!this.takes(message)) return void this.plain.add(n - 1, n);
    if (role === Role.Header) trim(this.outgoing.add(streamId), MAX_STREAMS);
    else if (role !== Role.Chunk) this.outgoing.delete(streamId);
    if (idStamp && role !== Role.Trailer) this.digests.set(origin, readDigest(bytes));
    this.isSecret ||= message.bytes !== bytes;

    const { maxAge, isMaxAgeStrict } = context.config;
    const expiry = isMaxAgeStrict && role === Role.Whole ? createdAt + maxAge : undefined;
    const carried = {
      n,
      packet: bytes,
      // An id that comes again with other content names another message.
      id: idStamp && Math.abs(idStamp.id - (this.digests.get(origin) ?? 0)),
      part: idStamp?.part,
      get deadline(): number | undefined {
        if (origin.isWithdrawn) return -Infinity;
        return role === Role.Whole || role === Role.Trailer
          ? (origin.deadline ?? expiry)
          : undefined;
      },
    };
    this.link.send(carried, context.now);
    this.flushSoon();
  }

  misses(after: number, last: number): boolean {
    return touches(this.plain.list, after, last);
  }

  /** Returns the message for the app that this frame completes. Throws if the frame cannot be right. */
  receive(sid: string, frame: LinkFrame): Delivered | undefined {
    const message = this.link.handle(frame, this.driver.clock.now());
    if (frame.kind) this.ackedAt = this.driver.clock.now();
    if (frame.kind === LinkKind.Close) this.isCutShort = !frame.n;
    if (frame.kind || !this.sids.has(sid)) this.heard(sid);
    this.flush();
    if (message?.n !== 1) return message;
    this.incoming = new Set(readStart(message));
    return undefined;
  }

  /** Tells the rules that the agent is here under this SID, and what it has. */
  heard(sid: string): void {
    const { link, peer } = this;
    // Data beats the announcement, so the SID that is listed by now is no newer.
    if (!this.sids.has(sid)) this.listedSid = peer.announcedSid;
    trim(this.sids.add(sid), MAX_SIDS);
    if (!link.backlog) this.isSecret = false;
    const waiting = new Ranges();
    link.waiting.forEach(({ n }) => waiting.add(n - 1, n));
    const reach = link.backlog ? this.reach : this.last;
    const dropped = [...this.refused.list];
    const epoch = (link.id % 0xffffffff) + 1;
    const taken = waiting.list[0] ?? reach;
    const ack = { epoch, taken, reach, waiting: waiting.list, holes: dropped, dropped };
    this.driver.handle({ type: 'linkHeard', identity: peer.identity, sid, link: this, ack });
  }

  tick(): void {
    const { link, peer } = this;
    const { context } = this.driver;
    if (context.uplink !== UplinkState.Open) return;
    // The queue waits for the start, so that is never put off.
    if (!this.isStarted) return this.flushSoon();
    const isKnown = this.sids.has(peer.announcedSid) || peer.announcedSid === this.listedSid;
    const isInDoubt = this.hasStranger || peer.isAway || (peer.present && !isKnown);
    if (this.openedAt !== context.uplinkChangedAt || (link.isSuspended && !isInDoubt))
      link.poke(context.now);
    if (isInDoubt && !link.isSuspended) link.suspend(context.now);
    this.openedAt = context.uplinkChangedAt;
    this.flushSoon();
  }

  /** Writes all that is due, and ends a link that has failed. */
  flush(): void {
    const { link, peer, driver } = this;
    const { context } = driver;
    const now = driver.clock.now();
    if (peer.link !== this || context.isEnded) return;
    const isOpen = context.uplink === UplinkState.Open;
    const givesUpAt =
      isOpen && context.speaks && link.isWaiting
        ? Math.max(link.quietSince, context.uplinkChangedAt) + PATIENCE
        : Infinity;
    // Without a voice we still read, since directed messages have no plain copy, but cannot be found again.
    const isLost = !context.speaks && (context.isHidden || link.isPoking || link.isSuspended);
    if (link.end || isLost || now >= givesUpAt) return driver.handle({ type: 'linkEnded', peer });
    if (!isOpen) return;
    const frames: LinkFrame[] = [];
    for (let frame; (frame = link.poll(now));) frames.push(frame);
    context.alarm(Math.min(link.wakeAt, givesUpAt));
    this.port.write(
      peer,
      frames,
      this.isSecret,
      frames.length ? () => (this.isStarted = true) : undefined,
    );
  }

  /** We are leaving: the agent should not take what we have for lost. */
  sayBye(): void {
    this.flush();
    this.say(LinkKind.Ack);
  }

  end(): void {
    const { link, driver } = this;
    // A failure ends the link between two events, and this may run inside the rules.
    driver.later(() => link.end === 'closed by the peer' || this.say(LinkKind.Close));
    this.port.ended(this);
  }

  private say(kind: LinkKind): void {
    const { link, peer, driver } = this;
    if (link.isSuspended || driver.context.uplink !== UplinkState.Open) return;
    this.port.write(peer, [link.control(kind, driver.clock.now())], false);
  }

  /** A stream goes the way of its header, and an answer the way of its request. */
  private takes({ content }: Message): boolean {
    const { role, streamId = '', answers } = content!;
    if (role === Role.Chunk || role === Role.Trailer) return this.outgoing.has(streamId);
    return answers?.startsWith(LINK_CALL_PREFIX) ?? true;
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

import { Role } from '../../core/Message';
import { trim } from '../../core/bounded';
import type { Peer } from '../../core/peers/Peer';
import { writePingAnswer, writeResponse } from '../../core/wire/ping';
import { type LinkFrame, LinkKind, readLinkFrame, writeLinkFrame } from '../../link/frame';
import type { Driver } from '../Driver';
import type { Cipher, Incoming, LinkCodec } from '../ports';
import { MAX_STREAMS } from './FromAgent';
import { LinkedAgent } from './LinkedAgent';
import { PlainStream } from './PlainStream';

/** Bounds memory: any participant may offer a link, and each link can keep a backlog. */
const MAX_LINKS = 16;

export interface LinksPort<P> {
  /** Gives the app a packet that a link has put in its order. */
  deliver(identity: string, packet: P): void;
  /** Queues a packet behind its sender's others, as if it had just arrived. */
  receiveAgain(packet: P): void;
  /** Whether the app would refuse a stream with this header, whatever handlers it registers. */
  isRefused(header: P): boolean;
  /** An agent wants presence heartbeats. */
  watched(): void;
}

/** The links to agents: starts them, gives each its agent's packets, and writes their frames. */
export class Links<P extends Incoming> {
  private readonly agents = new Map<string, LinkedAgent<P>>();

  /** The open streams of stock senders, by id. A link that starts mid-stream takes them over. */
  private readonly plainStreams = new Map<string, PlainStream<P>>();

  /**
   * By identity, the last link offer (greeting) that came while we had no permission to publish.
   */
  private readonly unanswered = new Map<string, P>();

  /** Set while frames are being encrypted. */
  private encrypting?: Promise<void>;

  constructor(
    private readonly driver: Driver,
    private readonly cipher: Cipher<P>,
    private readonly codec: LinkCodec<P>,
    private readonly port: LinksPort<P>,
  ) {}

  /** Sees each packet of a stock sender in its order. Returns whether a link has taken it. */
  take(identity: string, packet: P): boolean {
    const { sid, greeting, linkFrame, isOnBehalf, ping } = packet;
    if (linkFrame && identity) this.receive(identity, packet);
    if (linkFrame || (greeting && identity && !isOnBehalf && this.handleGreeting(identity, packet)))
      return true;
    const agent = this.agents.size && !ping ? this.senderOf(identity, packet) : undefined;
    if (!agent) return this.count(packet);
    if (
      !agent.sids.has(sid) &&
      identity === agent.peer.identity &&
      agent.unverifiedSid?.sid !== sid
    ) {
      agent.unverifiedSid = { sid, since: this.driver.clock.now() };
      this.driver.handle({ type: 'tick' });
    }
    return agent.incoming.takePlain(packet);
  }

  /** Answers the link offers that had to wait, if we now have permission to publish. */
  answerGreetings(): void {
    if (!this.driver.context.canPublish) return;
    const greetings = [...this.unanswered];
    this.unanswered.clear();
    for (const [identity, packet] of greetings) {
      if (this.driver.rules.roster.find(identity)?.announcedSid === packet.sid)
        this.handleGreeting(identity, packet);
    }
  }

  rejoined(): void {
    for (const agent of this.agents.values()) {
      // No frame has come yet, and a link cannot repair what the agent sent before starting it.
      if (!agent.incoming.hasHeard) this.giveUp(agent);
      else agent.rejoined();
    }
  }

  /** Ends every link with the session, and delivers what the links hold. */
  end(): void {
    this.agents.forEach((agent) => agent.end());
  }

  /**
   * Tells each agent that we are leaving. Returns a promise if frames are still being encrypted.
   */
  sayBye(): Promise<void> | undefined {
    this.agents.forEach((agent) => agent.sayBye());
    return this.encrypting;
  }

  private giveUp({ peer }: LinkedAgent<P>): void {
    this.driver.handle({ type: 'linkEnded', peer, isSilent: false });
  }

  private senderOf(identity: string, { sid, isOnBehalf }: P): LinkedAgent<P> | undefined {
    const agents = [...this.agents.values()];
    const known = agents.find(({ sids }) => sids.has(sid)) ?? this.agents.get(identity);
    if (known || !isOnBehalf || this.driver.rules.roster.ownerOf(sid)) return known;
    // A stream sent on behalf of another participant does not carry the agent's identity, and this
    // SID is unknown. Assume that it comes from an agent that may be rejoining.
    return agents.find(({ link }) => link.isSuspended || link.isBehind);
  }

  /** Counts the bytes of an unlinked sender's stream, so that a later link can continue it. */
  private count(packet: P): false {
    const { plainStreams } = this;
    const { role, header, streamId = '' } = packet;
    if (role === Role.Whole) return false;
    let stream = plainStreams.get(streamId);
    if (stream?.receiver || stream?.held) return false;
    if (header) {
      trim(plainStreams.set(streamId, (stream = new PlainStream(packet, this.codec))), MAX_STREAMS);
      stream.open();
    } else {
      stream?.push(packet);
      if (role === Role.Trailer) plainStreams.delete(streamId);
    }
    return false;
  }

  /**
   * Handles an agent's offer of a link, which is an RPC request. Returns false to decline, and the
   * request is then refused like any unknown method.
   */
  private handleGreeting(identity: string, packet: P): boolean {
    const { driver, agents } = this;
    const { canSendFrames, canPublish } = driver.context;
    const { sid, greeting } = packet;
    const { offer, current, requestId } = greeting!;
    let agent = agents.get(identity);
    // A greeting that we cannot answer leaves the agent's end of the link suspended.
    if (agent && !canSendFrames) this.giveUp(agent);
    if (!canPublish) trim(this.unanswered.set(identity, packet), MAX_LINKS);
    if (!canSendFrames || !sid || (!agent && agents.size >= MAX_LINKS)) return !canPublish;
    for (const bytes of [writePingAnswer(requestId), writeResponse(requestId)])
      driver.handle({ type: 'sendControl', bytes, destinations: [identity] });

    if (agent && agent.link.id !== offer && agent.link.id !== current) {
      // The offer is for another link. From a new SID, that is another agent. From a known SID,
      // this agent has abandoned the old link, and data may be lost.
      agent.isCutShort = agent.sids.has(sid);
      this.giveUp(agent);
      agent = undefined;
    }
    agent ??= this.start(identity, sid, offer);
    agent.link.resync(driver.clock.now());
    agent.heard(sid);
    agent.flush();
    return true;
  }

  private start(identity: string, sid: string, id: number): LinkedAgent<P> {
    const { driver, codec, plainStreams, port } = this;
    const agent = new LinkedAgent<P>(driver, driver.rules.roster.get(identity), id, {
      codec,
      plainStreams,
      isRefused: (header) => port.isRefused(header),
      deliver: (packet) => port.deliver(identity, packet),
      write: (...frames) => this.write(...frames),
      ended: (ended) => this.ended(ended),
    });
    this.agents.set(identity, agent);
    plainStreams.forEach((stream) => stream.first.sid === sid && agent.incoming.follow(stream));
    return agent;
  }

  private receive(identity: string, carrier: P): void {
    const { context, rules } = this.driver;
    const agent = this.agents.get(identity);
    try {
      const frame = readLinkFrame(carrier.linkFrame!);
      const close = { link: frame.link, kind: LinkKind.Close };
      if (agent?.link.id === frame.link) agent.receive(frame, carrier);
      else if (frame.kind === LinkKind.Probe)
        this.write(rules.roster.get(identity), [close], false);
      if (agent?.isWatching) this.port.watched();
    } catch (error) {
      context.host.log('malformed link frame', { from: identity, error });
    }
  }

  /**
   * Cleans up after a link. It may be called from inside the rules, so it must not run the app's
   * code.
   */
  private ended(agent: LinkedAgent<P>): void {
    const { driver, port } = this;
    const { context } = driver;
    const { link, incoming, isCutShort, sids } = agent;
    const { identity } = agent.peer;
    this.agents.delete(identity);
    const others = incoming.end(({ sid }) => context.isEnded || sids.has(sid));
    if (context.isEnded) return;
    if (link.isBehind || isCutShort) context.emit({ type: 'gap', identity });
    // Deferred, so that the notice of this agent's end comes first. That notice aborts all open
    // streams of the identity, and would abort those of its replacement.
    driver.later(() => context.isEnded || others.forEach((packet) => port.receiveAgain(packet)));
  }

  private write(peer: Peer, frames: LinkFrame[], isSecret: boolean, written?: () => void): void {
    const { cipher, driver } = this;
    const contents = frames.map((frame) => this.codec.wrap(writeLinkFrame(frame)));
    const send = (packets: Uint8Array[]): void => {
      written?.();
      driver.handle({ type: 'linkFrames', peer, packets });
    };
    const mustEncrypt = isSecret || cipher.isEnabled();
    if (!frames.length || !(mustEncrypt || this.encrypting))
      return send(contents.map(({ bytes }) => bytes));
    // Frames that cannot be encrypted are dropped. The link treats that like any other loss.
    const encrypted = Promise.all(
      contents.map(({ bytes, plaintext }) => (mustEncrypt ? cipher.encrypt(plaintext!) : bytes)),
    ).catch(() => []);
    const turn: Promise<void> = Promise.all([encrypted, this.encrypting]).then(([packets]) => {
      if (this.encrypting === turn) this.encrypting = undefined;
      send(packets);
    });
    this.encrypting = turn;
  }
}

import { Role } from '../../core/Message';
import { trim } from '../../core/bounded';
import { UplinkState } from '../../core/events';
import { MAX_HELD_BYTES_PER_SENDER, PACKET_OVERHEAD, SENDER_WAIT } from '../../core/limits';
import type { Peer } from '../../core/peers/Peer';
import { MAX_SIDS } from '../../core/wire/frame';
import { writePingAnswer, writeResponse } from '../../core/wire/ping';
import { type LinkFrame, LinkKind, readLinkFrame, writeLinkFrame } from '../../link/frame';
import type { Driver } from '../Driver';
import { LinkedAgent, MAX_STREAMS } from './LinkedAgent';
import { abortTrailer } from '../Streams';
import { Timer } from '../Timer';
import type { Cipher, Incoming, LinkCodec } from '../ports';

/** Anyone may offer a link, and each can keep a backlog. */
const MAX_LINKS = 16;
const MAX_STRANGERS = 100;

/** What came from a SID that may be a linked agent's new one, and so may be copies. */
interface Stranger<P> {
  /** Unset once they have been passed on. */
  packets?: P[];
  bytes: number;
  agent?: LinkedAgent;
  readonly timer: Timer;
}

/** The links to agents: starts them, writes their frames, and gives the app one copy of what they send. */
export class Links<P extends Incoming> {
  private readonly agents = new Map<string, LinkedAgent>();

  /** By SID. */
  private readonly strangers = new Map<string, Stranger<P>>();

  /** The last frame that each link came with, in whose name it ends its streams. */
  private readonly carriers = new WeakMap<LinkedAgent, P>();

  /** Set while frames are being encrypted. */
  private sealing?: Promise<void>;

  /** `deliver` puts a packet at the end of its sender's line. */
  constructor(
    private readonly driver: Driver,
    private readonly cipher: Cipher<P>,
    private readonly codec: LinkCodec<P>,
    private readonly deliver: (packet: P) => void,
  ) {}

  /** Takes each packet of a stock sender in its order. Returns what the app should get for it. */
  screen(identity: string, packet: P): P | undefined {
    const { sid, greeting, linkFrame, isOnBehalf } = packet;
    if (linkFrame) return identity ? this.receive(identity, packet) : undefined;
    if (greeting && identity && !isOnBehalf && this.greet(identity, packet)) return undefined;
    if (!this.agents.size) return packet;
    const agent = this.agents.get(identity) ?? this.owner(sid);
    if (!agent?.sids.has(sid)) return this.park(packet, agent) ? undefined : packet;
    const isCopy = packet.isCopied ? !!agent.incoming : agent.incoming?.has(packet.streamId!);
    return isCopy ? undefined : packet;
  }

  /** Returns a promise if the last frames are still being encrypted. */
  sayBye(): Promise<void> | undefined {
    this.agents.forEach((agent) => agent.sayBye());
    return this.sealing;
  }

  private owner(sid: string): LinkedAgent | undefined {
    return [...this.agents.values()].find(({ sids }) => sids.has(sid));
  }

  /** Returns whether we take it up. If not, it is refused as any unknown method is. */
  private greet(identity: string, { sid, greeting }: P): boolean {
    const { driver, agents } = this;
    const { offer, current, requestId } = greeting!;
    let agent = agents.get(identity);
    // A greeting that we cannot answer leaves the agent's end of the link suspended.
    if (agent && !driver.context.speaks) driver.handle({ type: 'linkEnded', peer: agent.peer });
    if (!driver.context.speaks || !sid || (!agent && agents.size >= MAX_LINKS)) return false;
    for (const bytes of [writePingAnswer(requestId), writeResponse(requestId)])
      driver.handle({ type: 'interject', bytes, destinations: [identity] });

    if (agent && agent.link.id !== offer && agent.link.id !== current) {
      // Under a new SID it is another agent. Under the same, this one has given the link up.
      agent.isCutShort = agent.sids.has(sid);
      driver.handle({ type: 'linkEnded', peer: agent.peer });
      agent = undefined;
    }
    if (agent) {
      this.recognize(agent, sid);
      agent.link.poke(driver.clock.now());
    } else {
      agent = new LinkedAgent(driver, driver.rules.roster.get(identity), offer, {
        write: (...frames) => this.write(...frames),
        ended: (ended) => this.ended(ended),
      });
      agent.start();
    }
    agent.heard(sid);
    agents.set(identity, agent);
    agent.flush();
    return true;
  }

  private receive(identity: string, carrier: P): P | undefined {
    const { context, rules } = this.driver;
    const agent = this.agents.get(identity);
    try {
      const frame = readLinkFrame(carrier.linkFrame!);
      if (agent?.link.id !== frame.link) {
        const close = { link: frame.link, kind: LinkKind.Close };
        if (frame.kind === LinkKind.Probe) this.write(rules.roster.get(identity), [close], false);
        return undefined;
      }
      this.carriers.set(agent, carrier);
      this.recognize(agent, carrier.sid);
      const message = agent.receive(carrier.sid, frame);
      const packet = message && this.codec.unwrap(message, carrier, agent.peer.agent);
      const { role, streamId = '' } = packet ?? {};
      if (role === Role.Header && agent.incoming) trim(agent.incoming.add(streamId), MAX_STREAMS);
      if (role === Role.Trailer) agent.incoming?.delete(streamId);
      return packet;
    } catch (error) {
      context.host.log('malformed link frame', { from: identity, error });
      return undefined;
    }
  }

  /** Returns whether it has to wait. A stream on another's behalf names no agent until its SID is known. */
  private park(packet: P, agent: LinkedAgent | undefined): boolean {
    const { sid, size, isOnBehalf } = packet;
    const { clock, rules, context } = this.driver;
    let stranger = this.strangers.get(sid);
    if (!stranger && (agent || (isOnBehalf && !rules.roster.ownerOf(sid)))) {
      stranger = { packets: [], bytes: 0, timer: new Timer(clock, () => this.review(sid)) };
      stranger.timer.set(SENDER_WAIT);
      trim(this.strangers.set(sid, stranger), MAX_STRANGERS);
    }
    if (!stranger?.packets) return false;
    if (agent && !stranger.agent) {
      stranger.agent = agent;
      agent.hasStranger = true;
      context.alarm();
    }
    stranger.packets.push(packet);
    stranger.bytes += size + PACKET_OVERHEAD;
    if (stranger.bytes > MAX_HELD_BYTES_PER_SENDER) this.review(sid);
    return true;
  }

  /** The agent has the link under this SID, so its SIDs before were its own too, and sent copies. */
  private recognize(agent: LinkedAgent, sid: string): void {
    if (!this.strangers.size || agent.sids.has(sid)) return;
    agent.hasStranger = false;
    agent.heard(sid);
    for (const [each, stranger] of this.strangers) {
      if (each !== sid && stranger.agent !== agent) continue;
      trim(agent.sids.add(each), MAX_SIDS);
      this.release(stranger);
    }
  }

  /** A SID that is here and has had its time to show the link is another agent's. */
  private review(sid: string): void {
    const { driver } = this;
    const stranger = this.strangers.get(sid);
    if (!stranger?.packets) return;
    const { uplink, uplinkChangedAt } = driver.context;
    const peer = stranger.agent?.peer;
    if (!peer?.link) return this.release(stranger);
    const couldHear =
      uplink === UplinkState.Open && driver.clock.now() >= uplinkChangedAt + SENDER_WAIT;
    const isOther = couldHear && peer.present && peer.announcedSid === sid;
    if (isOther || stranger.bytes > MAX_HELD_BYTES_PER_SENDER)
      driver.handle({ type: 'linkEnded', peer });
    else stranger.timer.set(SENDER_WAIT);
  }

  private release(stranger: Stranger<P>): void {
    const { packets = [], timer } = stranger;
    timer.clear();
    stranger.packets = stranger.agent = undefined;
    if (!this.driver.context.isEnded) packets.forEach(this.deliver);
  }

  /** This runs inside the rules. */
  private ended(agent: LinkedAgent): void {
    const { driver } = this;
    const { link, incoming, isCutShort } = agent;
    const { identity } = agent.peer;
    const carrier = this.carriers.get(agent);
    this.agents.delete(identity);
    if (link.isBehind || isCutShort || !incoming) driver.context.emit({ type: 'gap', identity });
    driver.later(() => {
      this.strangers.forEach((stranger) => stranger.agent === agent && this.release(stranger));
      // The end of a sender ends its own streams, but not those on another's behalf.
      for (const streamId of (!driver.context.isEnded && incoming) || []) {
        const { bytes: packet } = abortTrailer({ streamId, destinations: [], sentAt: 0 });
        this.deliver(this.codec.unwrap({ packet }, carrier!, false));
      }
    });
  }

  private write(peer: Peer, frames: LinkFrame[], isSecret: boolean, written?: () => void): void {
    const { cipher, driver } = this;
    const contents = frames.map((frame) => this.codec.wrap(writeLinkFrame(frame)));
    const send = (packets: Uint8Array[]): void => {
      written?.();
      driver.handle({ type: 'linkFrames', peer, packets });
    };
    const mustSeal = isSecret || cipher.isEnabled();
    if (!frames.length || !(mustSeal || this.sealing))
      return send(contents.map(({ bytes }) => bytes));
    // Frames that cannot be encrypted are lost, as any may be.
    const sealed = Promise.all(
      contents.map(({ bytes, secret }) => (mustSeal ? cipher.encrypt(secret!) : bytes)),
    ).catch(() => []);
    const turn: Promise<void> = Promise.all([sealed, this.sealing]).then(([packets]) => {
      if (this.sealing === turn) this.sealing = undefined;
      send(packets);
    });
    this.sealing = turn;
  }
}

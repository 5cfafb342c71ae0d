import * as rtc from '@livekit/rtc-node';
import { trim } from '../room/core/bounded';
import { LINK_TOPIC, LinkKind, readLinkFrame, writeLinkFrame } from '../room/link/frame';
import { Greeter } from './Greeter';
import { Handlers, discard } from './Handlers';
import { Inbox } from './Inbox';
import { Outbox } from './Outbox';
import { type EndReason, Peer } from './Peer';
import { Rpc } from './Rpc';
import type { ReliableOptions } from './options';
import { now, runApp, sleep, warn } from './sdk';

/** How long a page may take to come back after a Leave, which a rejoin may also send. */
const GRACE_AFTER_LEAVE = 5000;
const DRAIN_TIMEOUT = 2000;
const MALFORMED_WARNING_INTERVAL = 10_000;
/** Identities whose `messageId`s are remembered. */
const MAX_SENDERS = 100;

/** By event: where its sender stands among the arguments. A page's link carries these too. */
const SENDER_AT: Record<string, number> = { dataReceived: 1, chatMessage: 1, dtmfReceived: 2 };

interface Linked {
  readonly peer: Peer;
  readonly inbox: Inbox;
}

/** One room's links: makes and ends them, and stands between the SDK's events and the app. */
export class Companion {
  onDeliveryFailed: ReliableOptions['onDeliveryFailed'];

  private readonly links = new Map<string, Linked>();

  private readonly seen = new Map<string, Set<number>>();

  private readonly handlers: Handlers;

  private readonly outbox: Outbox;

  private readonly rpc = new Rpc(
    (identity) => this.links.get(identity)?.peer,
    (identity) => this.room.remoteParticipants.has(identity),
  );

  private readonly greeter = new Greeter({
    call: (destinationIdentity, method) =>
      this.plain!.performRpc({ destinationIdentity, method, payload: '' }),
    currentLink: (identity) => this.links.get(identity)?.peer.link.id ?? 0,
    declined: (identity) => void this.links.get(identity)?.peer.end('replaced'),
  });

  private readonly emit: (event: string, ...args: unknown[]) => boolean;

  private local?: rtc.LocalParticipant;

  /** The local participant's methods as they were. */
  private plain?: Pick<rtc.LocalParticipant, 'publishData' | 'performRpc'>;

  private warnedAt = -Infinity;

  constructor(private readonly room: rtc.Room) {
    this.outbox = new Outbox(room, () => Array.from(this.links.values(), ({ peer }) => peer));
    this.handlers = new Handlers(room, (reader, identity, pass) => {
      const inbox = this.links.get(identity)?.inbox;
      const { streamId } = reader.info;
      if (inbox) inbox.screen({ size: 0, streamId, pass, drop: () => discard(reader) });
      else pass();
    });
    // Listeners would not do: the app must not see frames, and may remove all listeners.
    this.emit = room.emit.bind(room) as Companion['emit'];
    room.emit = (event: string, ...args: unknown[]) => this.intercept(event, args);
    const connect = room.connect.bind(room);
    const disconnect = room.disconnect.bind(room);
    room.connect = async (...args) => {
      await connect(...args);
      this.attach();
    };
    room.disconnect = async (...args) => {
      const deadline = now() + DRAIN_TIMEOUT;
      await Promise.all(Array.from(this.links.values(), ({ peer }) => peer.drain(deadline)));
      await Promise.race([this.endAll(), sleep(DRAIN_TIMEOUT / 10)]);
      return disconnect(...args);
    };
    if (room.isConnected) this.attach();
  }

  /** Each `connect()` makes a new local participant. */
  private attach(): void {
    const local = this.room.localParticipant;
    if (!local || local === this.local) return;
    this.local = local;
    this.plain = {
      publishData: local.publishData.bind(local),
      performRpc: local.performRpc.bind(local),
    };
    this.outbox.wrap(local);
    this.rpc.wrap(local);
    this.greetAll();
  }

  private greetAll(): void {
    this.room.remoteParticipants.forEach((participant) => this.greet(participant));
  }

  private intercept(event: string, args: unknown[]): boolean {
    this.attach();
    const participant = args[SENDER_AT[event] ?? 0] as rtc.RemoteParticipant | undefined;
    const isData = event === 'dataReceived';
    if (isData && args[3] === LINK_TOPIC) {
      // Only the server's word names a writer. One that is not listed yet will write again.
      if (participant) this.receive(participant.identity, args[0] as Uint8Array);
      return true;
    }
    if (event in SENDER_AT && !(isData && args[2] === rtc.DataPacketKind.KIND_LOSSY)) {
      const inbox = participant && this.links.get(participant.identity)?.inbox;
      const size = isData ? (args[0] as Uint8Array).length : JSON.stringify(args[0]).length;
      inbox?.screen({ size, pass: () => runApp(() => this.emit(event, ...args)) });
      if (inbox) return true;
    }
    if (event === 'participantConnected') this.listed(participant!);
    else if (event === 'participantDisconnected') this.unlisted(participant!);
    else if (event === 'reconnected') this.reconnected();
    else if (event === 'disconnected' || event === 'moved') void this.endAll();
    if (event === 'moved') this.greetAll();
    return this.emit(event, ...args);
  }

  private greet({ identity, kind }: rtc.RemoteParticipant): void {
    if (kind === rtc.ParticipantKind.STANDARD) this.greeter.greet(identity);
  }

  private listed(participant: rtc.RemoteParticipant): void {
    const peer = this.links.get(participant.identity)?.peer;
    if (peer) peer.leavesAt = Infinity;
    this.greet(participant);
    this.handlers.wakeSoon();
  }

  private unlisted({ identity, disconnectReason }: rtc.RemoteParticipant): void {
    const { CLIENT_INITIATED, PARTICIPANT_REMOVED } = rtc.DisconnectReason;
    const peer = this.links.get(identity)?.peer;
    this.greeter.forget(identity);
    if (!peer) return;
    peer.link.suspend(now());
    if (disconnectReason === CLIENT_INITIATED) peer.leavesAt = now() + GRACE_AFTER_LEAVE;
    if (disconnectReason === PARTICIPANT_REMOVED) peer.leavesAt = now();
    peer.pump();
  }

  private reconnected(): void {
    for (const { peer } of this.links.values()) {
      if (!peer.link.isSuspended) peer.link.poke(now());
      peer.pump();
    }
  }

  private receive(identity: string, bytes: Uint8Array): void {
    try {
      const frame = readLinkFrame(bytes);
      if (this.greeter.hasOffered(identity, frame.link)) this.open(identity, frame.link);
      const linked = this.links.get(identity);
      if (linked?.peer.link.id !== frame.link) {
        const close = writeLinkFrame({ link: frame.link, kind: LinkKind.Close });
        if (frame.kind === LinkKind.Probe) this.publish(identity, close).catch(() => {});
        return;
      }
      const message = linked.peer.link.handle(frame, now());
      this.greeter.forget(identity);
      if (!linked.peer.link.end) linked.inbox.heard();
      if (message) linked.inbox.receive(message);
      linked.peer.pump();
    } catch (error) {
      this.malformed(identity, error);
    }
  }

  private open(identity: string, id: number): void {
    const { room, handlers, rpc, emit } = this;
    this.greeter.forget(identity);
    void this.links.get(identity)?.peer.end('replaced');
    const peer = new Peer(identity, id, {
      publish: (...frame) => this.publish(...frame),
      ended: (...news) => this.ended(...news),
    });
    const seen = this.seen.get(identity) ?? new Set();
    this.seen.delete(identity);
    trim(this.seen.set(identity, seen), MAX_SENDERS + this.links.size);
    const malformed = (from: string, error: unknown): void => this.malformed(from, error);
    const greet = (): unknown =>
      room.remoteParticipants.has(identity) && this.greeter.greet(identity);
    const inbox = new Inbox(peer, seen, { room, handlers, rpc, emit, malformed, greet });
    this.links.set(identity, { peer, inbox });
    this.outbox.start(peer);
  }

  private ended(peer: Peer, reason: EndReason): void {
    const { identity, link } = peer;
    const { inbox } = this.links.get(identity)!;
    const lost = link.unacked();
    const hadStreams = inbox.hasOpenStreams || this.outbox.streamsTo(peer).length > 0;
    this.links.delete(identity);
    this.rpc.ended(peer, reason);
    inbox.end();
    const participant = this.room.remoteParticipants.get(identity);
    if (participant && ['away', 'overflow', 'reset'].includes(reason)) this.greet(participant);

    // Someone who hangs up during broadcasts is no failure.
    const isMeant = reason === 'left' || reason === 'disconnected';
    const isTold = (isDirected: boolean): boolean => isDirected || reason !== 'left';
    if (!lost.some(({ isDirected }) => isTold(isDirected)) && (isMeant || !hadStreams)) return;
    const failure = { identity, reason, count: lost.length };
    if (this.onDeliveryFailed) return runApp(() => this.onDeliveryFailed!(failure));
    warn(
      `the link to "${identity}" ended (${reason}) with ${lost.length} packets unconfirmed; ` +
        'pass onDeliveryFailed to reliable() to handle this',
    );
  }

  private endAll(): Promise<unknown> {
    this.greeter.clear();
    // The frameworks leave as soon as their user has, which is within that page's grace.
    const end = ({ peer }: Linked): Promise<void> =>
      peer.end(peer.leavesAt < Infinity ? 'left' : 'disconnected');
    return Promise.all([...this.links.values()].map(end));
  }

  private publish(identity: string, frame: Uint8Array): Promise<void> {
    const options = { reliable: true, topic: LINK_TOPIC, destination_identities: [identity] };
    return this.plain!.publishData(frame, options);
  }

  private malformed(identity: string, error: unknown): void {
    if (now() < this.warnedAt + MALFORMED_WARNING_INTERVAL) return;
    this.warnedAt = now();
    warn(`dropped a malformed frame from ${JSON.stringify(identity)}: ${error}`);
  }
}

import * as rtc from '@livekit/rtc-node';
import { streamKey } from '../room/link/Copies';
import { readBeat } from '../room/link/beat';
import {
  LINK_TOPIC,
  LinkFlag,
  type LinkFrame,
  LinkKind,
  readLinkFrame,
  writeLinkFrame,
} from '../room/link/frame';
import { returnWindow } from '../room/reconnect/lifetime';
import { PresenceTracker } from './PresenceTracker';
import { Greeter } from './Greeter';
import { Handlers, discard } from './Handlers';
import { HeldPackets, type Plain } from './HeldPackets';
import { FromPage, type Sender, eventKey } from './FromPage';
import { Outbox } from './Outbox';
import { type EndReason, LinkedPage } from './LinkedPage';
import { Rpc } from './Rpc';
import { Sending } from './Sending';
import { SpeechHold } from './SpeechHold';
import { Writers } from './Writers';
import type { DeliveryFailure, ReliableOptions } from './options';
import { now, runApp, runCallback, sleep, warn, withoutInterceptors } from './sdk';

/** How long a page may take to come back after a Leave, which a rejoin may also send. */
const GRACE_AFTER_LEAVE = 5000;
const DRAIN_TIMEOUT = 2000;
const FLUSH_TIMEOUT = 10_000;
/** A warning that a page can cause again and again is logged no more often than this. */
const WARNING_INTERVAL = 10_000;
/** The same value as the SDK's default. */
const DEFAULT_MAX_STREAM_SIZE = 5_000_000_000;
/** How many identities without a link keep their `Sender` record, for deduplication. */
const MAX_SENDERS = 100;

/** For each event that a link can also carry: the index of the sender in its arguments. */
const SENDER_AT: Record<string, number> = { dataReceived: 1, chatMessage: 1, dtmfReceived: 2 };

interface Linked {
  readonly peer: LinkedPage;
  readonly incoming: FromPage;
}

/**
 * Manages one room's links, which are reliable channels to pages on this package. It intercepts the
 * room's events, so that the app sees no link frames and no duplicates. A "plain" packet is one
 * sent outside a link. The link "names" it by sending a message that identifies it, which fixes its
 * place in the order.
 */
export class Companion {
  private onDeliveryFailed: ReliableOptions['onDeliveryFailed'];

  private readonly links = new Map<string, Linked>();

  private readonly senders = new Map<string, Sender>();

  /** Plain packets with no known sender. A page's packets arrive so for a while when it rejoins. */
  private readonly unattributed = new HeldPackets(() =>
    this.peers().filter((peer) => !peer.isCaughtUp),
  );

  private readonly handlers: Handlers;

  private readonly presence: PresenceTracker;

  private readonly outbox: Outbox;

  private readonly rpc: Rpc;

  private readonly greeter = new Greeter({
    call: (destinationIdentity, method) =>
      this.plain!.performRpc({ destinationIdentity, method, payload: '' }),
    currentLink: (identity) => this.links.get(identity)?.peer.link.id ?? 0,
    declined: (identity) => {
      void this.links.get(identity)?.peer.end('replaced');
      this.presence.declined(identity);
    },
  });

  private readonly emit: (event: string, ...args: unknown[]) => boolean;

  private local?: rtc.LocalParticipant;

  /** The local participant's original methods, which bypass the links. */
  private plain?: Pick<rtc.LocalParticipant, 'publishData' | 'performRpc'>;

  private writers?: Writers;

  private maxStreamSize = DEFAULT_MAX_STREAM_SIZE;

  /** When each kind of warning was last logged. */
  private readonly warnedAt = new Map<string, number>();

  constructor(private readonly room: rtc.Room) {
    this.presence = new PresenceTracker(room, () => this.peers());
    this.outbox = new Outbox(room, () => this.peers());
    this.rpc = new Rpc(
      this.outbox,
      (identity) =>
        this.peers().find((peer) => peer.identity === identity && peer.leavesAt === Infinity),
      (identity) => room.remoteParticipants.has(identity),
    );
    this.handlers = new Handlers(room, (reader, identity, pass) => {
      const key = streamKey(reader.info.streamId, reader.info.timestamp);
      const plain: Plain = { key, size: 0, reader, deliver: () => pass(settled) };
      const settled = (isTaken: boolean): void => {
        plain.isTaken = isTaken;
        plain.onSettled?.(isTaken);
      };
      this.receiveStream(identity, plain);
    });
    // Wrap `emit` rather than listen: the app must not see link frames, and may remove all
    // listeners.
    this.emit = room.emit.bind(room) as Companion['emit'];
    room.emit = (event: string, ...args: unknown[]) => this.intercept(event, args);
    const connect = room.connect.bind(room);
    const disconnect = room.disconnect.bind(room);
    room.connect = async (...args) => {
      this.maxStreamSize = args[2]?.dataStream?.maxPayloadByteLength ?? DEFAULT_MAX_STREAM_SIZE;
      await connect(...args);
      this.attach();
    };
    room.disconnect = async (...args) => {
      const deadline = now() + DRAIN_TIMEOUT;
      await Promise.all(this.peers().map((peer) => peer.drain(deadline)));
      await Promise.race([this.endAll(), sleep(DRAIN_TIMEOUT / 10)]);
      return disconnect(...args);
    };
    if (room.isConnected) this.attach();
  }

  configure({ session, onPresence, onDeliveryFailed }: ReliableOptions): void {
    const { presence } = this;
    this.onDeliveryFailed = onDeliveryFailed ?? this.onDeliveryFailed;
    presence.onPresence = onPresence ?? presence.onPresence;
    if (session && session !== presence.hold?.session) {
      presence.hold?.set(false);
      presence.hold = new SpeechHold(session);
    }
    presence.watch();
    this.peers().forEach((peer) => peer.pump());
  }

  async flush(timeout = FLUSH_TIMEOUT): Promise<string[]> {
    if (typeof timeout !== 'number' || !(timeout >= 0))
      throw new TypeError(`flush() takes a timeout in milliseconds, got ${String(timeout)}`);
    const peers = this.peers();
    const hasAll = await Promise.all(peers.map((peer) => peer.flush(now() + timeout)));
    return peers.filter((_, index) => !hasAll[index]).map(({ identity }) => identity);
  }

  /** Wraps the local participant if it is new, as it is after each `connect()`. */
  private attach(): void {
    const local = this.room.localParticipant;
    if (!local || local === this.local) return;
    this.local = local;
    this.plain = {
      publishData: local.publishData.bind(local),
      performRpc: local.performRpc.bind(withoutInterceptors(local)),
    };
    new Sending(local, this.outbox);
    this.writers = new Writers(local, this.outbox);
    this.rpc.wrap(local);
    this.greetAll();
  }

  private peers(): LinkedPage[] {
    return Array.from(this.links.values(), ({ peer }) => peer);
  }

  private greetAll(): void {
    this.room.remoteParticipants.forEach((participant) => this.greet(participant));
  }

  private intercept(event: string, args: unknown[]): boolean {
    this.attach();
    const participant = args[SENDER_AT[event] ?? 0] as rtc.RemoteParticipant | undefined;
    const isData = event === 'dataReceived';
    const isReliable = event in SENDER_AT && !(isData && args[2] === rtc.DataPacketKind.KIND_LOSSY);
    if (isData && participant) this.presence.hear(participant.identity);
    if (isData && args[3] === LINK_TOPIC) {
      this.receiveFrame(participant?.identity, args[0] as Uint8Array, isReliable);
      return true;
    }
    const held = isReliable && this.heldFor(participant?.identity);
    if (held) {
      const size = isData ? (args[0] as Uint8Array).length : JSON.stringify(args[0]).length;
      const deliver = (): void => runApp(() => this.emit(event, ...args));
      held.hold({ key: eventKey(event, args), size, deliver });
      return true;
    }
    if (event === 'participantConnected') this.listed(participant!);
    else if (event === 'participantDisconnected') this.unlisted(participant!);
    else if (event === 'reconnecting')
      this.links.forEach(({ incoming }) => incoming.repairPlainStreams());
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
    peer?.noteActivity();
    this.greet(participant);
    this.handlers.wakeSoon();
  }

  private unlisted({ identity, disconnectReason }: rtc.RemoteParticipant): void {
    const { CLIENT_INITIATED, PARTICIPANT_REMOVED } = rtc.DisconnectReason;
    const peer = this.links.get(identity)?.peer;
    this.greeter.forget(identity);
    if (!peer) return;
    peer.suspend();
    if (disconnectReason === CLIENT_INITIATED) peer.leavesAt = now() + GRACE_AFTER_LEAVE;
    if (disconnectReason === PARTICIPANT_REMOVED) peer.leavesAt = now();
    if (peer.leavesAt < Infinity) this.rpc.ended(peer, 'left');
    peer.pump();
  }

  private reconnected(): void {
    for (const { peer } of this.links.values()) {
      if (!peer.link.isSuspended) peer.link.resync(now());
      peer.noteActivity();
      peer.pump();
    }
  }

  /** Returns where to hold this sender's plain packets, if a link may yet name them. */
  private heldFor(identity: string | undefined): HeldPackets | undefined {
    if (identity) return this.links.has(identity) ? this.senders.get(identity)!.held : undefined;
    const isAnyUnlisted = this.peers().some(({ link }) => link.isSuspended);
    return isAnyUnlisted || this.unattributed.copies.heldSince < Infinity
      ? this.unattributed
      : undefined;
  }

  /** Routes a plain stream. The SDK may deliver it after its link named it, or ended. */
  private receiveStream(identity: string, plain: Plain): void {
    const held = this.senders.get(identity)?.held;
    if (this.links.get(identity)?.incoming.adopt(plain)) return;
    if (!held) plain.deliver();
    else if (!held.hold(plain)) discard(plain.reader!);
  }

  private receiveFrame(identity: string | undefined, bytes: Uint8Array, isReliable: boolean): void {
    try {
      if (!isReliable) return this.presence.beat(readBeat(bytes));
      const frame = readLinkFrame(bytes);
      // Trust only the sender that the server reports. An unlisted page will resend the frame.
      if (!identity)
        return this.peers()
          .find(({ link }) => link.id === frame.link)
          ?.noteActivity();
      if (this.greeter.hasOffered(identity, frame.link)) this.acceptOffer(identity, frame);
      const linked = this.links.get(identity);
      const close = { link: frame.link, kind: LinkKind.Close };
      if (linked?.peer.link.id === frame.link) this.handleFrame(linked, frame);
      else if (frame.kind === LinkKind.Probe)
        this.publish(identity, writeLinkFrame(close)).catch(() => {});
    } catch (error) {
      this.warnRarely(
        'malformed',
        `dropped a malformed frame from ${JSON.stringify(identity)}: ${error}`,
      );
    }
  }

  private handleFrame({ peer, incoming }: Linked, frame: LinkFrame): void {
    const { flags = 0 } = frame;
    this.greeter.forget(peer.identity);
    peer.receive(frame, (message) => {
      if (flags & LinkFlag.Rejoined || (!message && peer.link.hasGap))
        incoming.repairPlainStreams();
      incoming.receive(message);
    });
    if (flags & LinkFlag.Leaving) void peer.end('left');
  }

  /**
   * Opens the link that a page has accepted, if this frame precedes all its link messages.
   * Otherwise the app may already have plain copies that the link would deliver again, so a new
   * link is offered.
   */
  private acceptOffer(identity: string, { link: id, n, flags = 0 }: LinkFrame): void {
    this.greeter.forget(identity);
    if (n || flags & LinkFlag.Busy) return this.greeter.greet(identity);
    const { room, handlers, rpc, emit, unattributed, maxStreamSize, senders, links } = this;
    void links.get(identity)?.peer.end('replaced');
    const peer = new LinkedPage(identity, id, {
      publish: (...frame) => this.publish(...frame),
      returnWindow: returnWindow(1000 * room.departureTimeout),
      dropped: (topic) => this.report({ identity, reason: 'dropped', count: 1, topic }),
      missed: (reason) => this.report({ identity, reason, count: 1 }),
      ended: (reason) => this.ended(peer, reason),
    });
    const sender = senders.get(identity) ?? {
      seen: new Set(),
      held: new HeldPackets(() => this.peers().filter((each) => each.identity === identity), {
        // Probe with a greeting RPC: if a stock page took the identity, its app would see a frame.
        probe: () => this.greeter.greet(identity),
        hasAnotherAgent: () =>
          [...room.remoteParticipants.values()].some(
            ({ kind }) => kind === rtc.ParticipantKind.AGENT,
          ),
      }),
    };
    senders.delete(identity);
    senders.set(identity, sender);
    const idle = [...senders.keys()].filter((each) => !links.has(each));
    if (idle.length > MAX_SENDERS) senders.delete(idle[0]);
    const incoming = new FromPage(peer, sender, {
      room,
      handlers,
      rpc,
      emit,
      unattributed,
      maxStreamSize,
    });
    links.set(identity, { peer, incoming });
    this.presence.watch();
    this.writers!.join(peer);
  }

  private ended(peer: LinkedPage, reason: EndReason): void {
    const { identity, link, bodies } = peer;
    const { incoming } = this.links.get(identity)!;
    // If it is the agent that leaves, messages that wait for a handler in the page may still be
    // delivered.
    const waiting = reason === 'disconnected' ? [] : [...link.waiting.values()];
    const lost = [
      ...waiting.filter(({ topic, stream }) => topic !== undefined && !stream),
      ...link.unacked().filter(({ isDirected, stream }) => isDirected !== undefined && !stream),
      ...bodies.unconfirmed().map(({ label }) => label!),
    ];
    const hadStreams = incoming.hasOpenStreams || this.writers!.isWritingTo(peer);
    this.links.delete(identity);
    this.rpc.ended(peer, reason);
    incoming.end();
    this.senders.get(identity)!.held.review();
    this.unattributed.review();
    const participant = this.room.remoteParticipants.get(identity);
    if (participant && ['away', 'overflow', 'reset'].includes(reason)) this.greet(participant);

    // Broadcasts that a page misses because it hung up are not reported as a failure.
    const isIntended = reason === 'left' || reason === 'disconnected';
    const isLossy = lost.some(({ isDirected }) => isDirected || reason !== 'left');
    if (isLossy || (hadStreams && !isIntended))
      this.report({ identity, reason, count: lost.length });
  }

  private report(failure: DeliveryFailure): void {
    const { identity, reason, count, topic } = failure;
    const advice = 'pass onDeliveryFailed to reliable() to handle this';
    if (this.onDeliveryFailed)
      runCallback('onDeliveryFailed', () => this.onDeliveryFailed!(failure));
    else if (reason === 'dropped')
      this.warnRarely(reason, `"${identity}" has no handler for the topic "${topic}"; ${advice}`);
    else
      warn(
        `the link to "${identity}" ended (${reason}) with ${count} packets unconfirmed; ${advice}`,
      );
  }

  private endAll(): Promise<unknown> {
    this.greeter.clear();
    this.presence.stop();
    // The agent frameworks disconnect as soon as their user leaves, before that page's grace period
    // is over. Such a link ends as "left".
    const end = ({ peer }: Linked): Promise<void> =>
      peer.end(peer.leavesAt < Infinity ? 'left' : 'disconnected');
    return Promise.all([...this.links.values()].map(end));
  }

  private publish(identity: string, frame: Uint8Array): Promise<void> {
    const options = { reliable: true, topic: LINK_TOPIC, destination_identities: [identity] };
    return this.plain!.publishData(frame, options);
  }

  private warnRarely(kind: string, message: string): void {
    if (now() < (this.warnedAt.get(kind) ?? -Infinity) + WARNING_INTERVAL) return;
    this.warnedAt.set(kind, now());
    warn(message);
  }
}

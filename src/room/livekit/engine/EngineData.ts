import {
  ClientInfo_Capability,
  DataPacket,
  DataPacket_Kind,
  DisconnectReason,
  Encryption_Type,
  type JoinResponse,
  type ParticipantInfo,
  ParticipantInfo_Kind,
  ParticipantInfo_State,
} from '@livekit/protocol';
import type { StructuredLogger } from '../../../logger';
import type StockRTCEngine from '../../StockRTCEngine';
import { Departure, type PeerInfo } from '../../core/peers/Peer';
import type { Bytes } from '../../core/wire/protobuf';
import { DataChannelKind } from '../../data-channel/types';
import { UnexpectedConnectionState } from '../../errors';
import { EngineEvent } from '../../events';
import { returnWindow } from '../../reconnect/lifetime';
import type { Call } from '../../session/Call';
import { Deduplicator } from '../../session/Deduplicator';
import { Session } from '../../session/Session';
import { SenderStatus, type App, Readiness } from '../../session/ports';
import { compareVersions } from '../../utils';
import type { Received } from '../codec/incoming';
import { linkCodec } from '../codec/link';
import { toContent } from '../codec/outgoing';
import { errors } from '../errors';
import type { ResolvedOptions } from '../options';
import { clock } from '../platform/clock';
import { random32 } from '../platform/random';
import { departureTimeoutOf } from '../reconnect/departureTimeout';
import { Downlink } from './Downlink';
import { RtcTransport } from './RtcTransport';
import { WorkerCipher } from './WorkerCipher';

/** The first server that keeps each participant's wire sequence. */
const SEQUENCE_SINCE = '1.9.1';

const DEPARTURES: Partial<Record<DisconnectReason, Departure>> = {
  [DisconnectReason.CLIENT_INITIATED]: Departure.Left,
  [DisconnectReason.PARTICIPANT_REMOVED]: Departure.Removed,
};

/** What an engine needs of its room. */
export interface RoomPort extends Omit<App<Received>, 'deliver'> {
  readonly deduplicator: Deduplicator;
  /** Whether the app has called `disconnect()`, which is waiting for its data. */
  readonly isDraining: boolean;
  /** Set while an agent watches the user's presence. */
  readonly beats?: { willSend(size: number): void };
  undecryptable(identity: string, cause: unknown): void;
  /** A session begins. */
  begin(): void;
  joined(roomName: string, isNewRoom: boolean): void;
  announced(identity: string): void;
  isOlderSession(identity: string, info: ParticipantInfo): boolean;
  owns(engine: EngineData): boolean;
  disconnectSoon(disconnect: () => void): void;
}

/**
 * The `Call` that each packet belongs to. A side table, so that `sendDataPacket` keeps its
 * signature.
 */
export const callOf = /* @__PURE__ */ new WeakMap<DataPacket, Call>();

type Signal = 'signalConnected' | 'signalLost' | 'pathChanged' | 'sidLost';

type Joining = Pick<JoinResponse, 'participant' | 'otherParticipants' | 'room' | 'serverInfo'>;

const differ = (a: unknown, b: unknown): boolean => !!a && !!b && a !== b;

/**
 * The server does not say who has E2EE, but a participant's tracks show it. Without tracks there is
 * only a hint: upstream advertises packet trailers once it has an E2EE or frame metadata worker,
 * and the Rust SDK always does.
 */
const mayEncrypt = ({ tracks, capabilities }: ParticipantInfo): boolean =>
  tracks.length
    ? tracks.some(({ encryption }) => encryption !== Encryption_Type.NONE)
    : capabilities.includes(ClientInfo_Capability.CAP_PACKET_TRAILER);

/** An engine's reliable data: runs a `Session` on its channel, and tells it what the server says. */
export class EngineData {
  session: Session<Received>;

  readonly downlink: Downlink;

  private readonly transport: RtcTransport;

  private readonly cipher: WorkerCipher;

  private identity = '';

  private sid = '';

  /** A lower bound on how far the server's clock is ahead of ours. */
  private serverClockOffset = 0;

  /**
   * The room's SID, creation time and node, compared at each join to detect a server restart. With
   * Redis the first two outlive the node, and the SID may come only after the join.
   */
  private roomFingerprint: unknown[] = [];

  constructor(
    private readonly engine: StockRTCEngine,
    readonly log: StructuredLogger,
    readonly options: ResolvedOptions,
    readonly room?: RoomPort,
  ) {
    this.cipher = new WorkerCipher(() => engine.e2eeManager);
    const tell = (type: Signal) => (): void => this.session.handle({ type });
    this.transport = new RtcTransport(engine, log, (type) => this.session.handle({ type }));
    this.downlink = new Downlink(engine, log, this.cipher, {
      session: () => this.session,
      undecryptableLossy: (identity, cause) => room?.undecryptable(identity, cause),
    });
    this.session = this.begin(0);

    // These run before the room's listeners, so the session hears of a peer before the app does.
    engine
      .on(EngineEvent.Joined, (response) => this.join(response))
      .on(EngineEvent.ParticipantUpdate, (infos) => infos.forEach((info) => this.update(info)))
      .on(EngineEvent.SignalConnected, tell('signalConnected'))
      .on(EngineEvent.Resuming, tell('signalLost'))
      .on(EngineEvent.SignalResumed, () => this.watchForAnswer())
      .on(EngineEvent.Resumed, tell('pathChanged'))
      .on(EngineEvent.Restarting, tell('sidLost'))
      .on(EngineEvent.RoomMoved, (move) => {
        const { participant, serverInfo } = engine.latestJoinResponse ?? {};
        const { lastSequence } = this.session;
        this.session.end(true);
        this.session = this.begin(lastSequence);
        this.join({ ...move, participant: move.participant ?? participant, serverInfo });
        this.session.handle({ type: 'signalConnected' });
      });
  }

  get live(): Session<Received> | undefined {
    return this.session.isEnded ? undefined : this.session;
  }

  /** Throws unless the room is connected or on its way back. */
  connected(): Session<Received> {
    const { session } = this;
    if (!session.isEnded && !this.engine.isNewlyCreated) return session;
    const when = session.isEnded ? 'since it was disconnected' : 'yet';
    throw new UnexpectedConnectionState(
      `cannot send data: the room is not connected ${when}; await connect() first`,
    );
  }

  send(packet: DataPacket): Promise<void> {
    try {
      const session = this.connected();
      const content = toContent(packet, !!this.engine.e2eeManager);
      this.room?.beats?.willSend(content.bytes.length);
      return (callOf.get(packet) ?? session).send(content);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Sends a presence heartbeat directly on the lossy channel. Upstream's lossy send drops
   * everything while signalling reconnects, even if the peer connection works.
   */
  async sendBeat(identity: string, beat: Uint8Array): Promise<void> {
    const { cipher, engine } = this;
    const { bytes, plaintext } = linkCodec.wrap(beat);
    const packet = DataPacket.fromBinary(
      cipher.isEnabled() ? await cipher.encrypt(plaintext!) : bytes,
    );
    Object.assign(packet, { kind: DataPacket_Kind.LOSSY, destinationIdentities: [identity] });
    engine.dataChannelForKind(DataChannelKind.LOSSY)?.send(packet.toBinary() as Bytes);
  }

  channelReplaced(): void {
    this.transport.watchChannel();
    this.session.handle({ type: 'channelReplaced' });
  }

  /** Returns whether any send was still under way. */
  end(): boolean {
    return this.session.end(!this.room?.owns(this));
  }

  private begin(lastSequence: number): Session<Received> {
    const { room, log, transport, cipher } = this;
    room?.begin();
    const app: App<Received> = {
      deliver: (received) => this.downlink.emit(received),
      senderStatus: (identity) => room?.senderStatus(identity) ?? SenderStatus.Known,
      readiness: (received, mayWait) => room?.readiness(received, mayWait) ?? Readiness.Now,
      preview: (received) => room?.preview(received),
      tell: (notice) => room?.tell(notice),
      watched: () => room?.watched?.(),
    };
    const deduplicator = room?.deduplicator ?? new Deduplicator();
    const debug = (event: string, facts: object): void =>
      log.debug(`reliable data: ${event}`, facts);
    const dependencies = {
      clock,
      transport,
      cipher,
      linkCodec,
      errors,
      app,
      deduplicator,
      random: random32,
      log: debug,
    };
    return new Session(dependencies, this.options, lastSequence);
  }

  private join({ participant: self, otherParticipants, room: info, serverInfo }: Joining): void {
    if (!self || !this.live) return;
    const others = otherParticipants.filter(
      ({ state }) => state !== ParticipantInfo_State.DISCONNECTED,
    );
    const fingerprint = [
      info?.sid,
      Number(info?.creationTimeMs) || Number(info?.creationTime),
      serverInfo?.nodeId,
    ];
    const hasSurvivor = others.some(({ sid }) => this.session.roster.ownerOf(sid));
    const isNewRoom =
      !hasSurvivor && fingerprint.some((mark, i) => differ(mark, this.roomFingerprint[i]));
    const wasClosed =
      isNewRoom && !!serverInfo?.nodeId && serverInfo.nodeId === this.roomFingerprint[2];
    const version = serverInfo?.version;
    this.roomFingerprint = fingerprint;
    this.identity = self.identity;
    // A move keeps our SID, and with it the time of an earlier join.
    if (self.sid !== this.sid) this.serverClockOffset = Number(self.joinedAtMs) - clock.now();
    this.sid = self.sid;
    this.room?.joined(info?.name ?? '', isNewRoom);
    this.session.handle({
      type: 'joined',
      identity: self.identity,
      sid: self.sid,
      peers: others.map((each) => this.toPeerInfo(each)),
      isNewRoom,
      wasClosed,
      returnWindow: returnWindow(departureTimeoutOf(info)),
      keepsSequence: !version || compareVersions(version, SEQUENCE_SINCE) >= 0,
    });
    this.updateSelf(self);
  }

  private update(info: ParticipantInfo): void {
    const { session } = this;
    const { sid, state } = info;
    const identity = info.identity || session.roster.ownerOf(sid);
    if (session.isEnded || !identity) return;
    const isGone = state === ParticipantInfo_State.DISCONNECTED;
    // A late update about an older SID matters only if it ends a SID that we knew.
    const endsKnown = isGone && session.roster.find(identity)?.floors.has(sid);
    if (!endsKnown && this.room?.isOlderSession(identity, info)) return;
    if (identity !== this.identity) {
      const how = DEPARTURES[info.disconnectReason] ?? Departure.Lost;
      if (isGone) session.handle({ type: 'departed', identity, sid, how });
      else session.handle({ type: 'announced', peer: this.toPeerInfo(info) });
      this.room?.announced(identity);
    } else if (!isGone) {
      // The server sends our own update in the same batch as it announces us to the others.
      if (state === ParticipantInfo_State.ACTIVE) session.handle({ type: 'listed', sid });
      this.updateSelf(info);
    }
  }

  private updateSelf({ permission }: ParticipantInfo): void {
    if (!permission) return;
    const { canPublishData: canPublish, hidden: isHidden } = permission;
    this.session.handle({ type: 'permitted', canPublish, isHidden });
  }

  private toPeerInfo(info: ParticipantInfo): PeerInfo {
    const { identity, sid, state, permission, kind, joinedAtMs } = info;
    return {
      identity,
      sid,
      active: state === ParticipantInfo_State.ACTIVE,
      cannotPublish: permission?.canPublishData === false,
      agent: kind === ParticipantInfo_Kind.AGENT,
      mayEncrypt: mayEncrypt(info),
      joinedAt: Number(joinedAtMs) ? Number(joinedAtMs) - this.serverClockOffset : undefined,
    };
  }

  /**
   * Tells the session of each SDP answer after a resume, which may move the path to another node.
   */
  private watchForAnswer(): void {
    const { client } = this.engine;
    const { onAnswer } = client;
    client.onAnswer = (...answer) => {
      this.session.handle({ type: 'pathChanging' });
      onAnswer?.(...answer);
    };
  }
}

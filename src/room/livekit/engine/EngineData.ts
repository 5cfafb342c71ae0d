import {
  type DataPacket,
  DisconnectReason,
  type ParticipantInfo,
  ParticipantInfo_Kind,
  ParticipantInfo_State,
} from '@livekit/protocol';
import type { StructuredLogger } from '../../../logger';
import type StockRTCEngine from '../../StockRTCEngine';
import { Departure, type PeerInfo } from '../../core/peers/Peer';
import { Acquaintance } from '../../core/receive/Gate';
import { Repeats } from '../../core/receive/Repeats';
import { UnexpectedConnectionState } from '../../errors';
import { EngineEvent } from '../../events';
import type { Call } from '../../session/Call';
import { Session } from '../../session/Session';
import type { App } from '../../session/ports';
import { compareVersions } from '../../utils';
import type { Received } from '../codec/incoming';
import { toContent } from '../codec/outgoing';
import { errors } from '../errors';
import type { ResolvedOptions } from '../options';
import { clock } from '../platform/clock';
import { random32 } from '../platform/random';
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
export interface RoomPort extends Omit<App<never>, 'deliver' | 'undecryptable'> {
  readonly repeats: Repeats;
  /** Whether the app has called `disconnect()`, which is waiting for its data. */
  readonly isDraining: boolean;
  undecryptable(identity: string, cause: unknown, isReliable: boolean): void;
  /** A session begins. */
  begin(): void;
  joined(roomName: string, isNewRoom: boolean): void;
  announced(identity: string): void;
  isOlderSession(identity: string, info: ParticipantInfo): boolean;
  owns(engine: EngineData): boolean;
  disconnectSoon(disconnect: () => void): void;
}

/** The call that a packet is part of. It travels beside the packet, so `sendDataPacket` keeps its signature. */
export const callOf = /* @__PURE__ */ new WeakMap<DataPacket, Call>();

function toPeerInfo({ identity, sid, state, permission, kind }: ParticipantInfo): PeerInfo {
  return {
    identity,
    sid,
    active: state === ParticipantInfo_State.ACTIVE,
    mute: permission?.canPublishData === false,
    agent: kind === ParticipantInfo_Kind.AGENT,
  };
}

/** An engine's reliable data: runs a `Session` on its channel, and tells it what the server says. */
export class EngineData {
  session: Session<Received>;

  readonly downlink: Downlink;

  private readonly transport: RtcTransport;

  private readonly cipher: WorkerCipher;

  private identity = '';

  private roomSid = '';

  constructor(
    private readonly engine: StockRTCEngine,
    readonly log: StructuredLogger,
    readonly options: ResolvedOptions,
    readonly room?: RoomPort,
  ) {
    this.cipher = new WorkerCipher(() => engine.e2eeManager);
    this.transport = new RtcTransport(engine, log, {
      changed: () => this.live?.channelChanged(),
      bufferRanLow: () => this.live?.bufferRanLow(),
    });
    this.downlink = new Downlink(engine, log, this.cipher, {
      session: () => this.session,
      undecryptableLossy: (identity, cause) => room?.undecryptable(identity, cause, false),
    });
    this.session = this.begin(0);

    // These run before the room's listeners, so the session hears of a peer before the app does.
    engine
      .on(EngineEvent.Joined, ({ participant, otherParticipants, room: info, serverInfo }) =>
        this.join(participant, otherParticipants, info, serverInfo?.version),
      )
      .on(EngineEvent.ParticipantUpdate, (infos) => infos.forEach((info) => this.update(info)))
      .on(EngineEvent.SignalConnected, () => this.live?.signalConnected())
      .on(EngineEvent.Resuming, () => this.live?.signalLost())
      .on(EngineEvent.Restarting, () => this.live?.loseSid())
      .on(EngineEvent.RoomMoved, ({ participant, otherParticipants, room: info }) => {
        const { lastSequence } = this.session;
        this.session.end(true);
        this.session = this.begin(lastSequence);
        const self = participant ?? engine.latestJoinResponse?.participant;
        this.join(self, otherParticipants, info, engine.serverVersion);
        this.session.signalConnected();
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
      return (callOf.get(packet) ?? session).send(toContent(packet, !!this.engine.e2eeManager));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  channelReplaced(): void {
    this.transport.watchChannel();
    this.live?.channelReplaced();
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
      acquaintance: (identity) =>
        room && this.options.waitForSender ? room.acquaintance(identity) : Acquaintance.Settled,
      failed: (error) => room?.failed(error),
      gap: (identity, count) => room?.gap(identity, count),
      undecryptable: (identity, cause) => room?.undecryptable(identity, cause, true),
      ended: (identity, hasDeparted) => !!room?.ended(identity, hasDeparted),
      returned: (identity, sid) => this.options.waitForSender && room?.returned(identity, sid),
    };
    const repeats = room?.repeats ?? new Repeats();
    const debug = (event: string, facts: object): void =>
      log.debug(`reliable data: ${event}`, facts);
    const around = { clock, transport, cipher, errors, app, repeats, random: random32, log: debug };
    return new Session(around, this.options, lastSequence);
  }

  private join(
    self: ParticipantInfo | undefined,
    others: ParticipantInfo[],
    { sid = '', name = '' } = {},
    serverVersion?: string,
  ): void {
    if (!self || !this.live) return;
    const isNewRoom = !sid || sid !== this.roomSid;
    this.identity = self.identity;
    this.roomSid = sid;
    this.room?.joined(name, isNewRoom);
    this.session.join(self.identity, {
      sid: self.sid,
      peers: others
        .filter(({ state }) => state !== ParticipantInfo_State.DISCONNECTED)
        .map(toPeerInfo),
      isNewRoom,
      keepsSequence: !serverVersion || compareVersions(serverVersion, SEQUENCE_SINCE) >= 0,
    });
    this.updateSelf(self);
  }

  private update(info: ParticipantInfo): void {
    const { live: session } = this;
    const { sid, state } = info;
    const identity = info.identity || session?.roster.ownerOf(sid);
    if (!session || !identity) return;
    const isGone = state === ParticipantInfo_State.DISCONNECTED;
    // Late news of an older SID matters only if it ends one that we knew.
    if (
      !(isGone && session.roster.knows(identity, sid)) &&
      this.room?.isOlderSession(identity, info)
    )
      return;
    if (identity !== this.identity) {
      if (isGone)
        session.depart(identity, sid, DEPARTURES[info.disconnectReason] ?? Departure.Lost);
      else session.announce(toPeerInfo(info));
      this.room?.announced(identity);
    } else if (!isGone) {
      // The server tells us of ourselves in the same batch as it tells the room.
      if (state === ParticipantInfo_State.ACTIVE) session.listed(sid);
      this.updateSelf(info);
    }
  }

  private updateSelf({ permission }: ParticipantInfo): void {
    if (permission) this.session.permit(permission.canPublishData, permission.hidden);
  }
}

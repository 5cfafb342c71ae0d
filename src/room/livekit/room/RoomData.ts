import type { DataPacket, ParticipantInfo } from '@livekit/protocol';
import { CryptorError, CryptorErrorReason } from '../../../e2ee/errors';
import type { CoreRoom } from '../../CoreRoom';
import { RoomEvent } from '../../events';
import type RemoteParticipant from '../../participant/RemoteParticipant';
import { Deduplicator } from '../../session/Deduplicator';
import { SenderStatus, Readiness, type Notice } from '../../session/ports';
import type { DataDeliveryError } from '../DataDeliveryError';
import type { Received } from '../codec/incoming';
import type { EngineData, RoomPort } from '../engine/EngineData';
import { clock } from '../platform/clock';
import { Beats } from '../presence/Beats';
import { runApp } from '../runApp';
import { Leaving } from './Leaving';
import { Participants } from './Participants';

/** Failures this close together are one incident. */
const INCIDENT_GAP = 2000;

type DataEvent = 'dataReceived' | 'chatMessage' | 'sipDTMFReceived';

/** The event that brings each kind of packet to the app, from the room or from its sender. */
const EVENTS: Record<string, DataEvent | undefined> = {
  user: 'dataReceived',
  chatMessage: 'chatMessage',
  sipDtmf: 'sipDTMFReceived',
};

export type Cause = 'gap' | 'departure';

/** An extension that takes packets to the app's handlers. */
export interface PacketConsumer {
  readiness(received: Received, mayWait?: boolean): Readiness;
  preview(received: Received): void;
}

/** A room's side of reliable data: turns what the session says into the room's events. */
export class RoomData implements RoomPort {
  readonly deduplicator = new Deduplicator();

  readonly participants: Participants;

  readonly leaving: Leaving;

  /** Set by the extensions that the room has. `interrupt`: this sender's open streams have lost a part. */
  streams?: PacketConsumer & { interrupt(identity: string, cause: Cause): void };

  rpc?: PacketConsumer & { interrupt(identity: string): void };

  /** Set by the RPC extension: this participant is gone, and not just reconnecting. */
  onDeparted?: (identity: string) => void;

  lastJoin = { roomName: '', isNewRoom: true };

  private lastFailureAt = -Infinity;

  beats?: Beats;

  constructor(readonly room: CoreRoom) {
    this.leaving = new Leaving(room, () => this.engine.session);
    this.participants = new Participants(room, () => this.engine.session.roster);
  }

  /** After `disconnect()` the room has no engine, but its participant keeps the last one. */
  get engine(): EngineData {
    return this.room.localParticipant.engine.reliableData();
  }

  // For the room

  sender(packet: DataPacket): RemoteParticipant | undefined {
    const present = this.room.remoteParticipants.get(packet.participantIdentity);
    return present || !this.engine.options.waitForSender
      ? present
      : this.participants.departedSender(packet);
  }

  /** The app has registered a handler. */
  wake(): void {
    this.room.engine?.reliableData().session.wake();
  }

  // For the engine

  get isDraining(): boolean {
    return this.leaving.isDraining;
  }

  begin(): void {
    this.participants.reset();
  }

  joined(roomName: string, isNewRoom: boolean): void {
    if (roomName !== this.lastJoin.roomName) this.deduplicator.clear();
    this.lastJoin = { roomName, isNewRoom };
  }

  announced(identity: string): void {
    this.participants.confirm(identity);
  }

  watched(): void {
    this.beats ??= new Beats(this, () => (this.beats = undefined));
  }

  owns(engine: EngineData): boolean {
    // A connect() that replaces a reconnect closes the old engine before it lets go of it.
    return this.room.engine?.reliableData() === engine && this.room.state !== 'connecting';
  }

  isOlderSession(identity: string, info: ParticipantInfo): boolean {
    return !!this.participants.addressee(identity)?.isOlderSession(info);
  }

  disconnectSoon(disconnect: () => void): void {
    this.leaving.disconnectSoon(disconnect);
  }

  // For the session

  senderStatus(identity: string): SenderStatus {
    const { waitForSender } = this.engine.options;
    return waitForSender ? this.participants.senderStatus(identity) : SenderStatus.Known;
  }

  readiness(received: Received, mayWait?: boolean): Readiness {
    const { streamId, packet } = received;
    const event = EVENTS[packet.value.case ?? ''];
    if (event) return this.hasListener(event, packet) ? Readiness.Now : Readiness.Never;
    if (streamId === undefined && packet.value.case !== 'rpcRequest') return Readiness.Now;
    if (this.rpc?.readiness(received) === Readiness.Later) return Readiness.Later;
    if (streamId === undefined) return this.rpc ? Readiness.Now : Readiness.Never;
    return this.streams?.readiness(received, mayWait) ?? Readiness.Never;
  }

  preview(received: Received): void {
    this.rpc?.preview(received);
    if (received.streamId !== undefined) runApp(() => this.streams?.preview(received));
  }

  tell(notice: Notice): void {
    if (notice.type === 'failed') return this.failed(notice.error as DataDeliveryError);
    const { identity } = notice;
    if (notice.type === 'gap') {
      if (!notice.isWholeStream) this.streams?.interrupt(identity, 'gap');
      const gap = { participantIdentity: identity, count: notice.count };
      this.emit(RoomEvent.DataGapDetected, gap, `data from "${identity}" was lost`);
    } else if (notice.type === 'undecryptable') {
      this.streams?.interrupt(identity, 'gap');
      this.undecryptable(identity, notice.cause);
    } else if (notice.type === 'ended') {
      this.streams?.interrupt(identity, 'departure');
      this.rpc?.interrupt(identity);
      if (!notice.hasDeparted) return;
      this.onDeparted?.(identity);
      runApp(() => this.participants.giveUp(identity));
    } else if (this.engine.options.waitForSender) {
      runApp(() => this.participants.readmit(identity, notice.sid));
    }
  }

  undecryptable(identity: string, cause: unknown): void {
    const { room } = this;
    const message = `could not decrypt data from "${identity}": ${(cause as Error)?.message}`;
    const error = Object.assign(
      new CryptorError(message, CryptorErrorReason.InvalidKey, identity),
      { cause },
    );
    if (!room.hasE2EESetup) this.engine.log.error(message);
    runApp(() =>
      room.emit(RoomEvent.EncryptionError, error, this.participants.addressee(identity)),
    );
  }

  private hasListener(event: DataEvent, packet: DataPacket): boolean {
    return !!(this.room.listenerCount(event) || this.sender(packet)?.listenerCount(event));
  }

  private failed(error: DataDeliveryError): void {
    const { reasonName, topic, streamId, unconfirmedIdentities } = error;
    const facts = { reasonName, topic, streamId, unconfirmedIdentities };
    this.engine.log.debug('reliable data: report', facts);
    this.emit(RoomEvent.DataDeliveryFailed, error, error.message);
  }

  private emit(
    event: RoomEvent.DataDeliveryFailed | RoomEvent.DataGapDetected,
    detail: unknown,
    warning: string,
  ): void {
    const { log } = this.engine;
    const isNewIncident = clock.now() > this.lastFailureAt + INCIDENT_GAP;
    this.lastFailureAt = clock.now();
    try {
      if (!this.room.emit(event, detail as never) && isNewIncident) {
        log.warn(`${warning}; listen for '${event}' to handle this`);
      }
    } catch (error) {
      log.error(`error in a '${event}' listener`, { error });
    }
  }
}

/** The room keeps its data behind this function, where no reactive proxy or `JSON.stringify` looks. */
export function createRoomData(room: CoreRoom): () => RoomData {
  const data = new RoomData(room);
  return () => data;
}

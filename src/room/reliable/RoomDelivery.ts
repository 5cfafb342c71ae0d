import type { DataPacket } from '@livekit/protocol';
import type { CryptorError } from '../../e2ee/errors';
import type { CoreRoom } from '../CoreRoom';
import type RTCEngine from '../RTCEngine';
import { RoomEvent } from '../events';
import type RemoteParticipant from '../participant/RemoteParticipant';
import type { DataDeliveryError } from './DataDeliveryError';
import type { DataSession } from './DataSession';
import { nextTask, now } from './time';

/** Failures this close together are one incident. */
const INCIDENT_GAP = 2000;
/** Beyond those that may still come back. */
const MAX_DEPARTED = 32;
const UNLOAD_EVENTS = ['pagehide', 'beforeunload', 'unload', 'freeze'];

/** The room's side of reliable data: its events, its memory of the roster, and the drain. */
export class RoomDelivery {
  /** Set by the data streams extension: this sender's open streams have lost a part. */
  onStreamsBroken?: (identity: string, cause: 'gap' | 'departure') => void;

  /** Set by the RPC extension: this participant is gone, and not just reconnecting. */
  onDeparted?: (identity: string) => void;

  /** A rejoin empties the room's own roster, and data can trail the news of a departure. */
  private readonly departed = new Map<string, RemoteParticipant>();

  /** Set during a drain, when a rejoin must not start capturing again. */
  isLeaving = false;

  private lastFailureAt = -Infinity;

  private pendingDisconnect?: () => void;

  constructor(private readonly room: CoreRoom) {}

  /** After `disconnect()` the room has no engine, but its participant keeps the last one. */
  get session(): DataSession {
    return this.room.localParticipant.engine.data;
  }

  isCurrent(engine: RTCEngine): boolean {
    return this.room.engine === engine;
  }

  /** A participant that is in the room or may be back in a moment. */
  addressee(identity: string): RemoteParticipant | undefined {
    return (
      this.room.remoteParticipants.get(identity) ??
      (this.isExpected(identity) ? this.departed.get(identity) : undefined)
    );
  }

  addressees(): string[] {
    const awaited = [...this.departed.keys()].filter((identity) => this.isExpected(identity));
    return [...this.room.remoteParticipants.keys(), ...awaited];
  }

  sender({ participantIdentity, participantSid }: DataPacket): RemoteParticipant | undefined {
    const present = this.room.remoteParticipants.get(participantIdentity);
    if (present || !this.session.options.waitForSender) return present;
    const departed = this.departed.get(participantIdentity);
    return departed?.sid === participantSid ? departed : undefined;
  }

  /** Whether the app has been told of this participant, by an event or by `connect()` resolving. */
  hasAnnounced(identity: string): boolean {
    const { room } = this;
    const participant = room.remoteParticipants.get(identity);
    const buffered = room['bufferedEvents'];
    return (
      !!participant &&
      room.state !== 'connecting' &&
      (!buffered.length ||
        this.departed.has(identity) ||
        !buffered.some(
          ([event, [first]]) => event === RoomEvent.ParticipantConnected && first === participant,
        ))
    );
  }

  remember(participant: RemoteParticipant): void {
    const { departed } = this;
    departed.delete(participant.identity);
    departed.set(participant.identity, participant);
    for (const identity of departed.keys()) {
      if (departed.size <= MAX_DEPARTED) break;
      if (this.room.remoteParticipants.has(identity) || !this.isExpected(identity))
        departed.delete(identity);
    }
  }

  /** Nothing carries into the next `connect()`. */
  reset(): void {
    this.departed.clear();
    this.isLeaving = false;
  }

  failed(error: DataDeliveryError): void {
    const isNewIncident = now() > this.lastFailureAt + INCIDENT_GAP;
    this.lastFailureAt = now();
    this.emit(RoomEvent.DataDeliveryFailed, error, isNewIncident && error.message);
  }

  gap(participantIdentity: string, count: number | undefined): void {
    const isNewIncident = now() > this.lastFailureAt + INCIDENT_GAP;
    this.lastFailureAt = now();
    this.onStreamsBroken?.(participantIdentity, 'gap');
    const warning = isNewIncident && `data from "${participantIdentity}" was lost`;
    this.emit(RoomEvent.DataGapDetected, { participantIdentity, count }, warning);
  }

  undecryptable(error: CryptorError, isReliable: boolean): void {
    const identity = error.participantIdentity!;
    if (isReliable) this.onStreamsBroken?.(identity, 'gap');
    if (!this.room.hasE2EESetup) this.session.log.error(error.message);
    this.room.emit(RoomEvent.EncryptionError, error, this.addressee(identity));
  }

  ended(identity: string, hasDeparted: boolean): void {
    this.onStreamsBroken?.(identity, 'departure');
    if (hasDeparted) this.onDeparted?.(identity);
  }

  /** Lets the app see its sends reject before `disconnect` tells it that the room is gone. */
  disconnectSoon(disconnect: () => void): void {
    this.pendingDisconnect = disconnect;
    // A connect() that the server has ended must be stopped before it tries another region.
    if (this.room.state === 'connecting') this.finishDisconnect();
    else nextTask(() => this.finishDisconnect());
  }

  /** Also runs when the app answers a rejection with `connect()` or `disconnect()`. */
  finishDisconnect(): void {
    const disconnect = this.pendingDisconnect;
    this.pendingDisconnect = undefined;
    disconnect?.();
  }

  /** The page is going away, and will not wait for a drain. */
  unload(): void {
    if (this.room.state !== 'disconnected') this.session.engine.stopSending();
  }

  /** The first step of `disconnect()`. Returns a promise only if there is something to wait for. */
  leave(stopTracks: boolean): Promise<void> | undefined {
    this.finishDisconnect();
    const { room, session } = this;
    // The engine of a room that never connected is kept for its first connect().
    if (room.state === 'disconnected') return undefined;
    // The app may call disconnect() from an unload handler of its own.
    const isUnloading = UNLOAD_EVENTS.includes((globalThis as { event?: Event }).event?.type ?? '');
    if (isUnloading || room.state === 'connecting' || !session.engine.needsDrain) {
      session.engine.stopSending();
      return undefined;
    }
    if (stopTracks) room.localParticipant.trackPublications.forEach(({ track }) => track?.stop());
    this.isLeaving = true;
    return session.engine.drain();
  }

  private isExpected(identity: string): boolean {
    const { roster } = this.session.delivery;
    const peer = roster.peers.get(identity);
    return !!peer && roster.isExpected(peer);
  }

  private emit(
    event: RoomEvent.DataDeliveryFailed | RoomEvent.DataGapDetected,
    detail: unknown,
    warning: string | false,
  ): void {
    const { log } = this.session;
    try {
      if (!this.room.emit(event, detail as never) && warning) {
        log.warn(`${warning}; listen for '${event}' to handle this`, { detail });
      }
    } catch (error) {
      log.error(`error in a '${event}' listener`, { error });
    }
  }
}

import {
  type DataPacket,
  DisconnectReason,
  type ParticipantInfo,
  ParticipantInfo_State,
  protoInt64,
} from '@livekit/protocol';
import type { CoreRoom } from '../../CoreRoom';
import type { Roster } from '../../core/peers/Roster';
import { RoomEvent } from '../../events';
import type RemoteParticipant from '../../participant/RemoteParticipant';
import { SenderStatus } from '../../session/ports';

/**
 * How many departed participants are remembered. Those that may still come back are never evicted.
 */
const MAX_DEPARTED = 32;
/** The disconnect reasons that the server gives for a peer's rejoin, with a Leave and without. */
const REJOIN_REASONS = [DisconnectReason.CLIENT_INITIATED, DisconnectReason.DUPLICATE_IDENTITY];

/** The room's participants as reliable data needs them: also those who are on their way back. */
export class Participants {
  /**
   * Participants that have left the room's list. Our rejoin empties that list, and a peer's data
   * can arrive after its departure.
   */
  private readonly departed = new Map<string, RemoteParticipant>();

  /** Those that the room lists although the server does not, each with the server's reason if it gave one. */
  private readonly provisional = new Map<string, DisconnectReason | undefined>();

  constructor(
    private readonly room: CoreRoom,
    private readonly roster: () => Roster,
  ) {}

  /** A participant that is in the room or may be back in a moment. */
  addressee(identity: string): RemoteParticipant | undefined {
    return (
      this.room.remoteParticipants.get(identity) ??
      (this.isExpected(identity) ? this.departed.get(identity) : undefined)
    );
  }

  addressees(): string[] {
    const awaited = [...this.departed.keys()].filter((each) => this.isExpected(each));
    return [...this.room.remoteParticipants.keys(), ...awaited];
  }

  departedSender({
    participantIdentity,
    participantSid,
  }: DataPacket): RemoteParticipant | undefined {
    const departed = this.departed.get(participantIdentity);
    return departed?.sid === participantSid ? departed : undefined;
  }

  /** Whether the app has been told of this participant, by an event or by `connect()` resolving. */
  senderStatus(identity: string): SenderStatus {
    const { state, remoteParticipants, engine } = this.room;
    if (state === 'connecting') return SenderStatus.Deferred;
    const isTold =
      remoteParticipants.has(identity) &&
      !this.room['bufferedEvents'].some(
        ([event, [first]]) =>
          event === RoomEvent.ParticipantConnected && first.identity === identity,
      );
    if (isTold) return SenderStatus.Known;
    // Once the transports are back, the room may still wait long for a microphone, but data must not.
    return engine?.['attemptingReconnect'] || engine?.pendingReconnect
      ? SenderStatus.Deferred
      : SenderStatus.Unannounced;
  }

  remember(participant: RemoteParticipant): void {
    const { departed } = this;
    this.provisional.delete(participant.identity);
    departed.delete(participant.identity);
    departed.set(participant.identity, participant);
    for (const identity of departed.keys()) {
      if (departed.size <= MAX_DEPARTED) break;
      if (this.room.remoteParticipants.has(identity) || !this.isExpected(identity))
        departed.delete(identity);
    }
  }

  /**
   * Puts a departed participant back in the room because a packet came from its new SID. The server
   * may take 3 s to announce it, and its data need not wait for that.
   */
  readmit(identity: string, sid: string): void {
    const info = this.departed.get(identity)?.['participantInfo']?.clone();
    if (!info || info.sid === sid || this.room.remoteParticipants.has(identity)) return;
    // A later join time than the old SID's, so that late updates about that SID are ignored.
    const joinedAtMs = protoInt64.parse(Number(info.joinedAtMs) + 1);
    const state = ParticipantInfo_State.ACTIVE;
    Object.assign(info, { sid, state, joinedAtMs, version: 0, tracks: [], dataTracks: [] });
    this.provisional.set(identity, undefined);
    this.room['handleParticipantUpdates']([info]);
  }

  /**
   * Keeps a participant that the server does not list, for as long as the session expects it back.
   */
  keep(identity: string): void {
    this.provisional.set(identity, this.provisional.get(identity));
    this.giveUp(identity);
  }

  /**
   * Returns whether a participant that the server reports as disconnected stays in the room. A
   * linked agent says goodbye before it leaves, so without a goodbye this may be its rejoin.
   */
  keepsDeparted({ identity, disconnectReason }: ParticipantInfo): boolean {
    const { remoteParticipants, options } = this.room;
    const participant = remoteParticipants.get(identity);
    const peer = this.roster().find(identity);
    const mayBeRejoin = REJOIN_REASONS.includes(disconnectReason) && peer?.link && !peer.hasSaidBye;
    if (!participant || !mayBeRejoin || options.seamlessReconnect === false) return false;
    this.provisional.set(identity, disconnectReason);
    for (const sid of [...participant.trackPublications.keys()])
      participant.unpublishTrack(sid, true);
    return true;
  }

  isKept(identity: string): boolean {
    return this.provisional.has(identity);
  }

  /** Call it when the server lists the participant again. */
  confirm(identity: string): void {
    this.provisional.delete(identity);
  }

  /** Removes a participant that was kept, if the session no longer expects it back. */
  giveUp(identity: string): void {
    if (this.provisional.has(identity) && !this.isExpected(identity)) this.remove(identity);
  }

  remove(identity: string): void {
    const { room } = this;
    // Drop its events that were buffered during a reconnect, or they would fire after its
    // departure.
    room['bufferedEvents'] = room['bufferedEvents'].filter(
      ([, args]) => !args.some((arg?: { identity?: string }) => arg?.identity === identity),
    );
    const participant = room.remoteParticipants.get(identity);
    room['handleParticipantDisconnected'](identity, participant, this.provisional.get(identity));
  }

  /** Nothing carries into the next `connect()`. */
  reset(): void {
    this.departed.clear();
    this.provisional.clear();
  }

  /** Whether the session counts on this identity being or coming back here. */
  private isExpected(identity: string): boolean {
    const peer = this.roster().find(identity);
    return !!peer && this.roster().isExpected(peer);
  }
}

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

/** Beyond those that may still come back. */
const MAX_DEPARTED = 32;
/** What the server says of a rejoin, with a Leave and without. */
const REJOIN_REASONS = [DisconnectReason.CLIENT_INITIATED, DisconnectReason.DUPLICATE_IDENTITY];

/** The room's participants as reliable data needs them: also those who are on their way back. */
export class Participants {
  /** A rejoin empties the room's own roster, and data can trail the news of a departure. */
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

  /** Its packet proves that it is back, and the server may take 3 s to say so. Its data need not wait. */
  readmit(identity: string, sid: string): void {
    const info = this.departed.get(identity)?.['participantInfo']?.clone();
    if (!info || info.sid === sid || this.room.remoteParticipants.has(identity)) return;
    // Later than its last SID, so that late news of that one is ignored.
    const joinedAtMs = protoInt64.parse(Number(info.joinedAtMs) + 1);
    const state = ParticipantInfo_State.ACTIVE;
    Object.assign(info, { sid, state, joinedAtMs, version: 0, tracks: [], dataTracks: [] });
    this.provisional.set(identity, undefined);
    this.room['handleParticipantUpdates']([info]);
  }

  /** Leaves it in the room for as long as the session expects it. */
  keep(identity: string): void {
    this.provisional.set(identity, this.provisional.get(identity));
    this.giveUp(identity);
  }

  /**
   * Returns whether one that the server calls disconnected stays. A linked agent says goodbye
   * before it hangs up, so without that this may be its rejoin.
   */
  keepsDeparted({ identity, disconnectReason }: ParticipantInfo): boolean {
    const { remoteParticipants, options } = this.room;
    const participant = remoteParticipants.get(identity);
    const mayBeRejoin =
      REJOIN_REASONS.includes(disconnectReason) && this.roster().find(identity)?.link;
    if (!participant || !mayBeRejoin || options.seamlessReconnect === false) return false;
    this.provisional.set(identity, disconnectReason);
    for (const sid of [...participant.trackPublications.keys()])
      participant.unpublishTrack(sid, true);
    return true;
  }

  isKept(identity: string): boolean {
    return this.provisional.has(identity);
  }

  /** The server lists it again. */
  confirm(identity: string): void {
    this.provisional.delete(identity);
  }

  /** The session has stopped waiting for it. */
  giveUp(identity: string): void {
    if (this.provisional.has(identity) && !this.isExpected(identity)) this.remove(identity);
  }

  remove(identity: string): void {
    const { room } = this;
    // Held back during a reconnect, they would follow its departure.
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

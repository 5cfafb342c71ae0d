import { type DataPacket, ParticipantInfo_State, protoInt64 } from '@livekit/protocol';
import type { CoreRoom } from '../../CoreRoom';
import { RoomEvent } from '../../events';
import type RemoteParticipant from '../../participant/RemoteParticipant';
import { Acquaintance } from '../../session/ports';

/** Beyond those that may still come back. */
const MAX_DEPARTED = 32;

/** The room's participants as reliable data needs them: also those who are on their way back. */
export class Participants {
  /** A rejoin empties the room's own roster, and data can trail the news of a departure. */
  private readonly departed = new Map<string, RemoteParticipant>();

  /** Those that the room lists although the server does not. */
  private readonly provisional = new Set<string>();

  /** `isExpected`: whether the session counts on this identity being or coming back here. */
  constructor(
    private readonly room: CoreRoom,
    private readonly isExpected: (identity: string) => boolean,
  ) {}

  /** A participant that is in the room or may be back in a moment. */
  addressee(identity: string): RemoteParticipant | undefined {
    return (
      this.room.remoteParticipants.get(identity) ??
      (this.isExpected(identity) ? this.departed.get(identity) : undefined)
    );
  }

  addressees(): string[] {
    const awaited = [...this.departed.keys()].filter(this.isExpected);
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
  acquaintance(identity: string): Acquaintance {
    const { state, remoteParticipants, engine } = this.room;
    if (state === 'connecting') return Acquaintance.Deferred;
    const isTold =
      remoteParticipants.has(identity) &&
      !this.room['bufferedEvents'].some(
        ([event, [first]]) =>
          event === RoomEvent.ParticipantConnected && first.identity === identity,
      );
    if (isTold) return Acquaintance.Settled;
    // Once the transports are back, the room may still wait long for a microphone, but data must not.
    return engine?.['attemptingReconnect'] || engine?.pendingReconnect
      ? Acquaintance.Deferred
      : Acquaintance.Awaited;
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
    this.provisional.add(identity);
    this.room['handleParticipantUpdates']([info]);
  }

  /** Leaves it in the room for as long as the session expects it. */
  keep(identity: string): void {
    this.provisional.add(identity);
    this.giveUp(identity);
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
    room['handleParticipantDisconnected'](identity, room.remoteParticipants.get(identity));
  }

  /** Nothing carries into the next `connect()`. */
  reset(): void {
    this.departed.clear();
    this.provisional.clear();
  }
}

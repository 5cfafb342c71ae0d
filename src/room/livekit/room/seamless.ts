// With `seamlessReconnect`, a rejoin keeps the participants and their publications.
import type { JoinResponse } from '@livekit/protocol';
import type { CoreRoom } from '../../CoreRoom';
import { EngineEvent, RoomEvent } from '../../events';
import type { Participants } from './Participants';

/** Held back for the old connection or an earlier attempt, these would be stale or come twice. */
const STALE_EVENTS = [
  RoomEvent.TrackSubscribed,
  RoomEvent.TrackSubscriptionStatusChanged,
  RoomEvent.TrackStreamStateChanged,
  RoomEvent.ActiveSpeakersChanged,
];
const ROOM_EVENTS = [RoomEvent.RoomMetadataChanged, RoomEvent.RecordingStatusChanged];

/** The tracks die with the old connection, and with them what we knew of who is speaking. */
export function dropTracks(room: CoreRoom): void {
  for (const participant of room.remoteParticipants.values()) {
    for (const publication of participant.trackPublications.values()) {
      publication.track?.stop();
      publication.setTrack(undefined);
    }
  }
  // The room's own state has just been rolled back to before the first attempt.
  const stale = room.state === 'reconnecting' ? [...STALE_EVENTS, ...ROOM_EVENTS] : STALE_EVENTS;
  room['bufferedEvents'] = room['bufferedEvents'].filter(([event]) => !stale.includes(event));
  if (room.activeSpeakers.length) room.engine.emit(EngineEvent.ActiveSpeakersUpdate, []);
}

/** Call it before the join response is applied, which then fires the events for all other differences. */
export function reconcile(
  room: CoreRoom,
  participants: Participants,
  { otherParticipants }: JoinResponse,
  isNewRoom: boolean,
): void {
  const listed = new Map(otherParticipants.map((info) => [info.identity, info]));
  const autoSubscribe = room.engine.client.connectOptions?.autoSubscribe ?? true;
  for (const [identity, participant] of room.remoteParticipants) {
    const tracks = listed.get(identity)?.tracks;
    if (tracks) {
      participants.confirm(identity);
    } else {
      // In a room that the server made anew, the others are on their way back like us.
      if (isNewRoom || participants.isKept(identity)) participants.keep(identity);
      else participants.remove(identity);
    }
    // The server knows nothing of what the app chose for each track.
    for (const { sid } of tracks ?? []) {
      const publication = participant.trackPublications.get(sid);
      if (publication && publication.isDesired !== autoSubscribe)
        publication.setSubscribed(!autoSubscribe);
      if (publication?.isDesired) publication.emitTrackUpdate();
    }
  }
}

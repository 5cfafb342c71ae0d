// With `seamlessReconnect`, a rejoin keeps the participants and their publications.
import type { JoinResponse } from '@livekit/protocol';
import type { CoreRoom } from '../../CoreRoom';
import type { Participants } from './Participants';

/** The tracks die with the old connection. */
export function dropTracks(room: CoreRoom): void {
  for (const participant of room.remoteParticipants.values()) {
    for (const publication of participant.trackPublications.values()) {
      publication.track?.stop();
      publication.setTrack(undefined);
    }
  }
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
    if (!tracks) {
      // In a room that the server made anew, the others are on their way back like us.
      if (isNewRoom) participants.keep(identity);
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

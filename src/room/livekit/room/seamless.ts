// A rejoin keeps some participants and their publications: agents, or as `seamlessReconnect` says.
import type { JoinResponse } from '@livekit/protocol';
import type { CoreRoom } from '../../CoreRoom';
import { EngineEvent, RoomEvent } from '../../events';
import type RemoteParticipant from '../../participant/RemoteParticipant';

/** Buffered events that a rejoin drops, because they would be stale or fire twice. */
const STALE_EVENTS = [
  RoomEvent.TrackSubscribed,
  RoomEvent.TrackSubscriptionStatusChanged,
  RoomEvent.TrackStreamStateChanged,
  RoomEvent.ActiveSpeakersChanged,
];
const ROOM_EVENTS = [RoomEvent.RoomMetadataChanged, RoomEvent.RecordingStatusChanged];

const keptIn = ({ options, remoteParticipants }: CoreRoom): RemoteParticipant[] =>
  [...remoteParticipants.values()].filter(({ isAgent }) => options.seamlessReconnect ?? isAgent);

/** Agents take the Leave of a rejoin for a hang-up. */
export const rejoinsWithoutLeave = (room: CoreRoom): boolean =>
  room.options.seamlessReconnect || keptIn(room).length > 0;

/** Drops the buffered events, except those about participants who stay through the rejoin. */
function dropEventsOfOthers(room: CoreRoom): void {
  if (room.options.seamlessReconnect) return;
  const kept: unknown[] = keptIn(room);
  room['bufferedEvents'] = room['bufferedEvents'].filter(([, args]) =>
    args.some((arg: unknown) => kept.includes(arg)),
  );
}

/** A rejoin begins. Returns the participants who do not stay. */
export function beginRejoin(room: CoreRoom): RemoteParticipant[] {
  const kept = keptIn(room);
  // The tracks die with the old connection, and with them what we knew of who is speaking.
  for (const participant of kept) {
    for (const publication of participant.trackPublications.values()) {
      publication.track?.stop();
      publication.setTrack(undefined);
    }
  }
  dropEventsOfOthers(room);
  // The room's own state has just been rolled back to before the first attempt.
  const stale = room.state === 'reconnecting' ? [...STALE_EVENTS, ...ROOM_EVENTS] : STALE_EVENTS;
  room['bufferedEvents'] = room['bufferedEvents'].filter(([event]) => !stale.includes(event));
  if (rejoinsWithoutLeave(room) && room.activeSpeakers.length)
    room.engine.emit(EngineEvent.ActiveSpeakersUpdate, []);
  return [...room.remoteParticipants.values()].filter((each) => !kept.includes(each));
}

/** Call it before the join response is applied, which then fires the events for all other differences. */
export function reconcile(room: CoreRoom, { otherParticipants }: JoinResponse): void {
  const { participants, lastJoin } = room.reliableData();
  const listed = new Map(otherParticipants.map((info) => [info.identity, info]));
  const autoSubscribe = room.engine.client.connectOptions?.autoSubscribe ?? true;
  dropEventsOfOthers(room);
  for (const participant of keptIn(room)) {
    const { identity } = participant;
    const tracks = listed.get(identity)?.tracks;
    if (tracks) {
      participants.confirm(identity);
    } else {
      // In a room that the server made anew, the others are on their way back like us.
      if (lastJoin.isNewRoom || participants.isKept(identity)) participants.keep(identity);
      else participants.remove(identity);
    }
    // After a rejoin the server has forgotten the app's subscriptions and track settings.
    for (const { sid } of tracks ?? []) {
      const publication = participant.trackPublications.get(sid);
      if (publication && publication.isDesired !== autoSubscribe)
        publication.setSubscribed(!autoSubscribe);
      if (publication?.isDesired) publication.emitTrackUpdate();
    }
  }
}

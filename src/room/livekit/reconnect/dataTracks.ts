import type { CoreRoom } from '../../CoreRoom';
import type StockRTCEngine from '../../StockRTCEngine';
import type IncomingDataTrackManager from '../../data-track/incoming/IncomingDataTrackManager';
import { EngineEvent } from '../../events';

/** No packet carries it. */
const NO_HANDLE = 0;

/** Upstream ends the subscriptions at our rejoin, but keeps the tracks, and so never announces them again. */
export function renewDataTracks(
  room: CoreRoom,
  engine: StockRTCEngine,
  incoming: IncomingDataTrackManager,
): void {
  function unpublishOrphans(): void {
    for (const [sid, { publisherIdentity }] of incoming['descriptors']) {
      if (!room.remoteParticipants.has(publisherIdentity)) incoming.handleTrackUnpublished(sid);
    }
  }
  engine.on(EngineEvent.Restarted, unpublishOrphans).on(EngineEvent.Restarting, () => {
    unpublishOrphans();
    // The new session hands out the same numbers, and one track's old number may be another's new one.
    incoming['subscriptionHandles'].clear();
    for (const { subscription } of incoming['descriptors'].values()) {
      if (subscription.type === 'active') subscription.subcriptionHandle = NO_HANDLE;
    }
  });
}

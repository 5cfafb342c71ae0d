import type { CoreRoom } from '../../CoreRoom';
import type StockRTCEngine from '../../StockRTCEngine';
import type IncomingDataTrackManager from '../../data-track/incoming/IncomingDataTrackManager';
import { EngineEvent } from '../../events';

/** A subscription handle that no packet carries. */
const NO_HANDLE = 0;

/**
 * Resets remote data tracks at our rejoin. Upstream ends their subscriptions but keeps the tracks,
 * and so would never announce them again.
 */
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
    // The server reuses handles after a rejoin, so one track's old handle may be another's new one.
    incoming['subscriptionHandles'].clear();
    for (const { subscription } of incoming['descriptors'].values()) {
      if (subscription.type === 'active') subscription.subcriptionHandle = NO_HANDLE;
    }
  });
}

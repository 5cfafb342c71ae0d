import { UnexpectedConnectionState } from '../../errors';
import { ParticipantEvent } from '../../events';
import type LocalParticipant from '../../participant/LocalParticipant';
import { sleep } from '../../session/Timer';
import type LocalTrack from '../../track/LocalTrack';
import { sourceToKind } from '../../track/utils';
import { isPermissionDeniedError } from '../../utils';
import { clock } from '../platform/clock';
import { runApp } from '../runApp';

/** The waits between tries. `Reconnected` waits for them, so they are few. */
const RETRY_DELAYS = [250, 500, 1000, 1500];

/**
 * Opens a track's device again for a rejoin. If that keeps failing, the error is reported and the
 * track is muted, so that it is still published and unmuting it tries again.
 */
export async function reopenDevice(
  participant: LocalParticipant,
  track: LocalTrack,
): Promise<void> {
  const { engine } = participant;
  for (let tries = 0; ; tries++) {
    try {
      await track.restartTrack();
      break;
    } catch (error) {
      const isFinal = tries === RETRY_DELAYS.length || isPermissionDeniedError(error);
      if (!isFinal) await sleep(clock, RETRY_DELAYS[tries]);
      if (engine.isClosed || track.isStopped) throw error;
      if (!isFinal && !track.isMuted) continue;
      await track.mute();
      const kind = sourceToKind(track.source);
      runApp(() => participant.emit(ParticipantEvent.MediaDevicesError, error as Error, kind));
      return;
    }
  }
  if (!engine.isClosed) return;
  // The track is unpublished during the rejoin, so `disconnect()` has not stopped it.
  track.stop();
  throw new UnexpectedConnectionState('disconnected while a device was being reopened');
}

import type { TrackInfo } from '@livekit/protocol';
import type LocalTrackPublication from '../../track/LocalTrackPublication';

/**
 * After a reconnect the server may list as muted a track that is live here. Either a moderator's
 * mute request or our own unmute was lost with the socket. Upstream assumes the second and unmutes.
 * This class tells the two apart.
 */
export class Mutes {
  /** The tracks that the server last listed as live, and that we have not muted since. */
  private live = new Set<string>();

  /**
   * `isAway`: whether we are reconnecting. At other times no moderator's request can have been
   * lost.
   */
  constructor(private readonly isAway: () => boolean) {}

  mutedByUs(sid: string): void {
    this.live.delete(sid);
  }

  /**
   * Mutes the tracks that a moderator has muted. Returns the others, for which our local state
   * wins.
   */
  reconcile(tracks: TrackInfo[], publications: Map<string, LocalTrackPublication>): TrackInfo[] {
    const imposed = tracks.filter(({ sid, muted }) => muted && this.live.has(sid) && this.isAway());
    const isLive = ({ sid, muted }: TrackInfo): boolean => {
      const track = publications.get(sid)?.track;
      return !muted && !track?.isMuted && !track?.isUpstreamPaused;
    };
    // `mute()` is asynchronous. Until it is done the track stays in `live`, so that a further
    // update does not take the moderator's mute for our lost unmute.
    const muting = imposed.filter(({ sid }) => publications.get(sid)?.isMuted === false);
    this.live = new Set([...tracks.filter(isLive), ...muting].map(({ sid }) => sid));
    for (const { sid } of muting) void publications.get(sid)!.mute();
    return tracks.filter((track) => !imposed.includes(track));
  }
}

import type { TrackInfo } from '@livekit/protocol';
import type LocalTrackPublication from '../../track/LocalTrackPublication';

/**
 * Tells a moderator's mute, whose request was lost with the socket, from our own lost unmute.
 * Upstream takes both for the second, and unmutes.
 */
export class Mutes {
  /** The tracks that the server last listed as live, and that we have not muted since. */
  private live = new Set<string>();

  /** `isAway`: while we are connected a moderator's request arrives, and any difference is our own. */
  constructor(private readonly isAway: () => boolean) {}

  mutedByUs(sid: string): void {
    this.live.delete(sid);
  }

  /** Mutes what somebody else has muted. Returns the other tracks, on which we have the last word. */
  reconcile(tracks: TrackInfo[], publications: Map<string, LocalTrackPublication>): TrackInfo[] {
    const imposed = tracks.filter(({ sid, muted }) => muted && this.live.has(sid) && this.isAway());
    const isLive = ({ sid, muted }: TrackInfo): boolean => {
      const track = publications.get(sid)?.track;
      return !muted && !track?.isMuted && !track?.isUpstreamPaused;
    };
    // Muting takes a moment, and an imposed one must not look like ours to a further update meanwhile.
    const muting = imposed.filter(({ sid }) => publications.get(sid)?.isMuted === false);
    this.live = new Set([...tracks.filter(isLive), ...muting].map(({ sid }) => sid));
    for (const { sid } of muting) void publications.get(sid)!.mute();
    return tracks.filter((track) => !imposed.includes(track));
  }
}

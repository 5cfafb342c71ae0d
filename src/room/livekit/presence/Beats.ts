import type { CoreRoom } from '../../CoreRoom';
import { UplinkState } from '../../core/events';
import { writeBeat } from '../../link/beat';
import { Timer } from '../../session/Timer';
import { Track } from '../../track/Track';
import type { EngineData } from '../engine/EngineData';
import { clock } from '../platform/clock';
import { MicrophoneMonitor } from './MicrophoneMonitor';

/** A heartbeat is sent on every second tick, or on the first tick after an outage. */
const TICK = 200;
const BEAT_INTERVAL = 400;
/**
 * With this much waiting in the reliable channel, a beat may queue behind a whole chunk while SCTP
 * recovers from a loss. The agent is then told to expect beats only at `UPLOAD_PACE`.
 */
const UPLOAD_BACKLOG = 4096;
const UPLOAD_PACE = 2000;
/** How long the room's audio may take to be subscribed again after a rejoin. */
const SUBSCRIBE_WAIT = 3000;

/**
 * Sends lossy heartbeats to the linked agents that watch the user's presence. Each says how long
 * ago the user last spoke. It stops when no agent is watching.
 */
export class Beats {
  private readonly monitor = new MicrophoneMonitor();

  private readonly timer = new Timer(clock, () => this.tick());

  private microphone?: Track;

  private tickedAt = clock.now();

  private sentAt = -Infinity;

  private rejoinedAt = -Infinity;

  private uploadedAt = -Infinity;

  constructor(
    private readonly data: { readonly room: CoreRoom; readonly engine: EngineData },
    private readonly onEnd: () => void,
  ) {
    this.timer.set(0);
  }

  private tick(): void {
    const { monitor } = this;
    const { engine, room } = this.data;
    const { roster, context, isEnded } = engine.session;
    const watchers = isEnded ? [] : [...roster.linked].filter(([, link]) => link.isWatching);
    if (!watchers.length) {
      monitor.close();
      return this.onEnd();
    }
    const now = clock.now();
    const elapsed = now - this.tickedAt;
    this.tickedAt = now;
    this.timer.set(TICK);
    if (room.state === 'reconnecting') this.rejoinedAt = now;

    const isOpen = context.uplink === UplinkState.Open;
    if (isOpen && context.host.bufferedAmount() > UPLOAD_BACKLOG) this.uploadedAt = now;

    const isDue = now >= this.sentAt + BEAT_INTERVAL - TICK / 2;
    // Heartbeats sent into a dead path would fill SCTP's window, and delay the first that could
    // arrive.
    if (isDue && context.canSendFrames && isOpen && this.canHear(now)) {
      const interval = now < this.uploadedAt + UPLOAD_PACE ? UPLOAD_PACE : BEAT_INTERVAL;
      // `pace` tells the agent when to expect the next heartbeat. A hidden tab's timers are slow.
      const pace = Math.max(interval, elapsed) + context.roundTrip;
      const beat = { sentAt: (this.sentAt = now), pace, quietFor: now - monitor.spokeAt };
      for (const [{ identity }, { beatId: link }] of watchers)
        if (link) engine.sendBeat(identity, writeBeat({ link, ...beat })).catch(() => {});
    }
    this.listen(now, elapsed);
  }

  private listen(now: number, elapsed: number): void {
    const { localParticipant, state } = this.data.room;
    const published = localParticipant.getTrackPublication(Track.Source.Microphone)?.track;
    // A rejoin unpublishes the microphone for a moment, so keep listening to the last one.
    const microphone = published ?? (state === 'reconnecting' ? this.microphone : undefined);
    this.microphone = microphone;
    this.monitor.listen(
      microphone?.isMuted ? undefined : microphone?.mediaStreamTrack,
      now,
      elapsed,
    );
  }

  private canHear(now: number): boolean {
    if (now >= this.rejoinedAt + SUBSCRIBE_WAIT) return true;
    return [...this.data.room.remoteParticipants.values()].every(({ audioTrackPublications }) =>
      [...audioTrackPublications.values()].every(({ track, isDesired }) => track || !isDesired),
    );
  }
}

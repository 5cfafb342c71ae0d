import type { CoreRoom } from '../../CoreRoom';
import { UplinkState } from '../../core/events';
import type { AgentLink } from '../../core/peers/AgentLink';
import type { Peer } from '../../core/peers/Peer';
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
/** A packet that takes about a second on the slowest link that carries a call. */
const LARGE_PACKET = 8192;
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

  /**
   * Announces an upload ahead of its first large packet. On a slow link, a beat sent behind that
   * packet would arrive after the agent has timed out.
   */
  willSend(size: number): void {
    if (size <= LARGE_PACKET) return;
    const now = clock.now();
    const isAnnounced = this.isUploading(now);
    this.uploadedAt = now;
    if (!isAnnounced) this.send(now, 0);
  }

  private get watchers(): [Peer, AgentLink][] {
    const { roster, isEnded } = this.data.engine.session;
    return isEnded ? [] : [...roster.linked].filter(([, link]) => link.isWatching);
  }

  private tick(): void {
    const { engine, room } = this.data;
    const { uplink, host } = engine.session.context;
    if (!this.watchers.length) {
      this.monitor.close();
      return this.onEnd();
    }
    const now = clock.now();
    const elapsed = now - this.tickedAt;
    this.tickedAt = now;
    this.timer.set(TICK);
    if (room.state === 'reconnecting') this.rejoinedAt = now;
    if (uplink === UplinkState.Open && host.bufferedAmount() > UPLOAD_BACKLOG)
      this.uploadedAt = now;
    if (now >= this.sentAt + BEAT_INTERVAL - TICK / 2) this.send(now, elapsed);
    this.listen(now, elapsed);
  }

  /** `timerInterval`: how long the last tick took, which is longer in a hidden tab. */
  private send(now: number, timerInterval: number): void {
    const { engine } = this.data;
    const { uplink, canSendFrames, roundTrip } = engine.session.context;
    // Heartbeats sent into a dead path would fill SCTP's window, and delay the first that could
    // arrive.
    if (!canSendFrames || uplink !== UplinkState.Open || !this.canHear(now)) return;
    const interval = this.isUploading(now) ? UPLOAD_PACE : BEAT_INTERVAL;
    const pace = Math.max(interval, timerInterval) + roundTrip;
    const beat = { sentAt: (this.sentAt = now), pace, quietFor: now - this.monitor.spokeAt };
    for (const [{ identity }, { beatId: link }] of this.watchers)
      if (link) engine.sendBeat(identity, writeBeat({ link, ...beat })).catch(() => {});
  }

  private isUploading(now: number): boolean {
    return now < this.uploadedAt + UPLOAD_PACE;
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

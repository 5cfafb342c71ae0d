import { getNewAudioContext } from '../../track/utils';
import { FRAME, SpeechDetector } from './SpeechDetector';

/** The most samples that an analyser keeps. */
const HISTORY = 32_768;

/**
 * Notes when a microphone last carried speech. It uses Web Audio, because the RTP sender's
 * statistics stop during a rejoin.
 */
export class MicrophoneMonitor {
  spokeAt = -Infinity;

  private context?: AudioContext;

  private track?: MediaStreamTrack;

  private tap?: { source: AudioNode; analyser: AnalyserNode };

  private detector = new SpeechDetector();

  private readonly samples = new Float32Array(HISTORY);

  /** Takes in the last `elapsed` milliseconds. There is no `track` while the microphone is off. */
  listen(track: MediaStreamTrack | undefined, now: number, elapsed: number): void {
    const { samples } = this;
    if (track !== this.track) this.attach(track);
    if (!track) return;
    // Without a running `AudioContext` we cannot tell, so assume that the user is speaking.
    if (!this.tap || this.context!.state !== 'running') return void (this.spokeAt = now);
    const size = Math.round((this.context!.sampleRate * FRAME) / 1000);
    const frames = Math.min(Math.round(elapsed / FRAME), Math.floor(HISTORY / size));
    this.tap.analyser.getFloatTimeDomainData(samples);
    for (let left = frames; left > 0; left--) {
      const start = HISTORY - left * size;
      const ago = this.detector.hear(samples.subarray(start, start + size)) + (left - 1) * FRAME;
      this.spokeAt = Math.max(this.spokeAt, now - ago);
    }
    samples.fill(0);
  }

  close(): void {
    this.context?.close().catch(() => {});
  }

  private attach(track?: MediaStreamTrack): void {
    this.tap?.source.disconnect();
    this.tap = undefined;
    this.track = track;
    this.detector = new SpeechDetector();
    const context = track && (this.context ??= getNewAudioContext() ?? undefined);
    if (!context) return;
    try {
      const source = context.createMediaStreamSource(new MediaStream([track]));
      const analyser = Object.assign(context.createAnalyser(), { fftSize: HISTORY });
      this.tap = { source, analyser: source.connect(analyser) as AnalyserNode };
    } catch {
      // Firefox refuses a track that comes from a context with another sample rate.
    }
  }
}

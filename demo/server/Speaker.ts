import { setTimeout as sleep } from 'node:timers/promises';
import { SAMPLE_RATE, type Voice } from './Voice';
import { SCRIPT } from './script';

const FRAME_MS = 50;
const FRAME_SAMPLES = (SAMPLE_RATE * FRAME_MS) / 1000;

interface Outlet {
  /** Resolves when the track has room for more, which sets the pace. */
  play(frame: Int16Array): Promise<void>;
  lineBegins(n: number, text: string): void;
  pauseChanged(isPaused: boolean): void;
}

/** Reads the script aloud, over and over. It is an audio output that the companion can pause. */
export class Speaker {
  readonly canPause = true;
  /** The page's own switch. It is apart from `pause`, so that neither undoes the other. */
  isOn = false;
  private isPaused = false;

  constructor(
    private readonly voice: Voice,
    private readonly outlet: Outlet,
  ) {}

  pause() {
    this.isPaused = true;
    this.outlet.pauseChanged(true);
  }

  resume() {
    this.isPaused = false;
    this.outlet.pauseChanged(false);
  }

  async run() {
    for (let n = 0; ; n++) {
      const text = SCRIPT[n % SCRIPT.length];
      const samples = this.voice.samplesOf(text);
      for (let at = 0; at < samples.length; at += FRAME_SAMPLES) {
        while (this.isPaused || !this.isOn) await sleep(FRAME_MS);
        if (at === 0) this.outlet.lineBegins(n, text);
        // A copy, because rtc-node reads a view's buffer from its start.
        await this.outlet.play(samples.slice(at, at + FRAME_SAMPLES));
      }
    }
  }
}

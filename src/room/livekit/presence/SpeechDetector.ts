/** In milliseconds. Over a shorter frame, the level of steady noise varies too much. */
export const FRAME = 100;
/** How many frames are compared. A sound that stays level for longer is noise. */
const WINDOW = 40;
/** Speech is this many times as loud as the quiet on both sides of it, for this many frames. */
const CONTRAST = 2;
const MIN_FRAMES = 2;
/** About -46 dBFS. */
const MIN_LEVEL = 0.005;
/** In hertz. Traffic and wind are mostly below it, and far from steady. */
const RUMBLE = 200;

/** Tells speech from a room's steady noise: speech rises and falls again. It keeps only levels. */
export class SpeechDetector {
  private readonly levels: number[] = [];

  /** Takes the next frame. Returns how many milliseconds ago the last speech in the window was. */
  hear(samples: Float32Array): number {
    const { levels } = this;
    if (levels.push(levelOf(samples)) > WINDOW) levels.shift();
    const standsOut = levels.map((level, index) => {
      const before = Math.min(...levels.slice(0, index));
      const after = Math.min(...levels.slice(index + 1));
      return level > Math.max(MIN_LEVEL, CONTRAST * before, CONTRAST * after);
    });
    if (standsOut.filter(Boolean).length < MIN_FRAMES) return Infinity;
    return (levels.length - 1 - standsOut.lastIndexOf(true)) * FRAME;
  }
}

/** The root mean square, after a high-pass filter. */
function levelOf(samples: Float32Array): number {
  const keep = Math.exp((-2 * Math.PI * RUMBLE * FRAME) / 1000 / samples.length);
  let filtered = 0;
  let energy = 0;
  for (let i = 1; i < samples.length; i++) {
    filtered = keep * (filtered + samples[i] - samples[i - 1]);
    energy += filtered * filtered;
  }
  return Math.sqrt(energy / samples.length);
}

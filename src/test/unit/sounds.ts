// Synthetic voices and noises. A sound gives its next sample at each call.
export type Sound = () => number;
type Random = () => number;

/** The first three formants of five vowels, in hertz. */
const VOWELS = [
  [730, 1090, 2440],
  [270, 2290, 3010],
  [530, 1840, 2480],
  [570, 840, 2410],
  [300, 870, 2240],
];

function resonator(rate: number, frequency: number) {
  const radius = Math.exp((-Math.PI * 90) / rate);
  const [b, c] = [2 * radius * Math.cos((2 * Math.PI * frequency) / rate), -radius * radius];
  let [last, before] = [0, 0];
  return (input: number) => {
    const output = (1 - b - c) * input + b * last + c * before;
    before = last;
    return (last = output);
  };
}

function lowPass(rate: number, frequency: number, source: Sound): Sound {
  const keep = Math.exp((-2 * Math.PI * frequency) / rate);
  let last = 0;
  return () => (last = keep * last + (1 - keep) * source());
}

export function tone(rate: number, frequency: number): Sound {
  let index = 0;
  return () => Math.sin((2 * Math.PI * frequency * index++) / rate);
}

export const NOISES: Record<string, (rate: number, random: Random) => Sound> = {
  white: (_, random) => () => random() - 0.5,
  pink: (rate, random) => {
    const corners = [30, 120, 480, 1920, 7680];
    const bands = corners.map((corner) => lowPass(rate, corner, () => random() - 0.5));
    return () => bands.reduce((sum, band, i) => sum + band() / 2 ** i, 0);
  },
  brown: (rate, random) => lowPass(rate, 10, () => random() - 0.5),
  hum: (rate, random) => {
    const mains = random() < 0.5 ? 50 : 60;
    const harmonics = [1, 2, 3, 5].map((n) => tone(rate, n * mains));
    return () => harmonics.reduce((sum, harmonic, i) => sum + harmonic() / (i + 1), 0);
  },
};

/** `level` is the root mean square. */
export function record(sound: Sound, length: number, level: number): Float32Array {
  const samples = new Float32Array(Math.round(length));
  let energy = 0;
  for (let i = 0; i < samples.length; i++) energy += (samples[i] = sound()) ** 2;
  const gain = level / Math.sqrt(energy / samples.length);
  return samples.map((sample) => sample * gain);
}

/** Glottal pulses through a vowel's formants, in syllables of 250 to 350 ms with no pause between. */
export function speak(rate: number, random: Random, syllables: number, level: number) {
  const pitch = 90 + 150 * random();
  const speech: number[] = [];
  for (let left = syllables; left > 0; left--) {
    const length = Math.round(rate * (0.25 + 0.1 * random()));
    const vowel = VOWELS[Math.floor(random() * VOWELS.length)];
    const formants = vowel.map((frequency) => resonator(rate, frequency));
    const period = Math.round(rate / (pitch * (0.9 + 0.2 * random())));
    let index = 0;
    const source = lowPass(rate, 500, () => Number(index++ % period === 0) - 1 / period);
    const voice = () =>
      formants.reduce((sample, formant) => formant(sample), source()) *
      Math.sin((Math.PI * index) / length);
    for (const sample of record(voice, length, level)) speech.push(sample);
  }
  return new Float32Array(speech);
}

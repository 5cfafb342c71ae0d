import { expect } from 'chai';
import { FRAME, SpeechDetector } from '../../room/livekit/presence/SpeechDetector';
import { seededRandom } from '../simulation/Clock';
import { NOISES, record, speak, tone } from './sounds';

const SEED = Number(process.env.SEED ?? 1);
/** -26 dBFS, as after a browser's gain control. */
const VOICE = 0.05;

const below = (decibels: number) => VOICE / 10 ** (decibels / 20);

for (const rate of [16_000, 44_100, 48_000]) {
  describe(`SpeechDetector at ${rate} Hz (SEED=${SEED})`, () => {
    let random: () => number;
    beforeEach(() => (random = seededRandom(SEED + rate)));

    const silence = (seconds: number) => new Float32Array(seconds * rate);
    const noise = (name: string, seconds: number, level: number) =>
      record(NOISES[name](rate, random), seconds * rate, level);

    /** Adds a sound from this second on. */
    function mix(room: Float32Array, at: number, sound: Float32Array) {
      const start = Math.round(at * rate);
      sound.forEach((sample, i) => (room[start + i] += sample));
      return room;
    }

    /** The second at which it last found speech. */
    function spokeAt(samples: Float32Array) {
      const detector = new SpeechDetector();
      const size = (rate * FRAME) / 1000;
      let last = -Infinity;
      for (let end = size; end <= samples.length; end += size)
        last = Math.max(last, end / rate - detector.hear(samples.subarray(end - size, end)) / 1000);
      return last;
    }

    for (const name of Object.keys(NOISES)) {
      it(`finds no speech in loud ${name} noise, nor when that starts or stops`, () => {
        expect(spokeAt(noise(name, 8, 0.2))).to.equal(-Infinity);
        for (const room of [silence(10), noise('white', 10, 0.002)])
          expect(spokeAt(mix(room, 2 + random(), noise(name, 5, 0.2)))).to.equal(-Infinity);
      });

      it(`finds a sentence and a short word in ${name} noise, and when they end`, () => {
        for (const [syllables, ratio] of [
          [8, 30],
          [8, 15],
          [8, 8],
          [1, 30],
          [1, 15],
        ]) {
          const [at, speech] = [1 + random(), speak(rate, random, syllables, VOICE)];
          const found = spokeAt(mix(noise(name, 3 + syllables / 4, below(ratio)), at, speech));
          const title = `${syllables} syllables at ${ratio} dB`;
          expect(found, title).to.be.closeTo(at + speech.length / rate, 0.3);
        }
      });
    }

    it('finds speech that has not ended, and began before it listened', () => {
      const speech = speak(rate, random, 30, VOICE).subarray(rate / 8, 6 * rate);
      expect(spokeAt(speech)).to.be.above(5);
    });

    it('takes a tone of 1 s for speech', () => {
      const beep = record(tone(rate, 440), rate, VOICE);
      expect(spokeAt(mix(silence(3), 1, beep))).to.be.closeTo(2, 0.11);
    });

    it('finds none in silence, a click within one frame, or a voice far away', () => {
      for (const sound of [silence(1), noise('white', 0.01, 0.5), speak(rate, random, 5, 0.002)])
        expect(spokeAt(mix(silence(4), 1.02, sound))).to.equal(-Infinity);
    });
  });
}

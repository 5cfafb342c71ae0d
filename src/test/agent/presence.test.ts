import { expect } from 'chai';
import { Presence, TICK } from '../../agent/Presence';
import { type Beat, readBeat, writeBeat } from '../../room/link/beat';
import { seededRandom } from '../simulation/Clock';
import vectors from './presence.json';

const SEEDS = process.env.SEED ? [Number(process.env.SEED)] : [...Array(20).keys()];
const CALL = 600_000;

type Random = () => number;

interface Conditions {
  roundTrip?: number;
  loss?: number;
  /** The least time between the page's timers. */
  timer?: number;
  /** When a beat that is sent at this time leaves the queues on its way. */
  leavesAt?: (at: number) => number;
  /** When the agent's loop runs what is due at this time. */
  runsAt?: (at: number) => number;
  /** When the page was loaded, as of this time. */
  loadedAt?: (at: number) => number;
}

/** Returns the changes in a call with a page that beats as `Beats` does. */
function simulate(random: Random, conditions: Conditions, duration = CALL) {
  const { roundTrip = 120, loss = 0, timer = 200, loadedAt = () => 0 } = conditions;
  const { leavesAt = (at) => at, runsAt = (at) => at } = conditions;
  const events: { at: number; beat?: Beat }[] = [];
  for (let at = TICK; at < duration; at = runsAt(at + TICK)) events.push({ at });
  for (let at = 0, sentAt = -Infinity, elapsed = 0; at < duration; at += elapsed) {
    if (at >= sentAt + 300) {
      sentAt = at;
      const pace = Math.max(400, elapsed) + roundTrip;
      const beat = { link: 7, sentAt: at - loadedAt(at), pace, quietFor: Infinity };
      const arrivesAt = leavesAt(at) + roundTrip / 2 + 30 * random();
      if (random() >= loss && arrivesAt < duration) events.push({ at: runsAt(arrivesAt), beat });
    }
    elapsed = timer + 5 * random();
  }
  const presence = new Presence(0);
  return events
    .sort((a, b) => a.at - b.at)
    .flatMap(({ at, beat }) => {
      const change = beat ? presence.beat(beat, at) : presence.tick(at);
      return change ? [{ at, ...change }] : [];
    });
}

/** Once in each `period`, all stands still for a time between `least` and `most`. */
function stalls(random: Random, period: number, least: number, most: number) {
  const lengths: number[] = [];
  return (at: number) => {
    const index = Math.floor(at / period);
    const length = index && (lengths[index] ??= least + random() * (most - least));
    return Math.max(at, index * period + length);
  };
}

/** A queue that grows to `depth`, overflows for 600 ms, and drains by half. */
const sawTooth = (period: number, depth: number) => (at: number) => {
  const phase = at % period;
  return phase > period - 600 ? Infinity : at + (depth * (1 + phase / period)) / 2;
};

const cut = (from: number, to: number) => (at: number) => (at >= from && at < to ? Infinity : at);

function forSeeds(title: string, check: (random: Random) => void) {
  it(title, () => {
    for (const seed of SEEDS) {
      try {
        check(seededRandom(seed));
      } catch (error) {
        (error as Error).message += ` (SEED=${seed})`;
        throw error;
      }
    }
  });
}

describe('A beat', () => {
  // As from the SDK, in the middle of a larger buffer.
  const fromHex = (hex: string) => new Uint8Array(Buffer.from(`ff${hex}ff`, 'hex')).subarray(1, -1);

  it('is written and read as in the vectors', () => {
    for (const { bytes, beat } of vectors.beats) {
      expect(writeBeat({ quietFor: Infinity, ...beat })).to.eql(fromHex(bytes));
      expect(readBeat(fromHex(bytes))).to.eql({ quietFor: Infinity, ...beat });
    }
    expect(readBeat(fromHex(vectors.longer))).to.eql(vectors.beats[0].beat);
  });

  it('is refused if malformed', () => {
    for (const [title, bytes] of Object.entries(vectors.malformed))
      expect(() => readBeat(fromHex(bytes)), title).to.throw(RangeError);
  });
});

describe('Presence, by the vectors', () => {
  for (const [title, { steps, changes }] of Object.entries(vectors.cases)) {
    it(title, () => {
      const presence = new Presence(0);
      const seen = [];
      const note = (at, change) => change && seen.push({ at, ...change });
      let next = TICK;
      for (const { at, isStalled, does, ...beat } of steps as any[]) {
        if (isStalled) next = at;
        for (; next <= at; next += TICK) note(next, presence.tick(next));
        if (does) note(at, presence[does](at));
        if ('sentAt' in beat)
          note(at, presence.beat({ link: 7, pace: 520, quietFor: Infinity, ...beat }, at));
      }
      expect(seen).to.eql(changes);
    });
  }
});

describe('Presence, in simulated calls', () => {
  const working: Record<string, (random: Random) => Conditions> = {
    'at 3% loss': () => ({ loss: 0.03 }),
    'on a 600 ms round trip with loss': () => ({ roundTrip: 600, loss: 0.03 }),
    'behind a file that makes beats come in bursts': (random) => ({
      leavesAt: stalls(random, 3000, 200, 1500),
    }),
    'behind a file that fills a queue again and again': (random) => ({
      leavesAt: sawTooth(5000 + 10_000 * random(), 3000),
    }),
    'in a hidden tab': () => ({ timer: 1000 }),
    'in a hidden tab at 1% loss': () => ({ timer: 1000, loss: 0.01 }),
    "when the agent's loop stalls": (random) => ({
      loss: 0.03,
      runsAt: stalls(random, 12_000, 300, 10_000),
    }),
  };
  for (const [title, conditions] of Object.entries(working))
    forSeeds(`finds no absence ${title}`, (random) =>
      expect(simulate(random, conditions(random))).to.eql([]),
    );

  /** Returns how long `away` and `back` took. */
  function outage(random: Random, conditions: (from: number, to: number) => Conditions) {
    const from = 20_000 + 1000 * random();
    const to = from + 8000 + 30_000 * random();
    const changes = simulate(random, { leavesAt: cut(from, to), ...conditions(from, to) }, 90_000);
    expect(changes.map(({ state }) => state)).to.eql(['away', 'back']);
    return { away: changes[0].at - from, back: changes[1].at - to };
  }

  forSeeds('says away within 3 s, and back within a beat or two', (random) => {
    const { away, back } = outage(random, () => ({ loss: 0.03 }));
    expect(away).to.be.within(0, 3000);
    expect(back).to.be.within(0, 1400);
  });

  forSeeds('is as quick again soon after a file', (random) => {
    const bursts = stalls(random, 2000, 200, 1500);
    const { away } = outage(random, (from, to) => ({
      leavesAt: (at) => (at < 6000 ? bursts(at) : cut(from, to)(at)),
    }));
    expect(away).to.be.below(3000);
  });

  forSeeds('follows a hidden tab', (random) => {
    const { away, back } = outage(random, () => ({ timer: 1000 }));
    expect(away).to.be.below(3600);
    expect(back).to.be.within(0, 1200);
  });

  forSeeds('does not take beats out of a buffer for a return', (random) => {
    const { back } = outage(random, (from, to) => ({
      leavesAt: (at) =>
        at >= from && at < from + 4000 ? from + 5000 + (at - from) / 10 : cut(from, to)(at),
    }));
    expect(back).to.be.within(0, 1000);
  });

  forSeeds('sees a page come back on a slower path, or with a new clock', (random) => {
    const slower = outage(random, (from, to) => ({
      leavesAt: (at) => cut(from, to)(at) + (at < to ? 0 : 500),
    }));
    const reloaded = outage(random, (_, to) => ({ loadedAt: (at) => (at < to ? 0 : to) }));
    expect(slower.back).to.be.within(0, 1500);
    expect(reloaded.back).to.be.within(0, 1000);
  });

  forSeeds('sees a page come back while the loop keeps stalling', (random) => {
    const { back } = outage(random, (from) => ({
      runsAt: (at) => (at < from + 4000 ? at : Math.ceil(at / 500) * 500),
    }));
    expect(back).to.be.within(0, 2000);
  });
});

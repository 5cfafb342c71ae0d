import { createClock } from '@sinonjs/fake-timers';

/** Node runs its own queue only once the promise jobs have run out. */
const microtasks = () => Promise.resolve().then(() => new Promise(process.nextTick));

/** Virtual time, which jumps to the next event. */
export class Clock {
  private readonly fake = createClock(0);

  now() {
    return this.fake.now;
  }

  after(delay: number, run: () => void) {
    const id = this.fake.setTimeout(run, Math.ceil(Math.max(0, delay)));
    return () => this.fake.clearTimeout(id);
  }

  nextTask(run: () => void) {
    this.after(0, run);
  }

  /** Without a duration, runs until nothing is left to do. `tickAsync` would spend a real task on each event. */
  async run(duration = Infinity, maxEvents = 300_000) {
    let isOver = false;
    if (duration < Infinity) this.after(duration, () => (isOver = true));
    await microtasks();
    for (let events = 0; !isOver && this.fake.countTimers(); events++) {
      if (events > maxEvents) throw new Error('the room never goes quiet');
      this.fake.next();
      await microtasks();
    }
  }
}

/** A seeded source of numbers in [0, 1). */
export function seededRandom(seed: number) {
  let state = Math.imul(seed, 0x9e3779b1) | 1;
  return () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
}

interface Event {
  at: number;
  order: number;
  /** Unset once cancelled. */
  run?(): void;
}

const isBefore = (a: Event, b: Event) => (a.at - b.at || a.order - b.order) < 0;

/** Node runs its own queue only once the promise jobs have run out. */
const microtasks = () => Promise.resolve().then(() => new Promise(process.nextTick));

/** Virtual time, which jumps to the next event. */
export class Clock {
  private time = 0;

  private readonly heap: Event[] = [];

  private order = 0;

  now() {
    return this.time;
  }

  after(delay: number, run: () => void) {
    const { heap } = this;
    const event: Event = { at: this.time + Math.max(0, delay), order: this.order++, run };
    let i = heap.length;
    for (; i > 0 && isBefore(event, heap[(i - 1) >> 1]); i = (i - 1) >> 1)
      heap[i] = heap[(i - 1) >> 1];
    heap[i] = event;
    return () => void (event.run = undefined);
  }

  nextTask(run: () => void) {
    this.after(0, run);
  }

  /** Without a duration, runs until nothing is left to do. */
  async run(duration = Infinity, maxEvents = 300_000) {
    const end = this.time + duration;
    await microtasks();
    for (let events = 0; this.heap.length && this.heap[0].at <= end;) {
      const { at, run } = this.pop();
      if (!run) continue;
      if (++events > maxEvents) throw new Error('the room never goes quiet');
      this.time = at;
      run();
      await microtasks();
    }
    if (end < Infinity) this.time = end;
  }

  private pop() {
    const { heap } = this;
    const [first] = heap;
    const last = heap.pop()!;
    let i = 0;
    for (let child = 1; child < heap.length; child = 2 * i + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1], heap[child])) child += 1;
      if (!isBefore(heap[child], last)) break;
      heap[i] = heap[child];
      i = child;
    }
    if (heap.length) heap[i] = last;
    return first;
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

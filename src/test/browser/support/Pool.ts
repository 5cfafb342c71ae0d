import { cpus } from 'node:os';

const ADMIT_INTERVAL = 150;
/** The share of the cores that must have been idle for the pool to take on more than its floor. */
const HEADROOM = 0.08;

function cpuTimes() {
  const all = cpus().map(({ times }) => times);
  const sum = (values: number[]) => values.reduce((a, b) => a + b, 0);
  return { idle: sum(all.map(({ idle }) => idle)), total: sum(all.flatMap(Object.values)) };
}

/**
 * Runs jobs in order of arrival, as many at once as their weights and the machine allow. Pages that
 * are starved of CPU miss the SDK's own deadlines, so a slow machine gets fewer.
 */
export class Pool {
  private readonly waiting: { weight: number; start: () => void }[] = [];
  private used = 0;
  private times = cpuTimes();

  /** Weights up to `floor` run however busy the machine is, and never more than `capacity`. */
  constructor(
    private readonly floor: number,
    private readonly capacity: number,
  ) {
    setInterval(() => this.admit(), ADMIT_INTERVAL).unref();
  }

  async run(weight: number, job: () => Promise<void>) {
    await new Promise<void>((start) => this.waiting.push({ weight, start }));
    try {
      await job();
    } finally {
      this.used -= weight;
    }
  }

  private admit() {
    const before = this.times;
    this.times = cpuTimes();
    const isIdle = this.times.idle - before.idle > HEADROOM * (this.times.total - before.total);
    const [next] = this.waiting;
    if (!next || this.used + next.weight > (isIdle ? this.capacity : this.floor)) return;
    this.waiting.shift();
    this.used += next.weight;
    next.start();
  }
}

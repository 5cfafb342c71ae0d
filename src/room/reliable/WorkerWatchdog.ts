import { Fifo } from '../delivery/Fifo';
import { Timer } from './time';

const TICK = 1000;
const PATIENCE_TICKS = 5;

interface Job {
  readonly startTick: number;
  /** Unset once it is done. */
  reject?: (error: Error) => void;
}

/**
 * Fails E2EE jobs that the worker never answers, as a stock worker does when it lacks a key. It
 * counts ticks without progress, so neither a long backlog nor a blocked page sets it off.
 */
export class WorkerWatchdog {
  private readonly jobs = new Fifo<Job>();

  private tick = 0;

  private progressTick = 0;

  private readonly timer = new Timer(() => {
    this.tick += 1;
    this.review();
  });

  guard<T>(start: () => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const work = start();
      const job: Job = { startTick: this.tick, reject };
      this.jobs.push(job);
      work.then(resolve, reject).then(() => {
        job.reject = undefined;
        if (job === this.jobs.at(0)) this.progressTick = this.tick;
        this.review();
      });
      this.review();
    });
  }

  private review(): void {
    for (let job; (job = this.jobs.at(0)); this.jobs.shift()) {
      if (job.reject && this.tick - Math.max(job.startTick, this.progressTick) < PATIENCE_TICKS) {
        if (!this.timer.isSet) this.timer.set(TICK);
        return;
      }
      job.reject?.(new Error('the E2EE worker did not answer; is a key set?'));
    }
  }
}

import type { Context } from '../Context';

/** A retry timer that fires `times` times, and triples its wait each time. */
export class Backoff {
  private at = 0;

  private wait = 0;

  private left = 0;

  constructor(
    private readonly context: Context,
    private readonly times: number,
  ) {}

  get isSpent(): boolean {
    return !this.left;
  }

  start(wait: number): void {
    this.left = this.times;
    this.schedule(wait);
  }

  fires(): boolean {
    if (!this.left || !this.context.due(this.at)) return false;
    if (--this.left) this.schedule(3 * this.wait);
    return true;
  }

  private schedule(wait: number): void {
    this.wait = wait;
    this.context.alarm((this.at = this.context.now + wait));
  }
}

/** Comparable between pages, to about a millisecond. */
export const now = () => performance.timeOrigin + performance.now();

export const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

/** Tracks the longest time between calls of `tick`. */
export class GapMeter {
  longest = 0;
  private last = now();

  tick = () => {
    const time = now();
    this.longest = Math.max(this.longest, time - this.last);
    this.last = time;
  };
}

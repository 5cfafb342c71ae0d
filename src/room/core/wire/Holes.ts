import { MAX_HOLES } from '../limits';

/** The numbers that a receiver's app did not get. Past its bound it claims too many, never too few. */
export class Holes {
  /** Each covers what is above its first number and up to its second. Ascending and apart. */
  private ranges: Array<[number, number]> = [];

  get last(): number {
    return this.ranges[this.ranges.length - 1]?.[1] ?? 0;
  }

  add(after: number, n: number): void {
    if (n <= after) return;
    const before = this.ranges.filter(([, end]) => end < after);
    const behind = this.ranges.filter(([start]) => start > n);
    const touched = this.ranges.slice(before.length, this.ranges.length - behind.length);
    const start = Math.min(after, ...touched.map(([each]) => each));
    const end = Math.max(n, ...touched.map(([, each]) => each));
    this.ranges = [...before, [start, end], ...behind];
    if (this.ranges.length > MAX_HOLES) {
      this.ranges.splice(0, 2, [this.ranges[0][0], this.ranges[1][1]]);
    }
  }

  /** Whether any number above `after` and up to `n` is missing. */
  touches(after: number, n: number): boolean {
    return after < n && this.ranges.some(([start, end]) => start < n && end > after);
  }

  addList(pairs: number[]): void {
    for (let i = 1; i < pairs.length; i += 2) this.add(pairs[i - 1], pairs[i]);
  }

  toList(): number[] {
    return ([] as number[]).concat(...this.ranges);
  }
}

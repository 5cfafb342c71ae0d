export const MAX_RANGES = 32;

/** Whether a list of ranges has any number above `after` and up to `n`. */
export function touches(list: readonly number[], after: number, n: number): boolean {
  for (let i = 1; i < list.length; i += 2) if (list[i - 1] < n && list[i] > after) return after < n;
  return false;
}

/** A set of numbers as the wire lists it. Past its bound it claims too many, never too few. */
export class Ranges {
  /** Pairs, ascending and apart. Each covers what is above its first number and up to its second. */
  readonly list: number[] = [];

  /** Returns whether that took a range of its own. */
  add(after: number, n: number): boolean {
    const { list } = this;
    if (n <= after) return false;
    let end = list.length;
    while (end && list[end - 2] > n) end -= 2;
    let start = end;
    for (; start && list[start - 1] >= after; start -= 2) {
      after = Math.min(after, list[start - 2]);
      n = Math.max(n, list[start - 1]);
    }
    list.splice(start, end - start, after, n);
    if (list.length > 2 * MAX_RANGES) list.splice(1, 2);
    return start === end;
  }
}

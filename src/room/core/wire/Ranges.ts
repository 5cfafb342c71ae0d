export const MAX_RANGES = 32;

/** Whether a list of ranges has any number above `after` and up to `n`. */
export function touches(list: readonly number[], after: number, n: number): boolean {
  for (let i = 1; i < list.length; i += 2) if (list[i - 1] < n && list[i] > after) return after < n;
  return false;
}

/**
 * A set of numbers, as a list of ranges. Past `MAX_RANGES` the lowest two are merged, so the set
 * may gain numbers but never loses one.
 */
export class Ranges {
  /** Pairs, ascending and apart. Each covers what is above its first number and up to its second. */
  readonly list: number[] = [];

  /** Adds the numbers above `after` and up to `n`. Returns whether they made a new range. */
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

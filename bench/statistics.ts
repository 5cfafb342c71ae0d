/** The value below which `share` of the samples lie, interpolated between neighbours. */
export function quantile(samples: number[], share: number) {
  const sorted = [...samples].sort((a, b) => a - b);
  const rank = (sorted.length - 1) * share;
  const [below, above] = [sorted[Math.floor(rank)], sorted[Math.ceil(rank)]];
  return below + (above - below) * (rank % 1);
}

export const median = (samples: number[]) => quantile(samples, 0.5);

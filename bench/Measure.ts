import type { Bed, Build } from '../src/test/bed';

/** `bare` joins with upstream, then writes ready-made packets straight to the data channel. */
export type Contender = Build | 'bare';

/** A figure or, for a moment that never came, how many messages were lost. */
export type Sample = number | { lost: number };

/** Takes one sample for each of the measure's rows. */
export type Sampler = () => Promise<Sample[]>;
export type Samplers = Map<Contender, Sampler>;

export interface Measure {
  /** A title for each row of the table, with its unit. */
  rows: string[];
  /** Gives the measure a table of its own, in seconds. Each row then has a sample for each of these. */
  columns?: string[];
  /** Takes a single sample, because more would be slow or all alike. */
  once?: boolean;
  /** Samples all contenders at once, because they mostly idle. */
  sideBySide?: boolean;
  prepare(bed: Bed): Promise<Samplers>;
  /** Ends what `prepare` started, apart from peers. */
  tidy?(): Promise<unknown>;
}

export const SDKS = ['fork', 'stock'] as const;
export const ALL = [...SDKS, 'bare'] as const;

/** Makes a measure's `prepare` from the preparation of one contender. */
export function forEachOf<Some extends Contender>(
  contenders: readonly Some[],
  prepare: (bed: Bed, contender: Some) => Promise<Sampler>,
) {
  return async (bed: Bed): Promise<Samplers> => {
    const samplers = await Promise.all(contenders.map((contender) => prepare(bed, contender)));
    return new Map(contenders.map((contender, index) => [contender, samplers[index]]));
  };
}

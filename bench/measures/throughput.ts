import { ALL, type Measure, SDKS, forEachOf } from '../Measure';
import { joinPair, transfer } from '../pair';

export const small: Measure = {
  rows: ['64-byte messages a second', 'Longest main-thread block in that awaited loop, ms'],
  prepare: forEachOf(ALL, async (bed, contender) => {
    const pair = await joinPair(bed, contender);
    const count = 30_000;
    return async () => {
      const { seconds, longestBlock } = await transfer(pair, { count, size: 64 });
      return [count / seconds, longestBlock];
    };
  }),
};

export const large: Measure = {
  rows: ['15 kB messages, MB/s'],
  prepare: forEachOf(ALL, async (bed, contender) => {
    const pair = await joinPair(bed, contender);
    const load = { count: 2000, size: 15_000 };
    return async () => [(load.count * load.size) / 1e6 / (await transfer(pair, load)).seconds];
  }),
};

export const e2ee: Measure = {
  rows: [
    'With E2EE, 64-byte messages a second, awaited',
    'With E2EE, 64-byte messages a second, unawaited',
  ],
  prepare: forEachOf(SDKS, async (bed, contender) => {
    const pair = await joinPair(bed, contender, { e2ee: { key: 'a shared secret' } });
    const rate = async (count: number, atOnce: boolean) =>
      count / (await transfer(pair, { count, size: 64, atOnce })).seconds;
    return async () => [await rate(5000, false), await rate(10_000, true)];
  }),
};

export const queue: Measure = {
  rows: ['Time per message with 20,000 queued, µs', 'Time per message with 200,000 queued, µs'],
  once: true,
  prepare: forEachOf(SDKS, async (bed, contender) => {
    const pair = await joinPair(bed, contender);
    const timeEach = async (count: number) =>
      ((await transfer(pair, { count, size: 64, atOnce: true })).seconds / count) * 1e6;
    return async () => {
      await timeEach(5000); // Or the smaller queue alone would pay for compiling the code.
      return [await timeEach(20_000), await timeEach(200_000)];
    };
  }),
};

import { ALL, type Measure, forEachOf } from '../Measure';
import { joinPair } from '../pair';
import { median, quantile } from '../statistics';

/** Half of an echo's round trip, because two pages' clocks differ by more than the latency. */
export const latency: Measure = {
  rows: ['Idle one-way latency, median, ms', 'Idle one-way latency, p99, ms'],
  prepare: forEachOf(ALL, async (bed, contender) => {
    const { sender, receiver, bare } = await joinPair(bed, contender);
    await receiver.run((probe, bare) => bench.echo(probe, bare), bare);
    return async () => {
      const trips = await sender.run((probe, bare) => bench.timeEchoes(probe, bare, 300), bare);
      return [median(trips) / 2, quantile(trips, 0.99) / 2];
    };
  }),
};

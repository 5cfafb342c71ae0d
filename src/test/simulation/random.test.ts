import fc from 'fast-check';
import { harshSchedules, survivableSchedules } from './schedule';

const RUNS = { numRuns: 1500, seed: 20261225 };

describe('random schedules', () => {
  it('lose nothing between forks across resumes, rejoins, restarts and drops', async () => {
    await fc.assert(survivableSchedules, { ...RUNS, numRuns: 500 });
  });

  it('deliver or report everything in mixed rooms with outages, refusals and departures', async () => {
    await fc.assert(harshSchedules, RUNS);
  });
});

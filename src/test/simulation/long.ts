// The long run: `npm run simulate -- [schedules] [seed]`. A failure prints its schedule, shrunk.
import fc from 'fast-check';
import { harshSchedules, survivableSchedules } from './schedule';

const [schedules = 100_000, seed = Date.now() % 2 ** 31] = process.argv.slice(2).map(Number);
if (!(schedules >= 2) || !Number.isInteger(seed)) {
  console.error('usage: npm run simulate -- [schedules] [seed]');
  process.exit(2);
}

async function main() {
  for (const [name, property] of Object.entries({ survivableSchedules, harshSchedules })) {
    const { failed, numRuns, counterexample, errorInstance } = await fc.check(property, {
      numRuns: Math.ceil(schedules / 2),
      seed,
    });
    console.log(`${name}: ${numRuns} run with seed ${seed}, ${failed ? 'FAILED' : 'all held'}`);
    if (failed) {
      console.log(`${(errorInstance as Error).message}\n${JSON.stringify(counterexample![0])}`);
      process.exitCode = 1;
    }
  }
}

void main();

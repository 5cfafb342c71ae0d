import { outage } from '../browser/support/faults';
import {
  OTHER_MODES,
  USUAL_MODES,
  losesNothing,
  repairsShortFaults,
} from '../browser/support/repairChecks';

describe('Repair between forks', () => {
  for (const [mode, options] of Object.entries({ ...USUAL_MODES, ...OTHER_MODES })) {
    describe(mode, () => {
      losesNothing(
        'the sender is offline for 25 s',
        options,
        (alice) => outage(alice, 25_000),
        'long',
      );
      losesNothing(
        'the receiver is offline for 25 s',
        options,
        (_, bob) => outage(bob, 25_000),
        'long',
      );
      if (mode in OTHER_MODES) repairsShortFaults(options);
    });
  }
});

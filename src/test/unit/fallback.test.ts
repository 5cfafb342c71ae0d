import { expect } from 'chai';
import { Fallback } from '../../room/reconnect/Fallback';

describe('a peer connection that dies while signalling lives', () => {
  const CASES = {
    'is left to the server the second time': { 19: 'restart', 38: 'wait', 45: 'wait' },
    'is restarted if the server has done nothing': {
      19: 'restart',
      38: 'wait',
      54: 'reportFailure',
    },
    'is left to the server again if that has kept it on UDP': {
      19: 'restart',
      38: 'wait',
      46: 'resumed',
      68: 'wait',
    },
    'is made young again when it is too old to wait': {
      19: 'restart',
      83: 'reportFailure',
      99: 'wait',
    },
    'is first made young again in a long call': { 600: 'reportFailure', 620: 'wait' },
    'is restarted each time if that is rare': {
      30: 'restart',
      300: 'reportFailure',
      900: 'reportFailure',
    },
  };
  for (const [title, steps] of Object.entries(CASES)) {
    it(title, () => {
      const fallback = new Fallback(0);
      for (const [second, step] of Object.entries(steps)) {
        if (step === 'resumed') fallback.resumed();
        else expect(fallback.died(1000 * Number(second)), `at ${second} s`).to.equal(step);
      }
    });
  }
});

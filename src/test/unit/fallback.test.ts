import { expect } from 'chai';
import { Fallback } from '../../room/reconnect/Fallback';

describe('a peer connection that dies while signalling lives', () => {
  const CASES = {
    'is left to the server the second time': { 19: 'restart', 38: 'wait', 45: 'wait' },
    'is restarted if the server has done nothing': { 19: 'restart', 38: 'wait', 54: 'restart' },
    'is left to the server only once': { 19: 'restart', 38: 'wait', 70: 'restart' },
    'is first made young again in a long call': { 600: 'reportFailure', 620: 'wait' },
    'is restarted each time if that is rare': {
      30: 'restart',
      300: 'reportFailure',
      900: 'reportFailure',
    },
  };
  for (const [title, remedies] of Object.entries(CASES)) {
    it(title, () => {
      const fallback = new Fallback(0);
      const got = Object.keys(remedies).map((second) => fallback.died(1000 * Number(second)));
      expect(got).to.eql(Object.values(remedies));
    });
  }
});

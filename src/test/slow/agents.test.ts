import { expect } from 'chai';
import { runIsolated } from './clients/isolate';
import { installNodeClients } from './clients/programs';

describe('a call with an agent on rtc-node', function () {
  this.timeout(15 * 60_000);

  before(installNodeClients);

  for (const checks of ['A React voice app', 'A call with rtc-node']) {
    it(`passes the checks of "${checks}"`, () => {
      const status = runIsolated('agentChecks.ts', checks);
      expect(status, 'the exit status of the checks listed above').to.equal(0);
    });
  }
});

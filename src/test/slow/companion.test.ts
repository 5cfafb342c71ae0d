import { expect } from 'chai';
import { SDKS } from './clients/Puppet';
import { runIsolated } from './clients/isolate';
import { installFrameworks, installNodeClients } from './clients/programs';

describe('a call with an agent that has the companion', function () {
  this.timeout(15 * 60_000);

  before(() => {
    installNodeClients();
    installFrameworks();
  });

  const CHECKS = [
    ...Object.keys(SDKS).map((sdk) => ['companionChecks.ts', `The companion on ${sdk}`]),
    ...['Node', 'Python'].map((name) => ['sessionChecks.ts', `an AgentSession in ${name}`]),
  ];

  for (const [file, checks] of CHECKS) {
    it(`passes the checks of "${checks}"`, () => {
      expect(runIsolated(file, checks), 'the exit status of the checks listed above').to.equal(0);
    });
  }
});

import { expect } from 'chai';
import { runMochaIsolated } from './clients/isolate';
import { installOldestSdks } from './clients/programs';

describe('the oldest SDKs that the companions support', function () {
  this.timeout(15 * 60_000);

  before(installOldestSdks);

  it('pass the table of ordinary uses, and hide all text with E2EE', () => {
    const status = runMochaIsolated(['src/test/sdks'], { TEST_SDKS: 'oldest' });
    expect(status, 'the exit status of the checks listed above').to.equal(0);
  });
});

import { expect } from 'chai';
import { runIsolated } from './clients/isolate';
import { buildGoParticipant, findFirefox, installNodeClients } from './clients/programs';

describe('other clients in a room with our build', function () {
  this.timeout(15 * 60_000);

  function check(client: string) {
    const status = runIsolated('checks.ts', client);
    expect(status, 'the exit status of the checks listed above').to.equal(0);
  }

  before(installNodeClients);

  it('the Go SDK passes every check', () => {
    buildGoParticipant();
    check('Go SDK');
  });

  it('rtc-node passes every check', () => check('rtc-node'));

  for (const build of ['upstream', 'our build']) {
    it(`Firefox on ${build} passes every check`, () => {
      findFirefox();
      check(`Firefox on ${build}`);
    });
  }
});

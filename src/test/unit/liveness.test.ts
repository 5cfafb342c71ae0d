import { expect } from 'chai';
import { Liveness } from '../../room/reconnect/Liveness';

describe('a check that finds the peer connection dead', () => {
  it('leaves no ping to time out that it did not ask for', () => {
    const liveness = new Liveness();
    liveness.start(0);
    expect(liveness.check(500, true)).to.equal(undefined);
    expect(liveness.check(1500, true)).to.equal('transportDead');
    expect(liveness.check(2500, false)).to.equal('ping');
  });
});

import { expect } from 'chai';
import sinon from 'sinon';
import { clock } from '../../../staged/src/room/livekit/platform/clock';

describe('the clock', () => {
  afterEach(() => sinon.restore());

  function elapsed(date: number, tick: number) {
    const [dates, ticks] = [
      sinon.stub(Date, 'now').returns(1e12),
      sinon.stub(performance, 'now').returns(0),
    ];
    const start = clock.now();
    dates.returns(1e12 + date);
    ticks.returns(tick);
    return clock.now() - start;
  }

  it('runs while Date is frozen', () => expect(elapsed(0, 500)).to.equal(500));

  it('runs while Date is set back', () => expect(elapsed(-60_000, 500)).to.equal(500));

  it('counts time asleep, which only Date shows', () =>
    expect(elapsed(60_000, 5)).to.equal(60_000));

  it('survives a delay that is not a number', async () => {
    await new Promise<void>((resolve) => clock.after(NaN, resolve));
    expect(clock.now()).to.be.at.least(0);
  });

  it('runs with its timers when both are frozen', async () => {
    elapsed(0, 0);
    const start = clock.now();
    await new Promise<void>((resolve) => clock.after(3, resolve));
    expect(clock.now() - start).to.equal(3);
  });
});

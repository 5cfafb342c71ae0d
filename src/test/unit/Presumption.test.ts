import { expect } from 'chai';
import { Presumption } from '../../room/core/fallback/Presumption';

/** Samples once a second, and returns the second at which packet 1 is presumed accepted. */
function presumedAt(
  answersAt: (second: number) => number | undefined,
  { drainedAt = 0, presumption = new Presumption() } = {},
) {
  for (let second = 0; second < 60; second++) {
    const drainedOffset = second >= drainedAt ? 100 : 0;
    const sample = {
      now: 1000 * second,
      answers: answersAt(second),
      n: 1,
      offset: 100,
      drainedOffset,
    };
    if (presumption.observe(sample)) return second;
  }
  return 'never';
}

const healthy = (second: number) => Math.floor(second / 2.5);

describe('Presumption', () => {
  it('accepts after a few seconds of answered consent checks', () => {
    expect(presumedAt(healthy)).to.equal(8);
  });

  it('never accepts on a dead path, although the buffer is empty', () => {
    expect(presumedAt(() => 7)).to.equal('never');
  });

  it('does not start counting while the packet is buffered', () => {
    expect(presumedAt(healthy, { drainedAt: 20 })).to.equal(28);
  });

  it('allows as long again for the retransmission after a silent stretch', () => {
    expect(presumedAt((second) => Math.max(0, second - 9))).to.equal(21);
  });

  it('allows as long again after an outage that was noticed', () => {
    const presumption = new Presumption();
    presumption.interrupt(-12_000);
    presumption.recover(0);
    expect(presumedAt(healthy, { presumption })).to.equal(18);
  });

  it('waits for ICE to notice where the browser has no counter', () => {
    expect(presumedAt(() => undefined)).to.equal(10);
  });
});

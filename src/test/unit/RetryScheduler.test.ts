import { expect } from 'chai';
import { RetryScheduler } from '../../room/reconnect/RetryScheduler';

describe('RetryScheduler', () => {
  it('neither probes nor skips the back-off once a socket has opened', () => {
    const options = { usesDefaultPolicy: true, isServerReachable: false, roundTrip: 50 };
    const scheduler = new RetryScheduler(0, { ...options, random: () => 0.5 });
    scheduler.attempted();
    scheduler.dialled(0);
    scheduler.retryNow(200);
    scheduler.dialEnded(100, true);
    expect(scheduler.dueAt).to.equal(Infinity);
    scheduler.failed(300);
    expect([scheduler.poll(300), scheduler.poll(60_000)]).to.eql(['httpProbe', undefined]);
  });
});

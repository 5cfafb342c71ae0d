import { expect } from 'chai';
import { frameSize } from '../../room/delivery/frame';
import { FLOOD_RATE, MAX_RETAINED_BYTES } from '../../room/delivery/limits';
import { DataDeliveryErrorReason, Departure } from '../../room/delivery/types';
import type { Page } from './Page';
import { World, log } from './World';
import { checkPromise } from './invariants';

describe('repair between forks', () => {
  let world: World;
  let alice: Page;
  let bob: Page;
  let carol: Page;

  function open(maxAge = 60_000) {
    world = new World(1, { maxAge, maxQueuedBytes: 16 << 20 });
    [alice, bob, carol] = world.gather({ alice: 'fork', bob: 'fork', carol: 'fork' });
  }

  /** Has the server drop for bob all that `send` publishes. */
  function missing(send: () => void) {
    world.drop(bob, 200);
    send();
    world.clock.run(200);
  }

  beforeEach(() => open());

  afterEach(() => {
    world.clock.run();
    checkPromise(world);
  });

  it('finds a lost last message from a sender that was never heard', () => {
    missing(() => alice.publish());
    world.clock.run(2000);
    expect(log(bob, 'alice')).to.eql([0]);
  });

  it('does not let a broadcast overtake a lost directed message', () => {
    missing(() => alice.publish(['bob']));
    alice.publish();
    world.clock.run(500);
    expect(log(bob, 'alice')).to.eql([0, 1]);
    expect(log(carol, 'alice')).to.eql([1]);
  });

  it('costs third parties no control packet for messages directed to others', () => {
    const exchange = () => {
      alice.publish(['bob']);
      alice.publish();
      world.clock.run(200);
    };
    world.clock.run(10_000);
    const before = world.server.control.sent;
    for (let i = 0; i < 100; i++) exchange();
    expect(world.server.control.sent).to.equal(before);
    expect(log(carol, 'alice')).to.have.length(100);
  });

  it('keeps the envelope within 32 bytes after messages directed to many', () => {
    const others = Array.from({ length: 20 }, (_, i) => `guest${i}`);
    missing(() => [...others, 'bob'].forEach((identity) => alice.publish([identity])));
    alice.publish();
    const { history, numbering } = alice.delivery;
    expect(frameSize(history.packets.get(numbering.last)!.frame)).to.be.at.most(32);
    world.clock.run(500);
    expect(log(bob, 'alice')).to.eql([20, 21]);
  });

  it('reports a counted gap past maxAge, and goes on', () => {
    open(2000);
    alice.publish();
    world.clock.run(500);
    world.drop(bob, 3000);
    alice.publish();
    alice.publish();
    world.clock.run(3000);
    alice.publish();
    world.clock.run(500);
    expect(log(bob, 'alice')).to.eql([0, 'gap of 2', 3]);
  });

  it('reports a gap past the retention bound, and repairs the rest', () => {
    world.drop(bob, 20_000);
    for (let i = 0; i < 700; i++) alice.publish([], 60_000);
    world.clock.run(20_000);
    bob.loseSignal();
    world.clock.run(30_000);
    const [gap, ...repaired] = log(bob, 'alice');
    expect(gap).to.equal(`gap of ${700 - repaired.length}`);
    expect(repaired.length * 60_000).to.be.within(0.95 * MAX_RETAINED_BYTES, MAX_RETAINED_BYTES);
  });

  it('reports a gap at once to a receiver that cannot ask', () => {
    const [mute] = world.gather({ mute: 'mute' });
    alice.publish();
    world.clock.run(200);
    world.drop(mute, 200);
    alice.publish();
    world.clock.run(200);
    alice.publish();
    world.clock.run(100);
    expect(log(mute, 'alice')).to.eql([0, 'gap of 1', 2]);
  });

  it('reports a gap when the sender left while the receiver was away', () => {
    alice.publish();
    world.clock.run(200);
    bob.goOffline(22_000);
    alice.publish();
    world.clock.run(10_000);
    alice.leave();
    world.clock.run(50_000);
    expect(log(bob, 'alice')).to.eql([0, 'gap']);
  });

  it('gives a late joiner and a reloaded page no history', () => {
    missing(() => alice.publish());
    bob.leave();
    const [reloaded, dave] = world.gather({ bob: 'fork', dave: 'fork' });
    alice.publish();
    world.clock.run(5000);
    expect(log(reloaded, 'alice')).to.eql([1]);
    expect(log(dave, 'alice')).to.eql([1]);
  });

  it('gives a removed participant nothing from its time outside, even if it names its old SID', () => {
    alice.publish();
    world.clock.run(200);
    world.server.close(bob.session!, Departure.Removed);
    alice.publish();
    world.clock.run(200);
    bob.rejoin(false);
    world.clock.run(4000);
    alice.publish();
    world.clock.run(500);
    expect(log(bob, 'alice')).to.eql([0, 'gap of 1', 2]);
  });

  it('reports a packet of a lost session only for the stock addressee', () => {
    world.gather({ stock: 'stock' });
    alice.stall(1000);
    const [toAll, toForks] = [alice.publish(), alice.publish(['bob', 'carol'])];
    alice.rejoin(false);
    world.clock.run(30_000);
    expect(toAll.failures.map(({ reason }) => reason)).to.eql([
      DataDeliveryErrorReason.Unconfirmed,
    ]);
    expect(toAll.failures[0].identities).to.eql(['stock']);
    expect(toForks.failures).to.eql([]);
    expect(log(bob, 'alice')).to.eql([0, 1]);
  });

  it('still knows a silent fork long after missing its Hello', () => {
    world.clock.run(10_000);
    world.drop(alice, 10_000);
    bob.rejoin(false);
    world.clock.run(60_000);
    alice.publish();
    const flush = alice.flush();
    world.clock.run(500);
    expect(flush.result!.confirmed).to.have.members(['bob', 'carol']);
  });

  it('stops taking an identity for a fork once a silent stock page holds it', () => {
    bob.goOffline(100);
    bob.leave();
    world.gather({ bob: 'stock' });
    alice.publish();
    alice.flush();
    world.clock.run(30_000);
    alice.publish();
    const flush = alice.flush();
    world.clock.run(500);
    expect(flush.result).to.eql({ confirmed: ['carol'], unconfirmed: ['bob'] });
  });

  it('spares the server the sequence in a flood among forks, and still loses nothing', () => {
    for (let i = 0; i < 3000; i++) alice.publish();
    world.clock.run(alice.latency);
    expect(alice.session!.mark).to.equal(FLOOD_RATE);
    alice.reopenChannel();
    world.clock.run(100);
    for (let i = 0; i < 3000; i++) alice.publish();
    alice.rejoin(false);
    world.clock.run(5000);
    expect(alice.sent.flatMap(({ failures }) => failures)).to.eql([]);
    expect(log(bob, 'alice')).to.eql(alice.sent.map(({ serial }) => serial));
  });

  it('keeps the sequence in a flood that a stock peer receives', () => {
    const [stock] = world.gather({ stock: 'stock' });
    for (let i = 0; i < 3000; i++) alice.publish();
    world.clock.run(alice.latency);
    alice.reopenChannel();
    world.clock.run(5000);
    expect(alice.session!.mark).to.equal(3000);
    expect(log(stock, 'alice').slice(-1500)).to.eql(
      alice.sent.slice(-1500).map(({ serial }) => serial),
    );
  });

  it('names the forks that confirmed a flush, without waiting for a stock peer', () => {
    world.gather({ stock: 'stock' });
    missing(() => alice.publish());
    const flush = alice.flush();
    world.clock.run(500);
    expect(flush.result!.confirmed).to.have.members(['bob', 'carol']);
    expect(flush.result!.unconfirmed).to.eql(['stock']);
  });
});

import { expect } from 'chai';
import { frameSize } from '../../room/core/wire/stamp';
import { MAX_RETAINED_BYTES } from '../../room/core/limits';
import { DataDeliveryErrorReason } from '../../room/core/Failure';
import { Departure } from '../../room/core/peers/Peer';
import type { Page } from './Page';
import { World, log } from './World';
import { checkPromise } from './invariants';

describe('repair between forks', () => {
  let world: World;
  let alice: Page;
  let bob: Page;
  let carol: Page;

  async function open(maxAge = 60_000) {
    world = new World(1, { maxAge });
    [alice, bob, carol] = await world.gather({ alice: 'fork', bob: 'fork', carol: 'fork' });
  }

  /** Has the server drop for bob all that `send` publishes. */
  async function missing(send: () => void) {
    world.drop(bob, 200);
    send();
    await world.run(200);
  }

  beforeEach(() => open());

  afterEach(async () => {
    await world.run();
    checkPromise(world);
  });

  it('finds a lost last message from a sender that was never heard', async () => {
    await missing(() => alice.publish());
    await world.run(2000);
    expect(log(bob, 'alice')).to.eql([0]);
  });

  it('does not let a broadcast overtake a lost directed message', async () => {
    await missing(() => alice.publish(['bob']));
    alice.publish();
    await world.run(500);
    expect(log(bob, 'alice')).to.eql([0, 1]);
    expect(log(carol, 'alice')).to.eql([1]);
  });

  it('costs third parties only their Ack a second, among messages directed to others', async () => {
    const exchange = async () => {
      alice.publish(['bob']);
      alice.publish();
      await world.run(200);
    };
    await world.run(10_000);
    const before = world.server.control.sent;
    for (let i = 0; i < 100; i++) await exchange();
    expect(world.server.control.sent - before).to.be.at.most(2 * 20);
    expect(log(carol, 'alice')).to.have.length(100);
  });

  it('keeps the envelope within 32 bytes after messages directed to many', async () => {
    const others = Array.from({ length: 20 }, (_, i) => `guest${i}`);
    await missing(() => [...others, 'bob'].forEach((identity) => alice.publish([identity])));
    alice.publish();
    const { history, numbering } = alice.rules;
    expect(frameSize(history.get(numbering.last)!.frame)).to.be.at.most(32);
    await world.run(500);
    expect(log(bob, 'alice')).to.eql([20, 21]);
  });

  it('reports a counted gap past maxAge, and goes on', async () => {
    await open(2000);
    alice.publish();
    await world.run(500);
    world.drop(bob, 3000);
    alice.publish();
    alice.publish();
    await world.run(3000);
    alice.publish();
    await world.run(500);
    expect(log(bob, 'alice')).to.eql([0, 'gap of 2', 3]);
  });

  it('reports a gap past the retention bound, and repairs the rest', async () => {
    world.drop(bob, 20_000);
    for (let i = 0; i < 700; i++) alice.publish([], 60_000);
    await world.run(20_000);
    bob.connection.loseSignal();
    await world.run(30_000);
    const [gap, ...repaired] = log(bob, 'alice');
    expect(gap).to.equal(`gap of ${700 - repaired.length}`);
    expect(repaired.length * 60_000).to.be.within(0.95 * MAX_RETAINED_BYTES, MAX_RETAINED_BYTES);
  });

  it('reports a gap at once to a receiver that cannot ask', async () => {
    const [mute] = await world.gather({ mute: 'mute' });
    alice.publish();
    await world.run(200);
    world.drop(mute, 200);
    alice.publish();
    await world.run(200);
    alice.publish();
    await world.run(100);
    expect(log(mute, 'alice')).to.eql([0, 'gap of 1', 2]);
  });

  it('reports a gap when the sender left while the receiver was away', async () => {
    alice.publish();
    await world.run(200);
    bob.connection.goOffline(22_000);
    alice.publish();
    await world.run(10_000);
    alice.leave();
    await world.run(50_000);
    expect(log(bob, 'alice')).to.eql([0, 'gap']);
  });

  it('gives a late joiner and a reloaded page no history', async () => {
    await missing(() => alice.publish());
    bob.leave();
    const [reloaded, dave] = await world.gather({ bob: 'fork', dave: 'fork' });
    alice.publish();
    await world.run(5000);
    expect(log(reloaded, 'alice')).to.eql([1]);
    expect(log(dave, 'alice')).to.eql([1]);
  });

  it('gives a removed participant nothing from its time outside, even if it names its old SID', async () => {
    alice.publish();
    await world.run(200);
    world.server.close(bob.connection.seat!, Departure.Removed);
    alice.publish();
    await world.run(200);
    void bob.connection.restart(false);
    await world.run(4000);
    alice.publish();
    await world.run(500);
    expect(log(bob, 'alice')).to.eql([0, 'gap of 1', 2]);
  });

  it('reports a packet of a lost session only for the stock addressee', async () => {
    await world.gather({ stock: 'stock' });
    alice.connection.stall(1000);
    const [toAll, toForks] = [alice.publish(), alice.publish(['bob', 'carol'])];
    void alice.connection.restart(false);
    await world.run(30_000);
    expect(toAll.failures.map(({ reason }) => reason)).to.eql([
      DataDeliveryErrorReason.Unconfirmed,
    ]);
    expect(toAll.failures[0].identities).to.eql(['stock']);
    expect(toForks.failures).to.eql([]);
    expect(log(bob, 'alice')).to.eql([0, 1]);
  });

  it('reports it for a stock addressee that has left since, and not what was written later', async () => {
    const [stock] = await world.gather({ stock: 'stock' });
    alice.connection.stall(20_000);
    const before = alice.publish();
    stock.leave();
    await world.run(3500);
    const after = alice.publish();
    void alice.connection.restart(false);
    await world.run(30_000);
    expect(before.failures.map(({ identities }) => identities)).to.eql([['stock']]);
    expect(after.failures).to.eql([]);
  });

  it('still knows a silent fork long after missing its Hello', async () => {
    await world.run(10_000);
    world.drop(alice, 10_000);
    void bob.connection.restart(false);
    await world.run(60_000);
    alice.publish();
    const flush = alice.flush();
    await world.run(500);
    expect(flush.result!.confirmed).to.have.members(['bob', 'carol']);
  });

  it('stops taking an identity for a fork once a silent stock page holds it', async () => {
    bob.connection.goOffline(100);
    bob.leave();
    await world.gather({ bob: 'stock' });
    alice.publish();
    alice.flush();
    await world.run(30_000);
    alice.publish();
    const flush = alice.flush();
    await world.run(500);
    expect(flush.result).to.eql({ confirmed: ['carol'], unconfirmed: ['bob'] });
  });

  it('keeps the wire sequence in a flood, so that a stock peer gets its replay', async () => {
    const [stock] = await world.gather({ stock: 'stock' });
    for (let i = 0; i < 3000; i++) alice.publish();
    alice.connection.closeChannel();
    await world.run(5000);
    expect(alice.connection.seat!.mark).to.equal(3000);
    expect(log(stock, 'alice').slice(-1500)).to.eql(
      alice.sent.slice(-1500).map(({ serial }) => serial),
    );
  });

  it('names the forks that confirmed a flush, without waiting for a stock peer', async () => {
    await world.gather({ stock: 'stock' });
    await missing(() => alice.publish());
    const flush = alice.flush();
    await world.run(500);
    expect(flush.result!.confirmed).to.have.members(['bob', 'carol']);
    expect(flush.result!.unconfirmed).to.eql(['stock']);
  });

  it('raises no gap for what a sender wrote while it was hidden, and confirms none of it', async () => {
    alice.publish();
    await world.run(200);
    alice.connection.setTraits({ hidden: true });
    const hidden = alice.track();
    await world.run(4000);
    alice.connection.setTraits({ hidden: false });
    alice.publish();
    await world.run(5000);
    expect([log(bob, 'alice'), log(bob, '')]).to.eql([[0, 2], [1]]);
    expect(hidden.statuses.at(-1)).to.deep.include({ confirmed: [], done: true });
    hidden.known.length = 0;
  });

  for (const delay of [0, 4000]) {
    it(`does not repair what arrived without a name, from a sender told ${delay} ms late that it is hidden`, async () => {
      alice.publish();
      await world.run(200);
      // Each of these has a frame, and the server reads it after it has hidden the sender.
      const hidden = [alice.publish()];
      alice.connection.setTraits({ hidden: true }, delay);
      await world.run(3500);
      hidden.push(alice.track());
      await world.run(2000);
      alice.connection.setTraits({ hidden: false });
      alice.publish();
      await world.run(5000);
      expect([log(bob, 'alice'), log(bob, '')]).to.eql([
        [0, 3],
        [1, 2],
      ]);
      expect(hidden[1].statuses.at(-1)!.confirmed.includes('bob')).to.equal(delay > 0);
    });
  }

  it('does not wait for a fork that lost its permission', async () => {
    bob.permit(false);
    await world.run(4000);
    alice.publish();
    const flush = alice.flush();
    await world.run(300);
    expect(flush.result).to.eql({ confirmed: ['carol'], unconfirmed: ['bob'] });
  });

  it('reports, on leaving, what a fork has not confirmed, and names only that fork', async () => {
    world.drop(bob, 60_000);
    const message = alice.publish();
    await world.run(10_000);
    void alice.drainAndLeave();
    await world.run(2100);
    expect(message.failures.map(({ identities }) => identities)).to.eql([['bob']]);
  });

  it('reports, on leaving, what a fork lost in a rejoin that we hear of in the drain', async () => {
    world.drop(bob, 60_000);
    const message = alice.publish(['bob']);
    void alice.drainAndLeave();
    await world.run(200);
    alice.session.handle({
      type: 'departed',
      identity: 'bob',
      sid: bob.connection.seat!.sid,
      how: Departure.Left,
    });
    await world.run(2100);
    expect(message.failures.map(({ identities }) => identities)).to.eql([['bob']]);
  });

  it('lets nothing expire by default while a slow link works off the queue', async () => {
    alice.connection.seat!.uplink.rate = 250;
    for (let i = 0; i < 1300; i++) alice.publish([], 15_000);
    await world.run(100_000);
    expect(log(bob, 'alice')).to.have.length(1300);
  });

  it('confirms a message whose signal fires just after it was written', async () => {
    const message = alice.track(['bob']);
    message.abort!();
    await world.run(500);
    expect(message.statuses.at(-1)).to.deep.include({ state: 'accepted', confirmed: ['bob'] });
  });

  it('goes on writing while only signalling is lost', async () => {
    alice.connection.loseSignal(12_000);
    await world.run(600);
    alice.publish();
    await world.run(500);
    expect(log(bob, 'alice')).to.eql([0]);
  });
});

import { expect } from 'chai';
import { HANDLER_WAIT } from '../../room/core/limits';
import { log } from './World';
import { censor, copies, lastStatus, scenario, times, told } from './scenario';

const FILE = { messageId: 'file' };
const BOB = { confirmed: ['bob'], unconfirmed: [] };
const NOT_BOB = { confirmed: [], unconfirmed: ['bob'] };

describe('a stream is confirmed', () => {
  scenario('only once a late handler has read it', async (world, alice, bob) => {
    bob.setHandler(false);
    const stream = alice.stream();
    await world.run(HANDLER_WAIT - 500);
    expect(lastStatus(stream)).to.deep.include({ state: 'accepted', pending: ['bob'] });
    bob.setHandler(true);
    await world.run(200);
    expect(lastStatus(stream)).to.deep.include({ ...BOB, done: true });
  });

  for (const [cause, { options = {}, before }] of Object.entries({
    'its handler comes too late': { before: (bob) => bob.setHandler(false) },
    'it outgrows the waiting room': {
      options: { chunks: 150, size: 60_000 },
      before: (bob, world) => {
        bob.setHandler(false);
        world.clock.after(4000, () => bob.setHandler(true));
      },
    },
    'too many are open': { before: (bob) => (bob.readers.maxOpen = 0) },
  })) {
    scenario(`not if ${cause}: it is reported, and a resend arrives`, async (world, alice, bob) => {
      before(bob, world);
      const first = alice.stream([], { ...FILE, ...options });
      await world.run(10_000);
      expect([told(first), first.released]).to.eql(['bob', true]);
      expect(lastStatus(first)).to.deep.include(NOT_BOB);
      bob.setHandler(true);
      bob.readers.maxOpen = 500;
      const second = alice.stream([], { ...FILE, ...options });
      await world.run(10_000);
      expect([copies(world, bob, second), lastStatus(second)!.confirmed]).to.eql([1, ['bob']]);
    });
  }

  scenario('though a file overflows the room that it waits in', async (world, alice, bob) => {
    bob.setHandler(false);
    const [greeting, file] = [alice.stream(), alice.stream([], { chunks: 150, size: 60_000 })];
    await world.run(3000);
    bob.setHandler(true);
    await world.run(3000);
    expect([lastStatus(greeting)!.confirmed, told(file)]).to.eql([['bob'], 'bob']);
  });

  scenario('exactly if it is among those under the cap', async (world, alice, bob) => {
    const writers = times(800, () => alice.write());
    await world.run(1000);
    writers.forEach(({ close }) => close());
    await world.run(10_000);
    const outcomes = writers.map(({ first }) => told(first) ?? lastStatus(first)!.confirmed.length);
    expect(outcomes).to.eql([...times(500, () => 1), ...times(300, () => 'bob')]);
    expect(log(bob, 'alice')).to.have.length(2 * 500);
  });

  scenario('not without its attachments', async (world, alice, bob) => {
    alice.connection.seat!.uplink.rate = 10;
    const stream = alice.stream([], { attachments: 1 });
    await world.run(300);
    bob.setHandler(false);
    await world.run(10_000);
    expect([told(stream), lastStatus(stream)!.confirmed]).to.eql(['bob', []]);
  });

  scenario('not if it is dropped after its sender left, which is a gap', async (world, a, bob) => {
    bob.setHandler(false);
    a.stream();
    await world.run(100);
    await Promise.all([a.drainAndLeave(), world.run(10_000)]);
    expect(log(bob, 'alice')).to.eql(['gap']);
  });
});

describe('a message is not confirmed', () => {
  scenario(
    'if it could not be decrypted',
    async (world, alice, bob) => {
      bob.setKey('wrong');
      const message = alice.track();
      await world.run(2000);
      expect([lastStatus(message)!.unconfirmed, told(message)]).to.eql([['bob'], undefined]);
    },
    { isEncrypted: true },
  );

  scenario(
    'if a chunk is lost while it waits for its handler',
    async (world, alice, bob) => {
      bob.setHandler(false);
      censor(bob, [1]);
      const stream = alice.stream();
      await world.run(4000);
      bob.setHandler(true);
      await world.run(2000);
      expect([log(bob, 'alice'), lastStatus(stream)!.confirmed]).to.eql([['gap of 1'], []]);
    },
    { maxAge: 1000 },
  );

  scenario('by the Ack of a later one, if it went without a frame', async (world, alice) => {
    alice.connection.stall(1000);
    alice.connection.setTraits({ hidden: true });
    const bare = alice.publish();
    alice.connection.setTraits({ hidden: false });
    const framed = alice.publish();
    void alice.connection.restart(false);
    await world.run(30_000);
    expect([told(bare), told(framed)]).to.eql(['bob', undefined]);
  });
});

describe('a flush', () => {
  scenario('covers a file that is still being read', async (world, alice, bob) => {
    alice.connection.seat!.uplink.rate = 500;
    const file = alice.stream([], { ...FILE, chunks: 60, size: 15_000 });
    const flush = alice.flush();
    while (!flush.result) await world.run(10);
    expect(copies(world, bob, file)).to.equal(1);
  });

  scenario('does not hold our own time offline against a fork', async (world, alice) => {
    alice.connection.goOffline(12_000);
    alice.publish();
    const flush = alice.flush();
    await world.run(1000);
    void alice.connection.restart(false);
    await world.run(60_000);
    expect(flush.result).to.eql(BOB);
  });

  scenario('waits for a message in doubt, and is rejected with it', async (world, alice, bob) => {
    world.drop(bob, 60_000);
    alice.connection.stall(1000);
    const [message, flush] = [alice.publish(), alice.flush()];
    void alice.connection.restart(false);
    await world.run(40_000);
    expect([told(message), !!flush.rejection]).to.eql(['bob', true]);
  });

  scenario("does not confirm one who joined after a stream's header", async (world, alice) => {
    const writer = alice.write();
    await world.run(100);
    await world.gather({ carol: 'fork' });
    writer.write();
    writer.close();
    const flush = alice.flush();
    await world.run(2000);
    expect(flush.result).to.eql({ confirmed: ['bob'], unconfirmed: ['carol'] });
    expect(told(writer.first)).to.equal(undefined);
  });

  scenario('repeats its verdict until something new is sent', async (world, alice, bob) => {
    bob.readers.maxOpen = 0;
    for (const send of [() => alice.stream(), () => {}, () => alice.publish(), () => {}]) {
      send();
      alice.flush();
      await world.run(2000);
    }
    expect(alice.flushes.map(({ result }) => result)).to.eql([NOT_BOB, NOT_BOB, BOB, BOB]);
  });

  scenario('waits for a peer that reads slowly but steadily', async (world, alice, bob) => {
    bob.connection.seat!.downlink.rate = 20;
    times(80, () => alice.publish([], 10_000));
    const flush = alice.flush();
    await world.run(60_000);
    expect(flush.result).to.eql(BOB);
    expect(flush.settledAt! - flush.calledAt).to.be.above(35_000);
  });

  scenario('does not confirm what went without a frame', async (world, alice, bob) => {
    alice.publish();
    await world.run(100);
    alice.connection.setTraits({ hidden: true });
    world.drop(bob, 100);
    const lost = alice.track();
    alice.connection.setTraits({ hidden: false });
    await world.run(200);
    alice.publish();
    const flush = alice.flush();
    await world.run(5000);
    expect([flush.result, lastStatus(lost)!.confirmed]).to.eql([NOT_BOB, []]);
    [lost.known.length, lost.present.length] = [0, 0];
  });

  scenario('is rejected for a message that fails while it waits', async (world, alice) => {
    alice.connection.goOffline(3000);
    await world.run(600);
    const [message, flush] = [alice.track(), alice.flush()];
    await world.run(100);
    message.abort!();
    await world.run(100);
    expect([told(message), !!flush.rejection]).to.eql(['Aborted', true]);
  });
});

describe('a message id', () => {
  scenario(
    'is forgotten if a whole attachment was lost',
    async (world, alice, bob) => {
      censor(bob, [4, 5, 6, 7]);
      const send = () => alice.stream([], { ...FILE, attachments: 2 });
      const first = send();
      await world.run(10_000);
      send();
      await world.run(1000);
      expect([lastStatus(first)!.confirmed, copies(world, bob, first)]).to.eql([[], 1]);
    },
    { maxAge: 1000 },
  );

  scenario('is a repeat after a reload only with the same content', async (world, alice, bob) => {
    alice.track([], 'line-0', 1);
    await world.run(1000);
    alice.unload();
    const [reloaded] = await world.gather({ alice: 'fork' });
    const tries = [reloaded.track([], 'line-0', 1), reloaded.track([], 'line-0', 2)];
    await world.run(1000);
    expect(log(bob, 'alice')).to.eql([0, 2]);
    expect(tries.map((each) => lastStatus(each)!.confirmed)).to.eql([['bob'], ['bob']]);
  });

  scenario('brings one copy of two sends that overlap', async (world, alice, bob) => {
    const tries = times(2, () => alice.stream([], { ...FILE, chunks: 20, size: 15_000 }));
    await world.run(5000);
    expect(log(bob, 'alice')).to.have.length(22);
    expect(tries.map((each) => lastStatus(each)!.confirmed)).to.eql([['bob'], ['bob']]);
  });

  scenario('is forgotten with a stream that broke', async (world, alice, bob) => {
    const options = { ...FILE, attachments: 1, chunks: 40, size: 15_000 };
    alice.connection.seat!.uplink.rate = 1000;
    const first = alice.stream([], options);
    await world.run(30);
    first.abort!();
    await world.run(5000);
    const second = alice.stream([], options);
    await world.run(5000);
    expect([told(first), copies(world, bob, second)]).to.eql(['Aborted', 1]);
  });
});

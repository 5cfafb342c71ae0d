import { expect } from 'chai';
import { Departure } from '../../room/core/peers/Peer';
import type { Sent } from './Member';
import { World, log } from './World';
import { checkPromise } from './invariants';

const lastStatus = ({ statuses }: Sent) => statuses.at(-1);

describe('the status of a message', () => {
  let world: World;

  beforeEach(() => (world = new World()));

  afterEach(async () => {
    await world.run();
    checkPromise(world);
  });

  it('does not confirm a stream whose reader gave up on us, but all around it', async () => {
    const [alice, bob] = await world.gather({ alice: 'fork', bob: 'fork' });
    const { connection } = alice;
    const before = alice.track();
    connection.seat!.uplink.rate = 10;
    const stream = alice.stream();
    await world.run(300);
    world.server.close(connection.seat!, Departure.Left);
    connection.goOffline(9000);
    const after = alice.track();
    await world.run(60_000);

    expect(bob.broken.size).to.equal(1);
    expect([before, stream, after].map((each) => lastStatus(each)!.confirmed)).to.eql([
      ['bob'],
      [],
      ['bob'],
    ]);
  });

  it('confirms a fork that joined while we were away', async () => {
    const [alice] = await world.gather({ alice: 'fork' });
    const { connection } = alice;
    world.server.close(connection.seat!, Departure.Lost);
    connection.unsignalledUntil = world.clock.now() + 8000;
    void connection.restart(false, 700);
    await world.gather({ bob: 'fork' });
    const [message, flush] = [alice.track(), alice.flush()];
    await world.run(40_000);

    expect([lastStatus(message)!.confirmed, flush.result!.confirmed]).to.eql([['bob'], ['bob']]);
  });

  it('confirms a fork that reloaded while we were away', async () => {
    const [alice, oldPage] = await world.gather({ alice: 'fork', bob: 'fork' });
    alice.connection.goOffline(25_000);
    await world.run(6000);
    oldPage.leave();
    await world.run(1000);
    const [bob] = await world.gather({ bob: 'fork' });
    const message = alice.track(['bob']);
    await world.run(60_000);

    expect(log(bob, 'alice')).to.eql([0]);
    expect(lastStatus(message)!.confirmed).to.eql(['bob']);
  });

  it("is not accepted on a fork's repair, while a stock peer may lack it", async () => {
    const kinds = { alice: 'fork', bob: 'fork', carol: 'fork', dave: 'stock' } as const;
    const [alice, , carol] = await world.gather(kinds);
    alice.connection.stall(5000);
    const message = alice.track();
    await world.run(50);
    carol.connection.goOffline(10_000);
    void alice.connection.restart(false);
    await world.run(60_000);

    const states = new Set(message.statuses.map(({ state }) => state));
    expect([...states]).to.eql(['queued', 'written', 'failed']);
  });
});

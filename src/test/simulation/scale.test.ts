import { expect } from 'chai';
import type { Kind } from './Member';
import type { Page } from './Page';
import { World, log } from './World';
import { checkNothingLost } from './invariants';

const SPEAKERS = 5;

/** A quiet room of forks, in which the first few have said something. */
async function crowd(size: number, speakers = SPEAKERS) {
  const world = new World();
  const kinds = Array.from({ length: size }, (_, i): [string, Kind] => [`p${i}`, 'fork']);
  const pages = await world.gather(Object.fromEntries(kinds));
  const speak = () => pages.slice(0, speakers).forEach((page) => page.publish());
  await world.run(10_000);

  /** The control packets that clients send because of `act`, until all tips have been repeated. */
  const cost = async (act: () => void) => {
    const before = world.server.control.sent;
    act();
    await world.run(50_000);
    return world.server.control.sent - before;
  };
  return { world, pages, speak, cost };
}

for (const size of [30, 100, 300]) {
  describe(`a room of ${size} forks, ${SPEAKERS} of them senders`, () => {
    let room: Awaited<ReturnType<typeof crowd>>;
    let speaker: Page;
    let listener: Page;
    const note = (what: string, packets: number) =>
      console.log(`      ${what}: ${packets} control packets`);

    before(async () => {
      room = await crowd(size);
      [speaker, listener] = [room.pages[0], room.pages.at(-1)!];
    });

    it('spends four tips, and an Ack of each receiver, on any number of broadcasts', async () => {
      const packets = await room.cost(() => {
        for (let i = 0; i < 100; i++) speaker.publish();
      });
      expect(packets).to.equal(4 + size - 1);
      expect(log(listener, 'p0')).to.have.length(100);
    });

    it("spends packets in proportion to the room on a sender's rejoin", async () => {
      await room.cost(room.speak);
      const packets = await room.cost(() => {
        speaker.connection.stall(1000);
        speaker.publish();
        void speaker.connection.restart(false);
      });
      note("a sender's rejoin", packets);
      expect(packets).to.be.at.most(2 * size + 30);
      expect(log(listener, 'p0')).to.have.length(102);
      expect(speaker.sent.at(-1)!.failures).to.eql([]);
    });

    it("spends packets in proportion to the senders on a listener's rejoin", async () => {
      const packets = await room.cost(() => {
        room.speak();
        void listener.connection.restart(false, 3000);
      });
      note("a listener's rejoin", packets);
      expect(packets - SPEAKERS * (size - 1), 'beside the Acks').to.be.at.most(10 * SPEAKERS + 3);
      expect(log(listener, 'p1')).to.have.length(2);
    });

    it('spends packets in proportion to the room times its senders on a server restart', async () => {
      const packets = await room.cost(() => {
        room.speak();
        room.world.server.crash(1000);
      });
      note('a server restart', packets);
      expect(packets).to.be.at.most(size * (2 * SPEAKERS + 3) + 25 * SPEAKERS);
      expect(log(listener, 'p1')).to.have.length(3);
    });
  });
}

for (const size of [30, 100]) {
  describe(`a server restart in a room of ${size} forks that have all sent`, () => {
    for (const [lost, perPair] of Object.entries({ nothing: 0, 'a message of each': 2 })) {
      it(`costs ${perPair} packets per pair and a few per fork, if ${lost} is lost`, async () => {
        const { world, speak, cost } = await crowd(size, size);
        await cost(speak);
        const packets = await cost(() => {
          if (perPair) speak();
          world.server.crash(1000);
        });
        console.log(`      ${packets} control packets`);
        expect(packets).to.be.at.most(size * (perPair * size + 25));
        checkNothingLost(world);
      });
    }
  });
}

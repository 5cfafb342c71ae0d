import { expect } from 'chai';
import type { Page, PageKind } from './Page';
import { World, log } from './World';

const SPEAKERS = 5;

/** A quiet room of forks, in which the first few have said something. */
function crowd(size: number) {
  const world = new World();
  const kinds = Array.from({ length: size }, (_, i): [string, PageKind] => [`p${i}`, 'fork']);
  const pages = world.gather(Object.fromEntries(kinds));
  const speak = () => pages.slice(0, SPEAKERS).forEach((page) => page.publish());
  world.clock.run(10_000, Infinity);

  /** The control packets that clients send because of `act`, until all tips have been repeated. */
  const cost = (act: () => void) => {
    const before = world.server.control.sent;
    act();
    world.clock.run(50_000, Infinity);
    return world.server.control.sent - before;
  };
  return { world, pages, speak, cost };
}

for (const size of [10, 100, 1000]) {
  describe(`a room of ${size} forks, ${SPEAKERS} of them senders`, () => {
    let room: ReturnType<typeof crowd>;
    let speaker: Page;
    let listener: Page;
    const note = (what: string, packets: number) =>
      console.log(`      ${what}: ${packets} control packets`);

    before(() => {
      room = crowd(size);
      [speaker, listener] = [room.pages[0], room.pages.at(-1)!];
    });

    it('spends four control packets on any number of broadcasts', () => {
      const packets = room.cost(() => {
        for (let i = 0; i < 100; i++) speaker.publish();
      });
      expect(packets).to.equal(4);
      expect(log(listener, 'p0')).to.have.length(100);
    });

    it("spends packets in proportion to the room on a sender's rejoin", () => {
      room.cost(room.speak);
      const packets = room.cost(() => {
        speaker.stall(1000);
        speaker.publish();
        speaker.rejoin(false);
      });
      note("a sender's rejoin", packets);
      expect(packets).to.be.at.most(5 * size + 30);
      expect(log(listener, 'p0')).to.have.length(102);
      expect(speaker.sent.at(-1)!.failures).to.eql([]);
    });

    it("spends packets in proportion to the senders on a listener's rejoin", () => {
      const packets = room.cost(() => {
        room.speak();
        listener.rejoin(false, 3000);
      });
      note("a listener's rejoin", packets);
      expect(packets).to.be.at.most(10 * SPEAKERS + 3);
      expect(log(listener, 'p1')).to.have.length(2);
    });

    it('spends packets in proportion to the room times its senders on a server restart', () => {
      const packets = room.cost(() => {
        room.speak();
        room.world.server.crash(1000);
      });
      note('a server restart', packets);
      expect(packets).to.be.at.most(size * (6 * SPEAKERS + 3));
      expect(log(listener, 'p1')).to.have.length(3);
    });
  });
}

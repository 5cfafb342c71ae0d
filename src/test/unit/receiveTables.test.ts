import { expect } from 'chai';
import fc from 'fast-check';
import { Role } from '../../room/core/Message';
import { MAX_IDS, MAX_IDS_PER_SENDER, REMEMBER_IDS } from '../../room/core/limits';
import { MAX_RANGES, Ranges, touches } from '../../room/core/wire/Ranges';
import { Part } from '../../room/core/wire/messageId';
import { Deduplicator } from '../../room/session/Deduplicator';

const ROLES = [Role.Whole, Role.Header, Role.Header, Role.Trailer];

/** Offers a packet with an id, and says whether it was dropped as a repeat. */
function offer(
  deduplicator: Deduplicator,
  identity: string,
  id: number,
  part: Part,
  more = {} as any,
) {
  const { now = 0, isTaken = true, digest = 0 } = more;
  const packet = { identity, role: ROLES[part], streamId: 's', digest, frame: { id, part } } as any;
  if (deduplicator.isRepeat(packet, now)) return true;
  deduplicator.note(packet, isTaken, now);
  return false;
}

describe('Ranges', () => {
  it('never misses a lost number, and claims no other until it is full', () => {
    const ranges = fc.array(fc.tuple(fc.nat(400), fc.nat(3)), { maxLength: 100, size: 'max' });
    const property = fc.property(ranges, (all) => {
      const holes = new Ranges();
      all.forEach(([after, length]) => holes.add(after, after + length));
      expect(holes.list.length).to.be.at.most(2 * MAX_RANGES);
      for (let n = 1; n < 405; n++) {
        const isLost = all.some(([after, length]) => n > after && n <= after + length);
        if (isLost || all.length <= MAX_RANGES)
          expect(touches(holes.list, n - 1, n)).to.equal(isLost);
      }
    });
    fc.assert(property, { seed: 1 });
  });
});

describe('Deduplicator', () => {
  it('drops an id from the same identity only, until it is too old', () => {
    const deduplicator = new Deduplicator();
    const take = (identity: string, now = 0) =>
      offer(deduplicator, identity, 1, Part.Whole, { now });
    expect([take('a'), take('b'), take('a', REMEMBER_IDS - 1), take('a', REMEMBER_IDS)]).to.eql([
      false,
      false,
      true,
      false,
    ]);
  });

  it('remembers a stream only once all of it has arrived', () => {
    const deduplicator = new Deduplicator();
    const take = (part: Part) => offer(deduplicator, 'a', 1, part);
    take(Part.First);
    deduplicator.interrupt('a', 0);
    expect([Part.Further, Part.Last, Part.First, Part.Last].map(take)).not.to.include(true);
    expect([Part.First, Part.Further].map(take)).to.eql([true, true]);
  });

  it('remembers nothing that the app did not get, and takes other content for another message', () => {
    const deduplicator = new Deduplicator();
    const take = (more) => offer(deduplicator, 'a', 7, Part.Whole, more);
    expect([{ isTaken: false }, {}, { digest: 1 }, {}].map(take)).to.eql([
      false,
      false,
      false,
      true,
    ]);
  });

  it("keeps within its bounds, and one sender's flood costs no other its ids", () => {
    const deduplicator = new Deduplicator();
    const flood = (identity: string, count: number) => {
      for (let id = 1; id <= count; id++) offer(deduplicator, identity, id, Part.Whole);
    };
    flood('a', 1);
    flood('mallory', 3 * MAX_IDS_PER_SENDER);
    expect(deduplicator['count']).to.equal(MAX_IDS_PER_SENDER + 1);
    expect(offer(deduplicator, 'a', 1, Part.Whole)).to.equal(true);
    for (let i = 0; i < 25; i++) flood(`guest${i}`, MAX_IDS_PER_SENDER);
    expect(deduplicator['count']).to.be.within(MAX_IDS / 2, MAX_IDS);
  });
});

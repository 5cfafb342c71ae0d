import { expect } from 'chai';
import fc from 'fast-check';
import {
  HANDLER_WAIT,
  MAX_HOLES,
  MAX_IDS,
  MAX_IDS_PER_SENDER,
  MAX_UNCLAIMED_BYTES,
  REMEMBER_IDS,
} from '../../room/core/limits';
import { Repeats } from '../../room/core/receive/Repeats';
import { Unclaimed } from '../../room/core/receive/Unclaimed';
import { Holes } from '../../room/core/wire/Holes';
import { Part } from '../../room/core/wire/messageId';

describe('Holes', () => {
  it('never misses a lost number, and claims no other until it is full', () => {
    const ranges = fc.array(fc.tuple(fc.nat(400), fc.nat(3)), { maxLength: 100, size: 'max' });
    const property = fc.property(ranges, (all) => {
      const holes = new Holes();
      all.forEach(([after, length]) => holes.add(after, after + length));
      expect(holes.toList().length).to.be.at.most(2 * MAX_HOLES);
      for (let n = 1; n < 405; n++) {
        const isLost = all.some(([after, length]) => n > after && n <= after + length);
        if (isLost || all.length <= MAX_HOLES) expect(holes.touches(n - 1, n)).to.equal(isLost);
      }
    });
    fc.assert(property, { seed: 1 });
  });
});

describe('Repeats', () => {
  it('drops an id from the same identity only, until it is too old', () => {
    const repeats = new Repeats();
    const take = (identity: string, now = 0) => repeats.isRepeat(identity, 1, Part.Whole, now);
    expect([take('a'), take('b'), take('a', REMEMBER_IDS - 1), take('a', REMEMBER_IDS)]).to.eql([
      false,
      false,
      true,
      false,
    ]);
  });

  it('remembers a stream only once all of it has arrived', () => {
    const repeats = new Repeats();
    const take = (part: Part) => repeats.isRepeat('a', 1, part, 0);
    take(Part.First);
    repeats.interrupt('a');
    expect([Part.Further, Part.Last, Part.First, Part.Last].map(take)).not.to.include(true);
    expect([Part.First, Part.Further].map(take)).to.eql([true, true]);
  });

  it("keeps within its bounds, and one sender's flood costs no other its ids", () => {
    const repeats = new Repeats();
    const flood = (identity: string, count: number) => {
      for (let id = 1; id <= count; id++) repeats.isRepeat(identity, id, Part.Whole, 0);
    };
    flood('a', 1);
    flood('mallory', 3 * MAX_IDS_PER_SENDER);
    expect(repeats['count']).to.equal(MAX_IDS_PER_SENDER + 1);
    expect(repeats.isRepeat('a', 1, Part.Whole, 0)).to.equal(true);
    for (let i = 0; i < 25; i++) flood(`guest${i}`, MAX_IDS_PER_SENDER);
    expect(repeats['count']).to.be.within(MAX_IDS / 2, MAX_IDS);
  });
});

describe('Unclaimed', () => {
  function waiting() {
    const dropped: string[] = [];
    const unclaimed = new Unclaimed<string>(({ id }) => dropped.push(id));
    const open = (id: string, handler: string, now = 0, size = 10) => {
      unclaimed.open(id, 'agent', handler, now);
      unclaimed.add(id, `${id} header`, size);
    };
    return {
      unclaimed,
      dropped,
      open,
      claim: (handler: string) => unclaimed.claim(handler).flatMap(({ items }) => items),
    };
  }

  it('gives a handler its own streams, in order, if they are not too old', () => {
    const { unclaimed, open, claim } = waiting();
    open('old', 'text');
    open('a', 'text', 1);
    open('other', 'file', 1);
    open('b', 'text', 1);
    unclaimed.add('a', 'a chunk', 10);
    unclaimed.expire(HANDLER_WAIT);
    expect(claim('text')).to.eql(['a header', 'a chunk', 'b header']);
    expect(claim('text')).to.eql([]);
  });

  it('drops the largest stream when it is full', () => {
    const { dropped, open, claim } = waiting();
    open('file', 'file', 0, MAX_UNCLAIMED_BYTES - 500);
    open('greeting', 'text');
    expect(dropped).to.eql(['file']);
    expect(claim('text')).to.eql(['greeting header']);
  });
});

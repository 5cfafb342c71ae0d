import { expect } from 'chai';
import { Acquaintance, Gate, Hold } from '../../room/core/receive/Gate';
import { MAX_HELD_BYTES_PER_SENDER, SENDER_WAIT } from '../../room/core/limits';

describe('Gate', () => {
  let now: number;
  let stranger: Acquaintance;
  let known: Set<string>;
  let gate: Gate<{ identity: string; sid: string; size: number; hold: Hold; name: string }>;

  function add(
    name: string,
    hold: Hold,
    { identity = 'new', sid = `PA_${identity}`, size = 10 } = {} as any,
  ) {
    const item = { name, hold, identity, sid, size };
    gate.add(item);
    return item;
  }

  function release() {
    const names: string[] = [];
    for (let item; (item = gate.take());) names.push(item.name);
    return names;
  }

  beforeEach(() => {
    now = 0;
    stranger = Acquaintance.Awaited;
    known = new Set(['old']);
    gate = new Gate({
      now: () => now,
      log: () => {},
      acquaintance: (identity, sid) =>
        known.has(identity) || known.has(sid) ? Acquaintance.Settled : stranger,
      gaveUp: (sid) => known.add(sid),
    });
  });

  it("holds a newcomer's messages in order, and nobody else's", () => {
    add('header', Hold.ForSender);
    add('chunk', Hold.InLine);
    add('other', Hold.ForSender, { identity: 'old' });
    expect(release()).to.eql(['other']);
    known.add('new');
    expect(release()).to.eql(['header', 'chunk']);
    expect(gate.bytes).to.equal(0);
  });

  it('gives up on a name once, not for every message', () => {
    add('first', Hold.ForSender);
    expect(release()).to.eql([]);
    now = SENDER_WAIT - 1;
    expect(release()).to.eql([]);
    now += 1;
    expect(release()).to.eql(['first']);
    add('second', Hold.ForSender);
    expect(release()).to.eql(['second']);
  });

  it('does not give up while the room is still reconnecting', () => {
    stranger = Acquaintance.Deferred;
    add('first', Hold.ForSender);
    add('rpc', Hold.InLine);
    for (; now < 3 * SENDER_WAIT; now += SENDER_WAIT) expect(release()).to.eql([]);
    known.add('new');
    expect(release()).to.eql(['first', 'rpc']);
  });

  it('keeps the order while an earlier packet is being decrypted', () => {
    const slow = add('slow', Hold.Encrypted, { identity: 'old' });
    add('rpc', Hold.InLine, { identity: 'old' });
    expect(release()).to.eql([]);
    slow.hold = Hold.ForSender;
    expect(release()).to.eql(['slow', 'rpc']);
  });

  it("keeps an agent's chunks behind a header that it sent in another's name", () => {
    add('header', Hold.ForSender, { identity: 'user', sid: 'PA_agent' });
    add('chunk', Hold.InLine, { identity: 'agent' });
    expect(release()).to.eql([]);
  });

  it('delivers without a name rather than hold more than its bound', () => {
    const size = MAX_HELD_BYTES_PER_SENDER * 0.4;
    ['a', 'b', 'c'].forEach((name) => add(name, Hold.ForSender, { size }));
    expect(release()).to.eql(['a']);
  });
});

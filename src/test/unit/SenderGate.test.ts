import { expect } from 'chai';
import { Hold, SenderGate } from '../../room/delivery/SenderGate';
import { MAX_HELD_BYTES_PER_SENDER, SENDER_WAIT } from '../../room/delivery/limits';

describe('SenderGate', () => {
  let now: number;
  let known: Set<string>;
  let gate: SenderGate<{ identity: string; sid: string; size: number; hold: Hold; name: string }>;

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
    known = new Set(['old']);
    gate = new SenderGate({
      now: () => now,
      isKnown: (identity, sid) => known.has(identity) || known.has(sid),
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
    now = SENDER_WAIT - 1;
    expect(release()).to.eql([]);
    now += 1;
    expect(release()).to.eql(['first']);
    add('second', Hold.ForSender);
    expect(release()).to.eql(['second']);
  });

  it('lets an RPC take along what is before it, but not what follows', () => {
    add('before', Hold.ForSender);
    add('rpc', Hold.Never);
    add('after', Hold.ForSender);
    expect(release()).to.eql(['before', 'rpc']);
  });

  it('keeps the order while an earlier packet is being decrypted', () => {
    const slow = add('slow', Hold.Pending, { identity: 'old' });
    add('rpc', Hold.Never, { identity: 'old' });
    expect(release()).to.eql([]);
    gate.classify(slow, Hold.ForSender);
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

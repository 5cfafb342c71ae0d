// python/tests/test_copies.py has the same cases.
import { expect } from 'chai';
import { LinkForm } from '../../room/link/frame';
import { Page } from './Page';
import { CLIENT_INITIATED, alice, begin, finish, got, pass, read, room, useScene } from './scene';

const plain = (text) => room.data('alice', Buffer.from(text));

/** With another agent in the room, what comes in a page's name need not be the page's. */
const AGENT = 4;

describe('A plain packet from a linked page', () => {
  useScene();

  it('takes one copy of a broadcast, and all that a reloaded page sends before its link', async () => {
    read('t');
    room.data('alice', Buffer.from('both'));
    alice.name('both');
    alice.text('t', 'twin', 'link', { form: LinkForm.Copy });
    room.stream('alice', 't', 'twin');
    await pass();
    room.pages.delete('alice');
    room.data('alice', Buffer.from('new page'));
    room.unlist('alice');
    new Page(room, 'alice');
    await pass();
    room.stream('alice', 't', 'overtaken');
    await pass(150);
    expect(got).to.eql(['both', 'link', 'new page', 'plain overtaken']);
  });

  it('waits for its name, which gives it its place in the order', async () => {
    plain('second');
    await pass(50);
    expect(got).to.eql([]);
    alice.link.isExpecting = true;
    alice.send('user', { payload: Buffer.from('first') });
    alice.link.isExpecting = false;
    alice.name('second');
    await pass(5000);
    expect([got, alice.outcomes]).to.eql([['first', 'second'], { second: true }]);
  });

  it('is delivered soon if it is never named, and ahead of what the link brings next', async () => {
    plain('alone');
    await pass(150);
    expect(got).to.eql(['alone']);
    plain('older');
    alice.send('user', { payload: Buffer.from('newer') });
    expect(got).to.eql(['alone', 'older', 'newer']);
  });

  it('comes once if it is named after its wait has run out', async () => {
    room.list('scribe', AGENT);
    alice.isOnline = false;
    plain('slow');
    alice.name('slow');
    await pass(2100);
    expect(got).to.eql(['slow']);
    alice.isOnline = true;
    await pass(2000);
    expect([got, alice.outcomes]).to.eql([['slow'], { slow: true }]);
  });

  it('is not confirmed by a late name if nobody listened', async () => {
    room.list('scribe', AGENT);
    room.removeAllListeners('dataReceived');
    alice.isOnline = false;
    plain('slow');
    alice.name('slow');
    await pass(2100);
    alice.isOnline = true;
    await pass(2000);
    expect(alice.outcomes).to.eql({ slow: false });
  });

  it('is held for as long as the link owes something earlier', async () => {
    alice.link.isExpecting = true;
    alice.send('user', { payload: Buffer.from('first') });
    alice.isOnline = false;
    plain('second');
    await pass(30_000);
    expect(got).to.eql(['first']);
    Object.assign(alice, { isOnline: true }).link.isExpecting = false;
    await pass(1100);
    expect(got).to.eql(['first', 'second']);
  });

  it('comes once, with its sender, if it came while the room did not list that', async () => {
    const senders: string[] = [];
    room.on('dataReceived', (_, from) => senders.push(from?.identity));
    room.unlist('alice');
    plain('rejoining');
    alice.name('rejoining');
    await pass(3000);
    room.list('alice');
    await pass(3000);
    expect([got, senders]).to.eql([['rejoining'], ['alice']]);
  });

  it("holds a backend's packet only while a page is not listed, and for half a second", async () => {
    room.data('', Buffer.from('at once'));
    expect(got).to.eql(['at once']);
    alice.isOnline = false;
    room.unlist('alice');
    room.data('', Buffer.from('soon'));
    await pass(510);
    expect(got).to.eql(['at once', 'soon']);
  });

  it('is not held if it is lossy, or from a peer with no link', async () => {
    room.list('stock');
    room.data('stock', Buffer.from('stock'));
    room.emit('dataReceived', Buffer.from('lossy'), room.remoteParticipants.get('alice'), 0);
    expect(got).to.eql(['stock', 'lossy']);
  });

  it('comes once for each send of the same bytes, whichever copies come and in whatever order', async () => {
    // `p` is a plain copy, `n` a name, and `.` a pause.
    const sends = { pnpn: 2, ppnn: 2, nnpp: 2, npn: 2, 'p.pn': 2, 'p.n': 2, 'pn.p': 2, pppn: 3 };
    for (const [steps, count] of Object.entries(sends)) {
      await begin();
      for (const [at, step] of [...steps].entries()) {
        alice.link.isExpecting = step === 'n' && steps[at + 1] === 'n';
        if (step === 'p') plain('same');
        else if (step === 'n') alice.name('same');
        else await pass(500);
      }
      await pass(5000);
      expect(got, steps).to.have.length(count);
    }
  });

  it('is delivered if its link ends before it is named', async () => {
    alice.isOnline = false;
    plain('last words');
    room.unlist('alice', CLIENT_INITIATED);
    await finish(room.disconnect());
    expect(got).to.eql(['last words']);
  });

  it("is delivered if it is a stream that another sent in the page's name", async () => {
    read('t');
    room.stream('alice', 't', 'transcript');
    await pass(150);
    expect(got).to.eql(['plain transcript']);
  });

  it('comes once if it is a stream that is named after its wait has run out', async () => {
    room.list('scribe', AGENT);
    read('t');
    alice.isOnline = false;
    for (const id of ['whole', 'open']) room.stream('alice', 't', id);
    alice.text('t', 'whole', 'x', { form: LinkForm.Copy });
    alice.text('t', 'open', undefined, { form: LinkForm.Header, stream: 1 });
    await pass(2100);
    alice.isOnline = true;
    await pass(2000);
    expect([got, alice.outcomes]).to.eql([
      ['plain whole', 'plain open'],
      { whole: true, open: false },
    ]);
  });

  for (const hasHandler of [true, false]) {
    it(`is ${hasHandler ? 'confirmed at' : 'refused without'} its handler, if it is chat that was named late`, async () => {
      room.list('scribe', AGENT);
      alice.isOnline = false;
      room.stream('alice', 'lk.chat', 'line');
      alice.text('lk.chat', 'line', 'x', { form: LinkForm.Copy });
      await pass(2100);
      alice.isOnline = true;
      await pass(2000);
      expect(alice.outcomes).to.eql({});
      if (hasHandler) read('lk.chat');
      await pass(30_000);
      expect([got, alice.outcomes]).to.eql([
        hasHandler ? ['plain line'] : [],
        { line: hasHandler },
      ]);
    });
  }

  it('is not taken for the lost copy of a name that came half a minute before', async () => {
    alice.name('same');
    await pass(30_100);
    plain('same');
    await pass(150);
    expect(got).to.eql(['same', 'same']);
  });
});

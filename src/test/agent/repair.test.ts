// python/tests/test_repair.py has the same cases.
import { expect } from 'chai';
import { LinkFlag, LinkForm } from '../../room/link/frame';
import { CLIENT_INITIATED, alice, got, pass, read, room, useScene } from './scene';

const name = () => alice.text('t', 's', undefined, { form: LinkForm.Header, stream: 1 });
const end = (size) =>
  alice.send('streamTrailer', {}, { form: LinkForm.Trailer, stream: 1, size, name: 'end' });
const asks = () => alice.of(LinkForm.Ask).map(({ size = 0 }) => size);

function open() {
  const feed = room.stream('alice', 't', 's');
  name();
  return feed;
}

function rest(text) {
  alice.tell({ form: LinkForm.Rest, stream: 1, packet: Buffer.from(text) });
  return pass();
}

describe('A stream whose body a page sends plainly', () => {
  useScene();

  beforeEach(() => read('t'));

  it('is read from its plain copy, and confirmed only as far as that has come', async () => {
    const feed = open();
    feed.write('one ');
    alice.tell({ form: LinkForm.Progress, stream: 1, size: 4, name: 'progress' });
    end(7);
    await pass(300);
    expect([got, alice.outcomes]).to.eql([[], { s: true, progress: true }]);
    feed.write('two');
    feed.close();
    await pass(5000);
    expect([got, alice.outcomes.end, asks()]).to.eql([['one two'], true, []]);
  });

  it('is read from a plain copy that comes after its name', async () => {
    name();
    end(4);
    await pass(300);
    const feed = room.stream('alice', 't', 's');
    feed.write('late');
    feed.close();
    await pass(5000);
    expect([got, asks()]).to.eql([['late'], []]);
  });

  const faults = {
    'its reader fails': (feed) => feed.fail(),
    'its reader stalls': () => {},
    'it ended before its last chunks': (feed) => feed.close(),
    'a frame was lost': () => {
      alice.isOnline = false;
      alice.tell({ form: LinkForm.Progress, stream: 1, size: 4 });
      alice.isOnline = true;
    },
    'the agent reconnects': () => room.emit('reconnecting'),
  };
  for (const [title, fault] of Object.entries(faults)) {
    it(`goes on over the link from the byte at which ${title}`, async () => {
      const feed = open();
      feed.write('€1');
      await pass();
      fault(feed);
      end(8);
      await pass(title.includes('stalls') ? 1600 : 100);
      expect([asks(), alice.outcomes.end]).to.eql([[4], undefined]);
      await rest('€2');
      expect([got, alice.outcomes.end]).to.eql([['€1€2'], true]);
    });
  }

  it('is not trusted after the page has rejoined, since chunks may be missing unnoticed', async () => {
    const feed = open();
    feed.write('one ');
    await pass();
    alice.link.flags = LinkFlag.Rejoined;
    alice.link.resync(performance.now());
    await pass();
    feed.write('three');
    end(13);
    await rest('two three');
    expect([got, asks(), feed.isDiscarded]).to.eql([['one two three'], [4], true]);
  });

  it('is asked for whole if no plain copy comes, and one that comes then is dropped', async () => {
    name();
    end(3);
    await pass(1200);
    await rest('all');
    const feed = room.stream('alice', 't', 's');
    await pass(5000);
    expect([got, asks(), feed.isDiscarded]).to.eql([['all'], [0], true]);
  });

  it('is not asked for while it is slow, or while its writer pauses', async () => {
    const feed = open();
    await pass(10_000);
    end(10);
    for (const digit of '0123456789') {
      await pass(700);
      feed.write(digit);
    }
    feed.close();
    await pass();
    expect([got, asks()]).to.eql([['0123456789'], []]);
  });

  it('fails if the page no longer has what is asked for', async () => {
    open().fail();
    await pass();
    alice.send('streamTrailer', { reason: 'gone' }, { form: LinkForm.Trailer, stream: 1 });
    await pass();
    expect(got[0]).to.match(/then .*gone/);
  });

  it('is read to its end if the page hangs up while the SDK still has chunks', async () => {
    const feed = open();
    end(10);
    alice.link.flags = LinkFlag.Leaving;
    alice.link.resync(performance.now());
    await pass();
    feed.write('last words');
    feed.close();
    await pass();
    expect(got).to.eql(['last words']);
  });

  it("is whole if its plain copy was, though the page leaves before the link's trailer", async () => {
    const feed = open();
    feed.write('last words');
    feed.close();
    await pass();
    alice.isOnline = false;
    room.unlist('alice', CLIENT_INITIATED);
    await pass(6000);
    expect(got).to.eql(['last words']);
  });

  it('is not trusted once the agent reconnects', async () => {
    const feed = open();
    feed.write('one ');
    await pass();
    room.emit('reconnecting');
    await pass();
    feed.write('three');
    end(13);
    await rest('two three');
    expect([got, asks(), feed.isDiscarded]).to.eql([['one two three'], [4], true]);
  });
});

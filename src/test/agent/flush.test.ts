// python/tests/test_flush.py has the same cases.
import { expect } from 'chai';
import { LinkForm } from '../../room/link/frame';
import { Page } from './Page';
import {
  CLIENT_INITIATED,
  MiB,
  alice,
  failures,
  finish,
  me,
  pass,
  publish,
  reliable,
  room,
  useScene,
} from './scene';

const TO_ALICE = { destinationIdentities: ['alice'], compress: false };

const size = () => Buffer.concat(alice.contents).length;

/** Resolves with the result, and with the time taken and the bytes that Alice had at that moment. */
async function flush(timeout?: number): Promise<any> {
  const startedAt = performance.now();
  const note = (lacking) => ({ lacking, took: performance.now() - startedAt, had: size() });
  return finish(reliable(room).flush(timeout).then(note));
}

describe('flush() in the companion for Node', () => {
  useScene();

  it('returns at once when nothing is under way, even to a page that is cut off', async () => {
    alice.isOnline = false;
    expect(await flush()).to.eql({ lacking: [], took: 0, had: 0 });
  });

  it('waits for the last message, so that deleting the room reports no failure', async () => {
    alice.latency = 300;
    await publish('bye', ['alice']);
    const end = async () => {
      const lacking = await reliable(room).flush();
      room.emit('disconnected');
      return lacking;
    };
    expect([await finish(end()), alice.texts, failures]).to.eql([[], ['bye'], []]);
  });

  it('names only the pages that lack something, after 10 s or the time given', async () => {
    new Page(room, 'bob');
    await pass();
    alice.isOnline = false;
    await publish('bye');
    for (const timeout of [undefined, 500, 0]) {
      const { lacking, took } = await flush(timeout);
      expect(lacking).to.eql(['alice']);
      expect(took - (timeout ?? 10_000)).to.be.within(0, 100);
    }
  });

  it('waits through an outage', async () => {
    alice.isOnline = false;
    await publish('bye', ['alice']);
    setTimeout(() => (alice.isOnline = true), 3000);
    expect(await flush()).to.deep.include({ lacking: [], had: 3 });
  });

  it('waits for a large send that nobody awaits', async () => {
    alice.rate = 1000;
    me.delays = [300];
    void me.sendText('x'.repeat(2 * MiB), TO_ALICE);
    expect(await flush()).to.deep.include({ lacking: [], had: 2 * MiB });
  });

  it('waits for a broadcast that the SDK has yet to finish', async () => {
    me.delays = [2000];
    void me.sendText('x'.repeat(100_000));
    expect((await flush(1000)).lacking).to.eql(['alice']);
    const { lacking, took } = await flush();
    expect(lacking).to.eql([]);
    expect(took).to.be.within(700, 1200);
  });

  it('takes a send that the SDK refuses for no loss', async () => {
    me.delays = [300];
    publish('no', ['alice'], 'refused').catch(() => {});
    expect((await flush()).lacking).to.eql([]);
  });

  it('waits for what was written to an open stream, and not for its end', async () => {
    [alice.rate, alice.latency] = [1000, 300];
    const writer = await me.streamBytes(TO_ALICE);
    void writer.write(new Uint8Array(MiB));
    void writer.write(new Uint8Array(MiB));
    expect(await flush()).to.deep.include({ lacking: [], had: 2 * MiB });
  });

  it('has a page confirm what was written to an open broadcast', async () => {
    const writer = await me.streamText({});
    await pass();
    me.delays = [300];
    void writer.write('word');
    const { lacking, took } = await flush();
    expect([lacking, alice.of(LinkForm.Progress).map(({ size: n }) => n)]).to.eql([[], [4]]);
    expect(took).to.be.within(300, 600);
    alice.isOnline = false;
    await writer.write('lost');
    expect((await flush(500)).lacking).to.eql(['alice']);
  });

  it('does not wait for sends that follow it', async () => {
    alice.latency = 300;
    setInterval(() => publish('more', ['alice']), 50);
    await pass(1000);
    const { lacking, took } = await flush();
    expect(lacking).to.eql([]);
    expect(took).to.be.within(250, 600);
  });

  it('names a page as soon as its link ends', async () => {
    alice.isOnline = false;
    await publish('bye', ['alice']);
    room.unlist('alice', CLIENT_INITIATED);
    expect(await flush(Infinity)).to.deep.include({ lacking: ['alice'], took: 5000 });
  });

  it('names a page whose link ends before the SDK has finished a send', async () => {
    me.delays = [300];
    void publish('bye', ['alice']);
    setTimeout(() => room.emit('disconnected'), 250);
    expect((await flush()).lacking).to.eql(['alice']);
  });

  it('refuses a timeout that is none', async () => {
    for (const timeout of [-1, NaN, '5', null, { timeout: 5 }]) {
      const error = await reliable(room)
        .flush(timeout)
        .catch((thrown) => thrown);
      expect(`${error}`).to.match(/^TypeError: flush\(\) takes a timeout in milliseconds/);
    }
  });
});

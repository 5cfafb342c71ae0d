// python/tests/test_sending.py has the same cases.
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inflateRawSync } from 'node:zlib';
import { expect } from 'chai';
import sinon from 'sinon';
import { LINK_TOPIC, LinkFlag, LinkForm, LinkKind, writeLinkFrame } from '../../room/link/frame';
import { Page } from './Page';
import {
  MiB,
  alice,
  call,
  failures,
  finish,
  got,
  me,
  pass,
  publish,
  room,
  useScene,
} from './scene';

const LONG = Array.from({ length: 20_000 }, (_, i) => `€${i}😀`).join('');
const NAMED = [LinkForm.Place, LinkForm.Header, LinkForm.Trailer];
const to = { destinationIdentities: ['alice'] };

async function ask(page: Page, size: number) {
  page.tell({ form: LinkForm.Ask, stream: page.messages[0].stream, size });
  await pass(1000);
  return page.of(LinkForm.Rest).map(({ packet }) => Buffer.from(packet));
}

describe('The companion, when the app sends,', () => {
  useScene();

  it('keeps a directed message directed', async () => {
    const bob = new Page(room, 'bob');
    await pass();
    await publish('one', ['alice']);
    await publish('two', ['alice', 'stock']);
    await pass();
    expect([alice.texts, bob.texts]).to.eql([['one', 'two'], []]);
    expect(alice.forms).to.eql([LinkForm.Packet, LinkForm.Copy]);
    expect(me.plain).to.eql([{ text: 'two', to: ['alice', 'stock'] }]);
  });

  it('lets no page that talks but confirms nothing hold up a broadcast', async () => {
    const frame = writeLinkFrame({ link: alice.link.id, kind: LinkKind.Ack });
    alice.isOnline = false;
    setInterval(() => room.data('alice', frame, LINK_TOPIC), 1000);
    void (async () => {
      for (let i = 0; i < 200; i++) await publish('x'.repeat(60_000));
    })();
    await pass(2000);
    expect(me.plain.length).to.be.below(200);
    await pass(2000);
    expect(me.plain.length).to.equal(200);
  });

  it('shows the SDK a directed text without its content, and returns its true size', async () => {
    const info = await me.sendText('sécret', to);
    await pass();
    expect([me.rehearsed, me.plain, alice.texts]).to.eql([[''], [], ['sécret']]);
    expect(info).to.include({ streamId: alice.got[0].value.value.streamId, totalSize: 7 });
  });

  it('lets nothing into a link that the SDK refuses', async () => {
    for (const destinationIdentities of [undefined, ['alice']]) {
      const options = { topic: 'refused', destinationIdentities };
      const sends = [
        publish('x', destinationIdentities, 'refused'),
        me.sendText('x', options),
        me.streamText(options),
        me.streamBytes(options),
      ];
      if (destinationIdentities)
        sends.push(me.sendText(LONG, options), me.sendFile(__filename, options));
      for (const { reason } of (await Promise.allSettled(sends)) as any[])
        expect(reason).to.be.instanceOf(TypeError);
    }
    await publish('next');
    await pass();
    expect([alice.forms, alice.texts]).to.eql([[LinkForm.Copy], ['next']]);
  });

  it('gives up the place of a long broadcast that the SDK refuses', async () => {
    expect(await me.sendText(LONG, { topic: 'refused' }).catch(String)).to.include('TypeError');
    await pass();
    expect(alice.forms).to.eql([LinkForm.Place, LinkForm.Trailer]);
    expect(alice.got[0].value.value.reason).to.equal('it could not be sent');
  });

  it('keeps the order of calls that are not awaited, whichever the SDK finishes first', async () => {
    me.delays = [400, 300, 200, 100];
    const sends = [
      me.sendText('1'),
      publish('2', ['alice']),
      me.sendText(LONG),
      me.sendText('4', to),
      call(1000),
    ];
    await finish(Promise.all(sends));
    const { Copy, Packet, Place } = LinkForm;
    expect(alice.forms.filter((form) => form <= Place)).to.eql([
      Copy,
      Packet,
      Place,
      Packet,
      Packet,
    ]);
    expect(alice.texts).to.eql(['1', '2', '4', 'x']);
  });

  it('names a long text without its body, and has every byte from where a page asks', async () => {
    alice.outcome = 'waiting';
    await me.sendText(LONG);
    await pass();
    const bytes = Buffer.from(LONG);
    expect([alice.forms, alice.contents, me.plain.length]).to.eql([NAMED, [], 1]);
    expect(alice.messages.map(({ size }) => size)).to.eql([bytes.length, undefined, bytes.length]);
    const from = Buffer.byteLength(LONG.slice(0, LONG.indexOf('€', 20_000)));
    // A page decodes each piece by itself.
    expect((await ask(alice, from)).join('')).to.equal(`${bytes.subarray(from)}`);
  });

  it('sends a file once, and every byte of it to a page that asks or is its only addressee', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'sending-'));
    const [path, bytes] = [join(folder, 'file'), randomBytes(300_001)];
    try {
      writeFileSync(path, bytes);
      alice.outcome = 'waiting';
      await finish(me.sendFile(path, { topic: 't' }));
      expect([alice.forms, me.plain.length]).to.eql([NAMED, 1]);
      expect(alice.got[0].value.value).to.include({ topic: 't', totalLength: 300_001n });
      expect(Buffer.concat(await ask(alice, 0)).equals(bytes)).to.equal(true);
      await finish(me.sendFile(path, to));
      expect([me.rehearsed, me.plain.length]).to.eql([['0 bytes'], 1]);
      expect(Buffer.concat(alice.contents).equals(bytes)).to.equal(true);
    } finally {
      rmSync(folder, { recursive: true });
    }
  });

  it('cuts a long directed text between characters, or compresses it if the page can read that', async () => {
    const bob = new Page(room, 'bob');
    await pass();
    bob.link.flags = LinkFlag.Inflates;
    bob.link.probe(performance.now());
    await pass();
    await finish(me.sendText(LONG, { destinationIdentities: ['alice', 'bob'] }));
    expect(alice.texts.join('')).to.equal(LONG);
    expect(`${inflateRawSync(Buffer.concat(bob.contents))}`).to.equal(LONG);
    expect([alice, bob].map(({ got: [header] }) => header.value.value.compression)).to.eql([0, 1]);
    expect(me.plain).to.eql([]);
  });

  it('lets a link that begins while a stream is open repair the rest of it', async () => {
    const writer = await me.streamText({ streamId: 'open' });
    const other = await me.streamText({ destinationIdentities: ['stock'] });
    await writer.write('é'.repeat(8000));
    const bob = new Page(room, 'bob');
    bob.outcome = 'waiting';
    await pass();
    await Promise.all([writer.write('after'), writer.close(), other.write('not for bob')]);
    await pass();
    expect(bob.forms).to.eql([LinkForm.EarlierHeader, LinkForm.Trailer]);
    expect([bob.got[0].value.value.streamId, bob.messages[1].size]).to.eql(['open', 16_005]);
    expect((await ask(bob, 16_000)).join('')).to.equal('after');
  });

  it('keeps a call from waiting behind a stream on a slow path', async () => {
    Object.assign(alice, { rate: 250, latency: 100 });
    (await me.streamBytes(to)).write(new Uint8Array(8 * MiB));
    await pass(10_000);
    expect(Buffer.concat(alice.contents).length).to.be.above(0.85 * 250 * 10_000);
    call(15_000);
    await pass(1000);
    expect(alice.texts).to.include('x');
  });

  it('opens its window on a fast path, and carries one write of 70 MB', async () => {
    Object.assign(alice, { rate: 10_000, latency: 100 });
    const bytes = Buffer.alloc(70_000_000, randomBytes(1009));
    const writer = await me.streamBytes(to);
    writer.write(bytes);
    writer.close();
    await pass(10_000);
    expect([alice.got.at(-1).value.case, failures]).to.eql(['streamTrailer', []]);
    expect(Buffer.concat(alice.contents).equals(bytes)).to.equal(true);
  });

  it('tells once of each directed message that the page drops, unless the frameworks sent it', async () => {
    alice.outcome = 'refused';
    for (const topic of ['stream', 'lk.transcription', 'lk.agent.events']) {
      const writer = await me.streamText({ ...to, topic });
      await Promise.all([writer.write('a'), writer.write('b'), writer.close()]);
    }
    await publish('x', ['alice'], 'data');
    await publish('x', undefined, 'broadcast');
    await me.sendText(LONG, { topic: 'named', destinationIdentities: ['alice', 'stock'] });
    await pass(5000);
    const dropped = (topic) => ({ identity: 'alice', reason: 'dropped', count: 1, topic });
    expect(failures).to.eql(['stream', 'data', 'named'].map(dropped));
  });

  it('tells of a directed message whose link ends while the SDK judges it', async () => {
    me.delays = [500];
    publish('x', ['alice']);
    await pass();
    room.data('alice', writeLinkFrame(alice.link.control(LinkKind.Close, 1)), LINK_TOPIC);
    await pass(1000);
    expect([alice.texts, me.plain]).to.eql([[], []]);
    expect(failures).to.eql([{ identity: 'alice', reason: 'reset', count: 1 }]);
  });

  it('tells of a directed message that waits for its handler when the page reloads', async () => {
    alice.outcome = 'waiting';
    for (const topic of ['order', 'lk.transcription']) await me.sendText('x', { ...to, topic });
    await me.sendText('all');
    await pass();
    room.unlist('alice');
    new Page(room, 'alice');
    await pass();
    expect(failures).to.eql([{ identity: 'alice', reason: 'replaced', count: 1 }]);
  });

  it('tells a page that it is busy until the SDK has finished a send', async () => {
    me.delays = [500];
    publish('x');
    alice.link.probe(performance.now());
    await pass();
    expect(alice.link.isCaughtUp).to.equal(false);
    await pass(500);
    expect(alice.link.isCaughtUp).to.equal(true);
  });

  it('sends plainly too if the page may not publish, and so cannot ack', async () => {
    room.remoteParticipants.get('alice').info.permission = { canPublishData: false };
    await publish('x', ['alice']);
    expect([alice.forms, me.plain.length]).to.eql([[LinkForm.Copy], 1]);
  });

  it('ends a broadcast stream in an error if the SDK fails a write', async () => {
    const writer = await me.streamText({});
    await writer.write('one');
    sinon.stub(me, 'send').rejects(new Error('engine is closed'));
    await finish(writer.write('two').catch((error) => got.push(error.message)));
    const reasons = alice.got.flatMap(({ value }) => value.value.reason ?? []);
    expect(got).to.eql(['engine is closed']);
    expect(reasons.join()).to.contain('engine is closed');
  });
});

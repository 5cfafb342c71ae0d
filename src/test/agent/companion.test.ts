// python/tests/test_companion.py has the same cases.
import { deflateRawSync } from 'node:zlib';
import { expect } from 'chai';
import sinon from 'sinon';
import { LINK_TOPIC, LinkKind, writeLinkFrame } from '../../room/link/frame';
import { Page, Room, loadCompanion, loadSdk } from './Call';

const MiB = 1024 * 1024;
const CLIENT_INITIATED = 1;
const SIP = 3;

describe('The companion for Node', () => {
  let reliable, rtc, clock: sinon.SinonFakeTimers, warn: sinon.SinonStub;
  let room: Room, alice: Page, me, failures, got;

  const pass = (ms = 100) => clock.tickAsync(ms);
  const publish = (text, to?) =>
    me.publishData(Buffer.from(text), { reliable: true, destination_identities: to });
  const call = (responseTimeout) =>
    me
      .performRpc({ destinationIdentity: 'alice', method: 'tool', payload: 'x', responseTimeout })
      .catch(({ code }) => code);
  const read = (topic) =>
    room.registerTextStreamHandler(topic, (reader) =>
      reader.readAll().then(
        (text) => got.push(text),
        () => got.push('broken'),
      ),
    );
  const answer = (page: Page) => {
    const { id } = page.got.findLast(({ value }) => value.case === 'rpcRequest')!.value
      .value as any;
    page.send('rpcResponse', { requestId: id, value: { case: 'payload', value: 'done' } });
  };

  before(async () => ([{ reliable }, rtc] = await Promise.all([loadCompanion(), loadSdk()])));

  beforeEach(async () => {
    const timers = ['setTimeout', 'clearTimeout', 'setInterval', 'setImmediate', 'performance'];
    clock = sinon.useFakeTimers({ toFake: timers as never });
    warn = sinon.stub(console, 'warn');
    [room, failures, got] = [new Room(), [], []];
    me = room.localParticipant;
    reliable(room, { onDeliveryFailed: (failure) => failures.push(failure) });
    room.on('dataReceived', (bytes) => got.push(`${Buffer.from(bytes)}`));
    alice = new Page(room, 'alice');
    await pass();
  });

  afterEach(() => sinon.restore());

  it('names the versions that work, on an SDK that it cannot wrap', () => {
    const old = Object.assign(new Room(), { registerTextStreamHandler: undefined });
    expect(() => reliable(old)).to.throw(/0\.13 or 1\.x.*registerTextStreamHandler/);
    expect(() => reliable(new rtc.Room())).not.to.throw();
  });

  it('greets a stock peer once and a SIP caller never, also when called twice', async () => {
    reliable(room);
    room.list('stock');
    room.list('phone', SIP);
    await publish('all');
    await pass(120_000);
    expect(room.greeted).to.eql(['alice', 'stock']);
    expect([alice.texts, me.plain]).to.eql([['all'], [{ text: 'all', to: [] }]]);
  });

  it('keeps a directed message directed', async () => {
    const bob = new Page(room, 'bob');
    await pass();
    await publish('one', ['alice']);
    await publish('two', ['alice', 'stock']);
    await pass();
    expect([alice.texts, bob.texts]).to.eql([['one', 'two'], []]);
    expect(me.plain).to.eql([{ text: 'two', to: ['stock'] }]);
  });

  it("starts a link between two of the SDK's sends, and takes over open streams", async () => {
    const writer = await me.streamText({ streamId: 'open' });
    await writer.write('é'.repeat(8000));
    room.sdkDelay = new Promise((resolve) => setTimeout(resolve, 500));
    me.sendText('before');
    const bob = new Page(room, 'bob');
    await pass();
    writer.write('after');
    await pass();
    expect([bob.start, me.plain.length]).to.eql([undefined, 1]);
    await pass(500);
    expect([bob.start, bob.texts]).to.eql([['open'], ['after']]);
    expect(bob.got[0].value.value).to.include({ chunkIndex: 2n });
  });

  it('serves handlers and methods that were registered before it', async () => {
    room = new Room();
    read('early');
    room.localParticipant.registerRpcMethod('early', async () => `${got.push('called')}`);
    reliable(room);
    const page = new Page(room, 'alice');
    await pass();
    page.send('rpcRequest', { id: '1', method: 'early' });
    page.text('early', 's', 'read');
    await pass();
    expect(got).to.eql(['called', 'read']);
    expect(() => read('early')).to.throw('already been set');
  });

  it('keeps chat for the session and the listing, and confirms it only then', async () => {
    alice.text('lk.chat', 'chat');
    alice.send('streamChunk', { streamId: 'chat', content: Buffer.from('hello') });
    alice.send('streamTrailer', { streamId: 'chat' }, { name: 'end' });
    room.stream('stock', 'lk.chat', 'early');
    await pass(20_000);
    expect(alice.outcomes).to.eql({});
    read('lk.chat');
    await pass();
    expect([got, alice.outcomes]).to.eql([['hello'], { chat: true, end: true }]);
    room.list('stock');
    await pass();
    expect(got).to.eql(['hello', 'plain early']);
  });

  it('refuses a stream that gets no handler, and then takes its resend', async () => {
    alice.text('late', 'first', 'x', { id: 5 });
    await pass(6000);
    read('late');
    alice.text('late', 'second', 'x', { id: 5 });
    await pass();
    expect([got, alice.outcomes]).to.eql([['x'], { first: false, second: true }]);
  });

  it('confirms no data that nothing listens for, but for the spare copy of a chat line', async () => {
    room.removeAllListeners('dataReceived');
    for (const topic of ['order', 'lk-chat-topic']) alice.send('user', { topic }, { name: topic });
    await pass();
    expect(alice.outcomes).to.eql({ order: false, 'lk-chat-topic': true });
  });

  it('drops a repeated messageId, also after a reload and while the first is open', async () => {
    read('t');
    for (const id of ['a', 'b']) alice.text('t', id, undefined, { id: 5, part: 1 });
    for (const streamId of ['b', 'a']) {
      alice.send('streamChunk', { streamId, content: Buffer.from(streamId) });
      alice.send('streamTrailer', { streamId }, { id: 5, part: 3 });
    }
    await pass();
    expect(alice.outcomes).to.eql({ a: true, b: true });
    room.unlist('alice');
    const reloaded = new Page(room, 'alice');
    await pass();
    reloaded.text('t', 'c', 'c', { id: 5 });
    await pass();
    expect([got, reloaded.outcomes]).to.eql([['a'], { c: true }]);
  });

  it('takes one copy of a broadcast, and all that a reloaded page sends before its link', async () => {
    read('t');
    room.data('alice', Buffer.from('both'));
    alice.send('user', { payload: Buffer.from('both') });
    alice.text('t', 'twin', 'link');
    room.stream('alice', 't', 'twin');
    await pass();
    room.pages.delete('alice');
    room.data('alice', Buffer.from('new page'));
    room.unlist('alice');
    new Page(room, 'alice', ['overtaken']);
    await pass();
    room.stream('alice', 't', 'overtaken');
    await pass();
    expect(got).to.eql(['both', 'link', 'new page', 'plain overtaken']);
  });

  it('finds out by itself that a stock page has taken the identity', async () => {
    room.pages.delete('alice');
    room.data('alice', Buffer.from('stock'));
    await pass(3000);
    expect(got).to.eql(['stock']);
  });

  it('sends one copy where the SDK builds sendText on streamText', async () => {
    room = new Room();
    room.localParticipant.sendText = async function (text, options) {
      await (await this.streamText(options)).write(text);
    };
    reliable(room);
    const page = new Page(room, 'alice');
    await pass();
    await room.localParticipant.sendText('once');
    await pass();
    expect([page.texts, room.localParticipant.plain.length]).to.eql([['once'], 1]);
  });

  it('inflates a stream that is cut inside a character', async () => {
    const text = Array.from({ length: 30_000 }, (_, i) => `€${i}`).join('');
    const packed = deflateRawSync(text);
    read('t');
    alice.text('t', 's', undefined, {}, { compression: 1 });
    for (let at = 0; at < packed.length; at += 1001)
      alice.send('streamChunk', { streamId: 's', content: packed.subarray(at, at + 1001) });
    alice.send('streamTrailer', { streamId: 's' });
    while (!got.length) await pass();
    expect(got).to.eql([text]);
  });

  it('refuses a call while those that run hold too much, also over a new link', async () => {
    const ends: any[] = [];
    me.registerRpcMethod('tool', () => new Promise((end) => ends.push(end)));
    const request = (page: Page) => {
      const attributes = { 'lk.rpc_request_method': 'tool' };
      const inlineContent = deflateRawSync(Buffer.alloc(32 * MiB));
      page.text('lk.rpc_request', 's', '', {}, { attributes, inlineContent, compression: 1 });
      return pass();
    };
    await request(alice);
    const reloaded = new Page(room, 'alice');
    await pass();
    await request(reloaded);
    await request(reloaded);
    expect(ends).to.have.length(2);
    expect((reloaded.got.at(-1)!.value.value as any).value.value.code).to.equal(1500);
    ends[0]('');
    await pass();
    await request(reloaded);
    expect(ends).to.have.length(3);
  });

  it('keeps a call through an outage for as long as its timeout, and no longer', async () => {
    alice.isOnline = false;
    room.unlist('alice');
    const [patient, hasty] = [call(120_000), call(8000)];
    await pass(100_000);
    alice.isOnline = true;
    room.list('alice');
    await pass();
    answer(alice);
    expect([await patient, await hasty, alice.got.length, failures]).to.eql(['done', 1501, 1, []]);
  });

  it('gives a reloaded page what is sent when it joins, and reports what the old one lacks', async () => {
    alice.isOnline = false;
    await publish('old');
    const lost = call(60_000);
    room.unlist('alice');
    const reloaded = new Page(room, 'alice');
    const welcome = [call(60_000), publish('welcome', ['alice'])];
    await pass();
    answer(reloaded);
    expect([await lost, await welcome[0]]).to.eql([1503, 'done']);
    expect(me.plain.at(-1)).to.eql({ text: 'welcome', to: ['alice'] });
    expect(failures).to.eql([{ identity: 'alice', reason: 'replaced', count: 4 }]);
  });

  it('tells of a page that stays away, with one warning if nobody listens', async () => {
    room = new Room();
    me = room.localParticipant;
    reliable(room);
    const page = new Page(room, 'alice');
    await pass();
    page.isOnline = false;
    for (let second = 0; second < 200; second++) await Promise.all([publish('x'), pass(1000)]);
    expect(warn.args).to.have.length(1);
    expect(warn.args[0][0]).to.match(/"alice" ended \(away\) with 6\d packets/);
  });

  it('tells of a hang-up only if something was meant for that page', async () => {
    const bob = new Page(room, 'bob');
    await pass();
    alice.isOnline = bob.isOnline = false;
    await Promise.all([publish('all'), publish('you', ['bob'])]);
    ['alice', 'bob'].forEach((identity) => room.unlist(identity, CLIENT_INITIATED));
    await pass(6000);
    expect(failures).to.eql([{ identity: 'bob', reason: 'left', count: 2 }]);
  });

  it('takes a hang-up for one also if the agent leaves right after it', async () => {
    alice.isOnline = false;
    await publish('all');
    room.unlist('alice', CLIENT_INITIATED);
    await Promise.all([room.disconnect(), pass(500)]);
    expect(failures).to.eql([]);
  });

  it('ends a link whose backlog passes its bound, and starts another', async () => {
    alice.isOnline = false;
    await pass(5000);
    room.unlist('alice');
    for (let i = 0; i < 1200; i++) await publish('x'.repeat(60_000), ['alice']);
    expect(failures.map(({ reason }) => reason)).to.eql(['overflow']);
    alice.isOnline = true;
    room.list('alice');
    await pass();
    await publish('again', ['alice']);
    await pass();
    expect(alice.texts).to.eql(['again']);
  });

  it('lets no page that talks but confirms nothing hold up a broadcast', async () => {
    const frame = writeLinkFrame({ link: alice.link.id, kind: LinkKind.Ack, have: 1 });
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

  it('breaks off a stream that the app leaves unread past the bound', async () => {
    let reader;
    room.registerTextStreamHandler('t', (given) => (reader = given));
    alice.text('t', 's');
    for (let i = 0; i < 70; i++) {
      alice.send('streamChunk', { streamId: 's', content: new Uint8Array(MiB) }, { name: i + 1 });
      await pass();
    }
    expect(alice.outcomes).to.include({ 60: true, 70: false });
    expect(await reader.readAll().catch(String)).to.include('unread');
  });

  it("drops and logs malformed frames, and takes none for another's link", async () => {
    const piece = Buffer.from([0x12, 0x03, 0x12, 0x01, 0x78]);
    const forged = writeLinkFrame({ link: alice.link.id, n: 2, round: 1, piece });
    room.list('mallory');
    for (const from of ['mallory', 'hidden']) room.data(from, forged, LINK_TOPIC);
    for (let i = 0; i < 100; i++) room.data('alice', Buffer.from([8, 255, 128 + i]), LINK_TOPIC);
    alice.link.send({ packet: Buffer.from([0x12, 0x7f]), name: 'cut' }, performance.now());
    alice.send('user', { payload: Buffer.from('fine') });
    await pass();
    expect([got, alice.outcomes]).to.eql([['fine'], { cut: false }]);
    expect(warn.args).to.have.length(1);
    expect(warn.args[0][0]).to.include('malformed frame from "alice"');
  });

  it('waits for its last words before it disconnects', async () => {
    for (const word of ['good', 'bye']) publish(word, ['alice']);
    await Promise.all([room.disconnect(), pass(500)]);
    expect([alice.texts, alice.link.isBehind, failures]).to.eql([['good', 'bye'], false, []]);
    expect(alice.link.end).to.equal('closed by the peer');
  });
});

// python/tests/test_receiving.py has the same cases.
import { deflateRawSync } from 'node:zlib';
import { expect } from 'chai';
import { Part } from '../../room/core/wire/messageId';
import { LINK_TOPIC, LinkForm } from '../../room/link/frame';
import { Page } from './Page';
import { MiB, alice, begin, got, pass, read, room, useScene } from './scene';

describe('The companion, given what a page sends over its link,', () => {
  useScene();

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

  it('confirms a stream on a spare topic that has no handler', async () => {
    for (const topic of ['lk.agent.pre-connect-audio-buffer', 'lk-chat-topic', 'other'])
      alice.text(topic, topic, 'x');
    await pass(6000);
    expect(alice.outcomes).to.eql({
      'lk.agent.pre-connect-audio-buffer': true,
      'lk-chat-topic': true,
      other: false,
    });
  });

  it('fails a stream that is shorter or longer than it says', async () => {
    read('t');
    for (const totalLength of [3n, 4n, 5n]) {
      alice.text('t', `${totalLength}`, 'four', {}, { totalLength });
      await pass();
    }
    expect(got.join('|')).to.match(
      /^, then read length exceeded.*\|four\|four, then .*incomplete$/,
    );
  });

  it("fails a stream past the room's maxPayloadByteLength", async () => {
    await begin({
      connect: () => room.connect('', '', { dataStream: { maxPayloadByteLength: 4 } }),
    });
    read('t');
    for (const text of ['four', 'seven']) {
      alice.text('t', text, text);
      await pass();
    }
    expect(got).to.eql(['four', ', then stream payload exceeds maximum size']);
  });

  it('gives the app one of the two copies of a DTMF tone, with its sender', async () => {
    room.on('dtmfReceived', (_code, digit, { identity }) => got.push(`${digit} from ${identity}`));
    room.emit('dtmfReceived', 1, '1', room.remoteParticipants.get('alice'));
    for (const code of [1, 2])
      alice.send('sipDtmf', { code, digit: `${code}` }, { form: LinkForm.Copy });
    await pass(5000);
    expect(got).to.eql(['1 from alice', '2 from alice']);
  });

  it('fails the reader of a stream that the page aborts, and takes its resend', async () => {
    read('t');
    alice.text('t', 's', undefined, { id: 5, part: Part.First });
    alice.send('streamChunk', { streamId: 's', content: Buffer.from('half') });
    await pass();
    alice.send('streamTrailer', { streamId: 's', reason: 'aborted' });
    await pass();
    alice.text('t', 'again', 'whole', { id: 5 });
    await pass();
    expect(got).to.have.length(2);
    expect(got[0]).to.match(/^half, then .*aborted/);
    expect(got[1]).to.equal('whole');
  });

  it('confirms no message that it cannot give the app, and takes the next', async () => {
    read('t');
    alice.send('user', { topic: LINK_TOPIC }, { name: 'nested' });
    alice.text('t', 'unreadable', 'x', {}, { compression: 2 });
    alice.send('streamTrailer', { streamId: 'unknown' }, { name: 'stray' });
    alice.text('t', 'next', 'fine');
    await pass();
    expect(alice.outcomes).to.eql({ nested: false, unreadable: false, stray: false, next: true });
    expect(got).to.eql(['fine']);
  });

  it('gives a byte stream to its handler, with its name', async () => {
    room.registerByteStreamHandler('t', async (reader) =>
      got.push(reader.info.name, [...Buffer.concat(await reader.readAll())]),
    );
    const contentHeader = { case: 'byteHeader', value: { name: 'a.bin' } };
    alice.text('t', 's', undefined, {}, { contentHeader });
    for (const byte of [255, 0])
      alice.send('streamChunk', { streamId: 's', content: Uint8Array.of(byte) });
    alice.send('streamTrailer', { streamId: 's' });
    await pass();
    expect(got).to.eql(['a.bin', [255, 0]]);
  });

  it('gives the app one copy of a chat message, and then its edit', async () => {
    const chat = { id: 'c', message: 'helo' };
    room.on('chatMessage', ({ message }) => got.push(message));
    room.emit('chatMessage', chat, room.remoteParticipants.get('alice'));
    for (const each of [chat, { ...chat, message: 'hello', editTimestamp: 2n }])
      alice.send('chatMessage', each, { form: LinkForm.Copy });
    await pass(5000);
    expect(got).to.eql(['helo', 'hello']);
  });
});

import { expect } from 'chai';
import sinon from 'sinon';
import { rejection, useFakeTime, wiredRooms } from './fakeEngine';

describe('between two forks', () => {
  const time = useFakeTime();

  async function acquainted() {
    const { alice, bob } = wiredRooms();
    await time.pass(600);
    return { alice, bob, sender: alice.room.localParticipant };
  }

  describe('a request that waits for its method', () => {
    for (const [size, payload] of Object.entries({ short: '', long: 'x'.repeat(40_000) })) {
      for (const end of ['waits', 'aborts', 'disconnects']) {
        it(`${end === 'waits' ? 'starts' : 'does not start'} if it is ${size} and its caller ${end}`, async () => {
          const { alice, bob, sender } = await acquainted();
          const controller = new AbortController();
          const { signal } = controller;
          const outcome = sender
            .performRpc({ destinationIdentity: 'bob', method: 'pay', payload, signal })
            .catch(() => 'failed');
          await time.pass(500);
          if (end === 'aborts') controller.abort();
          if (end === 'disconnects') void alice.room.disconnect();
          await time.pass(2500);
          let runs = 0;
          bob.room.registerRpcMethod('pay', async () => `paid ${++runs}`);
          await time.pass(500);
          expect([await outcome, runs]).to.eql(end === 'waits' ? ['paid 1', 1] : ['failed', 0]);
        });
      }
    }
  });

  it('a stream that one addressee dropped is reported again when it expires for all', async () => {
    const { alice, sender } = await acquainted();
    const writer = await sender.streamText({ topic: 'nobody reads this' });
    await time.pass(7000);
    alice.engine.emit('resuming');
    await writer.write('too late');
    await time.pass(61_000);
    expect(alice.failures.map(({ reasonName }) => reasonName)).to.eql(['Unconfirmed', 'Expired']);
  });

  it('a flush confirms a chat message only if something listens for it', async () => {
    const { bob, sender } = await acquainted();
    const confirmed = async () => {
      await sender.sendChatMessage('hi');
      const [result] = await Promise.all([sender.flushData(), time.pass(2000)]);
      return result.confirmed;
    };
    expect(await confirmed()).to.eql([]);
    bob.room.on('chatMessage', () => {});
    expect(await confirmed()).to.eql(['bob']);
  });

  it('a long request that an outage held up does not start after its timeout', async () => {
    const { alice, bob, sender } = await acquainted();
    let runs = 0;
    bob.room.registerRpcMethod('pay', async () => `${++runs}`);
    alice.engine.emit('resuming');
    const request = { destinationIdentity: 'bob', method: 'pay', payload: 'x'.repeat(40_000) };
    const failure = rejection(sender.performRpc({ ...request, responseTimeout: 3000 }));
    await time.pass(2996);
    await alice.engine.resendReliableMessagesForResume(0);
    await time.pass(2000);
    expect([(await failure).code, runs]).to.eql([1501, 0]);
  });

  for (const isAborted of [true, false]) {
    it(`a request behind a hole ${isAborted ? 'does not start after its abort' : 'starts'}`, async () => {
      const { alice, bob, sender } = await acquainted();
      let runs = 0;
      bob.room.registerRpcMethod('pay', async () => `${++runs}`);
      const lose = sinon.stub(alice.channel, 'send');
      await alice.publish(1);
      lose.restore();
      const loseAsks = sinon.stub(bob.channel, 'send');
      const controller = new AbortController();
      const request = { destinationIdentity: 'bob', method: 'pay', payload: '' };
      const outcome = sender
        .performRpc({ ...request, signal: controller.signal })
        .catch(() => 'failed');
      await time.pass(500);
      if (isAborted) controller.abort();
      await time.pass(2500);
      loseAsks.restore();
      await time.pass(5000);
      expect([await outcome, runs]).to.eql(isAborted ? ['failed', 0] : ['1', 1]);
    });
  }

  it('many requests that were stuck on their way all start soon after, in order', async () => {
    const { alice, bob, sender } = await acquainted();
    const runs: number[] = [];
    bob.room.registerRpcMethod('pay', async ({ payload }) => `${runs.push(Number(payload))}`);
    const stuck = sinon.stub(alice.channel, 'send');
    const numbers = Array.from({ length: 100 }, (_, i) => i);
    for (const i of numbers)
      sender
        .performRpc({ destinationIdentity: 'bob', method: 'pay', payload: `${i}` })
        .catch(() => {});
    await time.pass(3000);
    stuck.restore();
    stuck.args.forEach(([bytes]) => alice.channel.send(bytes));
    await time.pass(500);
    expect(runs).to.eql(numbers);
  });

  /** Read by the virtual clock alone, which a real file is not. */
  const fileOf = (name: string, size: number) =>
    Object.assign(new File([new Uint8Array(size)], name), {
      stream: () =>
        new ReadableStream({
          start: (source) => (source.enqueue(new Uint8Array(size)), source.close()),
        }),
    });

  it('attachments that waited for their handler are no repeat of each other', async () => {
    const { bob, sender } = await acquainted();
    const read: string[] = [];
    bob.room.registerTextStreamHandler('t', () => read.push('text'));
    const attachments = [fileOf('long', 100_000), fileOf('short', 10)];
    const send = () => void sender.sendText('see', { topic: 't', attachments, messageId: 'x' });
    send();
    await time.pass(1000);
    bob.room.registerByteStreamHandler('t', ({ info }) => read.push(info.name));
    await time.pass(100);
    send();
    await time.pass(1000);
    expect(read).to.eql(['text', 'long', 'short']);
  });

  it('a file arrives once from overlapping sends to its reader and to everyone', async () => {
    const { bob, sender } = await acquainted();
    let reads = 0;
    bob.room.registerByteStreamHandler('f', () => reads++);
    const file = fileOf('f', 100_000);
    for (const destinationIdentities of [['bob'], [], ['carol', 'bob']])
      void sender.sendFile(file, { topic: 'f', messageId: 'x', destinationIdentities });
    await time.pass(1000);
    expect(reads).to.equal(1);
  });

  it('a flush fails with a file that is aborted between two reads', async () => {
    const { bob, sender } = await acquainted();
    bob.room.registerByteStreamHandler('f', (reader) => reader.readAll().catch(() => {}));
    const controller = new AbortController();
    const slow = new ReadableStream({
      start: (source) =>
        void setTimeout(() => (source.enqueue(Uint8Array.of(1)), source.close()), 200),
    });
    const file = Object.assign(new File(['x'], 'f'), { stream: () => slow });
    const sent = rejection(sender.sendFile(file, { topic: 'f', signal: controller.signal }));
    const flushed = sender.flushData().catch(({ reasonName }) => reasonName);
    await time.pass(100);
    controller.abort();
    await time.pass(1000);
    expect([(await sent).reasonName, await flushed]).to.eql(['Aborted', 'Aborted']);
  });

  it('a transcription needs no handler', async () => {
    const { alice, bob, sender } = await acquainted();
    let heard = '';
    bob.room.on('transcriptionReceived', ([{ text }]) => (heard = text));
    const attributes = { 'lk.segment_id': 's', 'lk.transcribed_track_id': 'TR_1' };
    const writer = await sender.streamText({ topic: 'lk.transcription', attributes });
    await writer.write('one ');
    await time.pass(8000);
    await writer.write('two');
    await writer.close();
    await time.pass(3000);
    expect([heard, alice.failures]).to.eql(['one two', []]);
  });
});

import { JoinResponse } from '@livekit/protocol';
import { expect } from 'chai';
import sinon from 'sinon';
import { closeBarrier } from '../../../staged/src/room/livekit/engine/barrier';
import { errors } from '../../../staged/src/room/livekit/errors';
import { joinedRoom, rejection, useFakeTime } from './fakeEngine';

describe('a rejoin', () => {
  useFakeTime();
  const bob = { identity: 'bob', sid: 'PA_bob' };
  const CASES: Record<string, [isRestart: boolean, before: object, after: object]> = {
    'into a room with another SID': [true, { room: { sid: 'RM_1' } }, { room: { sid: 'RM_2' } }],
    'into a room that Redis kept, on another node': [
      true,
      { room: { sid: 'RM_1' }, serverInfo: { nodeId: 'ND_1' } },
      { room: { sid: 'RM_1' }, serverInfo: { nodeId: 'ND_2' } },
    ],
    'through another node, with a peer still there': [
      false,
      { serverInfo: { nodeId: 'ND_1' }, otherParticipants: [bob] },
      { serverInfo: { nodeId: 'ND_2' }, otherParticipants: [bob] },
    ],
    'after a join that had no room SID yet': [false, { room: {} }, { room: { sid: 'RM_1' } }],
    'into a later room, with no room SID yet': [
      true,
      { room: { creationTime: 1n } },
      { room: { creationTime: 2n } },
    ],
  };
  for (const [how, [isRestart, ...joins]] of Object.entries(CASES)) {
    it(`${how} is ${isRestart ? 'a' : 'no'} restart`, () => {
      const { engine } = joinedRoom();
      const handle = sinon.spy(engine.reliableData().session, 'handle');
      joins.forEach((fields, i) => {
        const participant = { identity: 'alice', sid: `PA_${i}` };
        engine.emit('joined', new JoinResponse({ participant, ...fields }));
      });
      expect(handle.lastCall.args[0]).to.include({ type: 'joined', isNewRoom: isRestart });
    });
  }
});

describe('a close on React Native', () => {
  const time = useFakeTime();

  for (const [siblingState, isReceipt] of Object.entries({ open: true, closed: false })) {
    it(`is ${isReceipt ? 'a' : 'no'} receipt if the other channel is ${siblingState} just after`, async () => {
      const channel: any = { readyState: 'open', close: () => setTimeout(channel.onclose) };
      const sibling: any = { readyState: 'open' };
      const connection: any = { connectionState: 'connected' };
      const answer = closeBarrier(channel, connection, sibling, new AbortController().signal);
      await time.pass(5);
      sibling.readyState = siblingState;
      await time.pass(100);
      expect(await answer).to.equal(isReceipt);
    });
  }
});

describe('a backlog', () => {
  const time = useFakeTime();

  it('of unawaited writes lets a message pass after a megabyte', async () => {
    const { room, channel, publish } = joinedRoom();
    const writer = await room.localParticipant.streamBytes();
    channel.bufferedAmount = 2 << 20;
    for (let i = 0; i < 100; i++) void writer.write(new Uint8Array(60_000));
    void publish(1);
    channel.drain();
    await Promise.all([writer.close(), time.pass(100)]);
    const kinds = channel.packets.map(({ value }) => value.case);
    const chunks = (list) => list.filter((kind) => kind === 'streamChunk').length;
    expect(chunks(kinds.slice(0, kinds.indexOf('user')))).to.be.within(60, 80);
    expect(chunks(kinds)).to.equal(400);
  });

  it('of one stream ends with one error, however many writes it holds', async () => {
    const { room, engine, failures } = joinedRoom();
    const writer = await room.localParticipant.streamText();
    engine.emit('resuming');
    for (let i = 0; i < 1000; i++) writer.write('row').catch(() => {});
    const describe = sinon.spy(errors, 'describe');
    engine.emit('disconnected');
    await time.pass(1);
    expect(describe.callCount).to.be.at.most(3);
    expect(failures).to.have.length(1);
  });

  it('of tiny messages counts their overhead towards maxQueuedBytes', async () => {
    const { engine, publish } = joinedRoom({ dataDelivery: { maxQueuedBytes: 42_000 } });
    engine.emit('resuming');
    let resolved = 0;
    for (let i = 0; i < 1000; i++) void publish(1).then(() => resolved++);
    await time.pass(1);
    expect(resolved).to.be.within(95, 105);
  });

  it('fails at a disconnect without a stack trace for each message', async () => {
    const { engine, channel, publish } = joinedRoom();
    const { stackTraceLimit } = Error;
    channel.bufferedAmount = Infinity;
    const rejections = Array.from({ length: 100 }, () => rejection(publish(1)));
    await time.pass(1);
    engine.reliableData().end();
    const all = (await Promise.all(rejections)).flatMap((error) => [error, error.cause]);
    expect(all.filter(({ stack }) => /\n\s+at /.test(stack)).length).to.equal(0);
    expect(Error.stackTraceLimit).to.equal(stackTraceLimit);
  });

  it('leaves no listener on a signal', async () => {
    const { publish } = joinedRoom();
    const { signal } = new AbortController();
    const added = sinon.spy(signal, 'addEventListener');
    const removed = sinon.spy(signal, 'removeEventListener');
    await Promise.all([publish(1, { signal }), publish(2, { signal })]);
    expect([added.callCount, removed.callCount]).to.eql([1, 1]);
  });
});

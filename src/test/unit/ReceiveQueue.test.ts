import { expect } from 'chai';
import { Role } from '../../room/core/Message';
import {
  HANDLER_WAIT,
  MAX_HELD_BYTES_PER_SENDER,
  MAX_WAITING_BYTES,
  SENDER_WAIT,
} from '../../room/core/limits';
import { Deduplicator } from '../../room/session/Deduplicator';
import { Session } from '../../room/session/Session';
import { SenderStatus, Readiness } from '../../room/session/ports';
import { clock } from '../../../staged/src/room/livekit/platform/clock';
import { useFakeTime } from './fakeEngine';

/** A session that only receives, from stock senders. Each packet has a name, and a stream a topic. */
function receiver() {
  const state = { stranger: SenderStatus.Unannounced, known: new Set(['old']), topics: new Set() };
  const got: string[] = [];
  const decryptions: Array<() => void> = [];
  const session = new Session<any>(
    {
      clock,
      random: () => 1,
      log() {},
      deduplicator: new Deduplicator(),
      cipher: {
        decrypt: (packet) =>
          new Promise((resolve) =>
            decryptions.push(() => resolve({ ...packet, isEncrypted: false })),
          ),
      },
      app: {
        senderStatus: (identity) =>
          state.known.has(identity) ? SenderStatus.Known : state.stranger,
        readiness: ({ topic }) =>
          !topic || state.topics.has(topic) ? Readiness.Now : Readiness.Later,
        deliver: ({ name, topic }) => (!topic || state.topics.has(topic)) && got.push(name),
        preview() {},
        tell() {},
      },
    } as any,
    { maxAge: 60_000, repair: true } as any,
  );
  const add = (name: string, { identity = 'new', ...fields } = {} as any) => {
    const base = { name, identity, sid: `PA_${identity}`, size: 10, role: Role.Whole };
    session.receive({ ...base, needsSender: true, ...fields });
  };
  return { session, state, add, decryptions, taken: () => got.splice(0) };
}

describe("a sender's line", () => {
  const time = useFakeTime();

  it("holds a newcomer's messages in order, and nobody else's", async () => {
    const { session, state, add, taken } = receiver();
    add('header');
    add('chunk', { needsSender: false });
    add('other', { identity: 'old' });
    await time.pass(100);
    expect(taken()).to.eql(['other']);
    state.known.add('new');
    await time.pass(100);
    expect(taken()).to.eql(['header', 'chunk']);
    expect(session['receiveQueue'].bytes).to.equal(0);
  });

  it('gives up on a name once, not for every message', async () => {
    const { add, taken } = receiver();
    add('first');
    await time.pass(SENDER_WAIT - 1);
    expect(taken()).to.eql([]);
    await time.pass(100);
    add('second');
    expect(taken()).to.eql(['first', 'second']);
  });

  it('does not give up while the room is still reconnecting', async () => {
    const { state, add, taken } = receiver();
    state.stranger = SenderStatus.Deferred;
    add('first');
    add('rpc', { needsSender: false });
    await time.pass(3 * SENDER_WAIT);
    expect(taken()).to.eql([]);
    state.known.add('new');
    await time.pass(100);
    expect(taken()).to.eql(['first', 'rpc']);
  });

  it('keeps the order while an earlier packet is being decrypted', async () => {
    const { add, taken, decryptions } = receiver();
    add('slow', { identity: 'old', isEncrypted: true });
    add('rpc', { identity: 'old' });
    await time.pass(100);
    expect(taken()).to.eql([]);
    decryptions[0]();
    await time.pass(100);
    expect(taken()).to.eql(['slow', 'rpc']);
  });

  it("keeps an agent's chunks behind a header that it sent in another's name", async () => {
    const { add, taken } = receiver();
    add('header', { identity: 'user', sid: 'PA_agent' });
    add('chunk', { identity: 'agent', needsSender: false });
    await time.pass(100);
    expect(taken()).to.eql([]);
  });

  it('delivers without a name rather than hold more than its bound', async () => {
    const { add, taken } = receiver();
    ['a', 'b', 'c'].forEach((name) => add(name, { size: MAX_HELD_BYTES_PER_SENDER * 0.4 }));
    await time.pass(100);
    expect(taken()).to.eql(['a']);
  });
});

describe('the waiting room', () => {
  const time = useFakeTime();

  function waiting() {
    const { session, state, add, taken } = receiver();
    const put = (streamId: string, topic: string, role = Role.Header, size = 10) =>
      add(`${streamId} ${role === Role.Header ? 'header' : 'chunk'}`, {
        ...{ identity: 'old', streamId, topic, role, size },
      });
    const register = async (topic: string) => {
      state.topics.add(topic);
      session.wake();
      await time.pass(0);
      return taken();
    };
    return { put, register };
  }

  it('gives a handler its own streams, in order, if they are not too old', async () => {
    const { put, register } = waiting();
    put('old', 'text');
    await time.pass(1);
    put('a', 'text');
    put('other', 'file');
    put('b', 'text');
    put('a', 'text', Role.Chunk);
    await time.pass(HANDLER_WAIT - 1);
    expect(await register('text')).to.eql(['a header', 'a chunk', 'b header']);
    expect(await register('text')).to.eql([]);
  });

  it('drops the largest stream when it is full', async () => {
    const { put, register } = waiting();
    put('file', 'file', Role.Header, MAX_WAITING_BYTES - 500);
    put('greeting', 'text');
    expect(await register('file')).to.eql([]);
    expect(await register('text')).to.eql(['greeting header']);
  });
});

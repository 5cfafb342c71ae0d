// python/tests/test_rpc.py has the same cases.
import { deflateRawSync } from 'node:zlib';
import { expect } from 'chai';
import { LinkFlag } from '../../room/link/frame';
import { loadSdk } from './Call';
import { Page } from './Page';
import {
  CLIENT_INITIATED,
  MiB,
  alice,
  begin,
  call,
  failures,
  finish,
  got,
  me,
  pass,
  room,
  useScene,
} from './scene';

const request = (id) =>
  alice.send('rpcRequest', { id, method: 'tool', payload: id, responseTimeoutMs: 15_000 });
const lastRequestId = () => alice.got.at(-1).value.value.attributes['lk.rpc_request_id'];
const responses = () =>
  Object.fromEntries(
    alice.got.flatMap(({ value: { case: kind, value } }) => {
      if (kind === 'rpcResponse') return [[value.requestId, value.value.value.code]];
      if (value.topic !== 'lk.rpc_response') return [];
      return [[value.attributes['lk.rpc_request_id'], `${Buffer.from(value.inlineContent)}`]];
    }),
  );

describe('The companion, in an RPC,', () => {
  useScene();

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
    alice.answer();
    expect([await patient, await hasty, alice.got.length, failures]).to.eql(['done', 1501, 1, []]);
  });

  it('fails a waiting call as soon as the page hangs up', async () => {
    const hangUps = [
      () => room.unlist('alice', CLIENT_INITIATED),
      () => {
        alice.link.flags = LinkFlag.Leaving;
        alice.link.probe(performance.now());
        alice.pump();
      },
    ];
    for (const hangUp of hangUps) {
      await begin();
      call(60_000).then((code) => got.push(code));
      await pass();
      hangUp();
      await pass(1);
      expect([got, failures]).to.eql([[1503], []]);
    }
  });

  it('lets a call wait for its method, unless it is recalled meanwhile', async () => {
    for (const id of ['kept', 'recalled']) request(id);
    await pass(2000);
    alice.send('streamTrailer', { streamId: 'recalled', reason: 'cancelled' });
    me.registerRpcMethod('tool', async ({ payload }) => (got.push(payload), 'done'));
    await pass(10_000);
    expect([got, responses()]).to.eql([['kept'], { kept: 'done', recalled: 1502 }]);
  });

  it('refuses a call whose method does not come, and at once when the link is no longer new', async () => {
    request('early');
    await pass(4900);
    expect(responses()).to.eql({});
    await pass(6000);
    request('late');
    await pass(1);
    expect(responses()).to.eql({ early: 1400, late: 1400 });
  });

  it('shows interceptors the calls of the app, and no greeting', async () => {
    me.addRpcInterceptor({
      interceptOutgoing: (info, next) => (got.push(info.method), next(info)),
    });
    room.list('stock');
    await finish(call(1000));
    expect([got, room.greeted]).to.eql([['tool'], ['alice', 'stock']]);
  });

  it('answers with the error that fits what became of the handler', async () => {
    const { RpcError } = await loadSdk();
    me.registerRpcMethod('tool', async ({ payload }) => {
      if (payload === 'large') return 'x'.repeat(8 * MiB);
      throw payload === 'own' ? new RpcError(7, 'no') : new Error('a bug');
    });
    for (const id of ['own', 'bug', 'large']) request(id);
    await pass();
    me.unregisterRpcMethod('tool');
    request('gone');
    await pass(6000);
    expect(responses()).to.eql({ own: 7, bug: 1500, large: 1504, gone: 1400 });
  });

  it('takes an ack and an answer only from the page that was called', async () => {
    const bob = new Page(room, 'bob');
    await pass();
    for (const [page, code] of [
      [bob, 1501],
      [alice, 1502],
    ] as const) {
      const result = call(1000);
      await pass();
      page.send('rpcAck', { requestId: lastRequestId() });
      bob.send('rpcResponse', {
        requestId: lastRequestId(),
        value: { case: 'payload', value: 'bob' },
      });
      expect(await finish(result)).to.equal(code);
    }
  });

  it("gives the caller a page's error, or its response that comes as a stream", async () => {
    const failing = call(1000);
    await pass();
    alice.send('rpcResponse', {
      requestId: lastRequestId(),
      value: { case: 'error', value: { code: 7 } },
    });
    const answered = call(1000);
    await pass();
    alice.text(
      'lk.rpc_response',
      's',
      'done',
      {},
      { attributes: { 'lk.rpc_request_id': lastRequestId() } },
    );
    expect(await finish(Promise.all([failing, answered]))).to.eql([7, 'done']);
  });

  it("runs an interceptor around a page's calls, until it is removed", async () => {
    const guard = { interceptIncoming: async () => 'stopped' };
    me.registerRpcMethod('tool', async () => 'done');
    me.addRpcInterceptor(guard);
    request('first');
    await pass();
    me.removeRpcInterceptor(guard);
    request('second');
    await pass();
    expect(responses()).to.eql({ first: 'stopped', second: 'done' });
  });
});

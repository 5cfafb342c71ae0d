import { expect } from 'chai';
import { type Peer, sleep } from '../bed';
import { E2EE, EAGER, STOCK } from './support/Meeting';
import { AGENT, missWhile } from './support/agents';
import { gapsAt, numbersAt, range, reportsAt, sendLast } from './support/expectations';
import { expectAccepted, expectInbox, openMail, outcomeOf, post } from './support/mail';
import { scenario } from './support/scenario';

const flush = (peer: Peer) => peer.run(({ room }) => room.localParticipant.flushData());

const untilEvents = (peer: Peer, wanted: string, count: number) =>
  peer.until(
    ({ events }, { wanted, count }) => events.filter(({ name }) => name === wanted).length >= count,
    { wanted, count },
  );

describe('Confirmed means that the app got it', () => {
  scenario(
    'a stream with no handler is reported, and arrives when sent again',
    async ({ meet }) => {
      const { alice, bob } = await meet({ alice: {}, bob: {} });
      await openMail(alice, bob);
      await bob.run(({ room }) => room.unregisterTextStreamHandler('mail'));
      const letter = { method: 'sendText', messageId: 'x', text: 'hello' } as const;

      await post(alice, 'unread', letter);
      await post(alice, 'behind it');
      await expectAccepted(alice, 'behind it', ['bob']);
      expect(await reportsAt(alice), 'while the stream waits').to.deep.equal([]);
      expect(await outcomeOf(alice, 'unread')).to.deep.equal({
        state: 'Unconfirmed',
        confirmed: [],
        unconfirmed: ['bob'],
      });
      expect(await reportsAt(alice)).to.have.length(1);
      await bob.run(({ room, notes }) =>
        room.registerTextStreamHandler('mail', () => notes.inbox.push('hello')),
      );
      await post(alice, 'again', letter);

      await expectAccepted(alice, 'again', ['bob']);
      await expectInbox(bob, ['behind it', 'hello']);
    },
  );

  scenario('data that nothing listens for is not confirmed', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    await openMail(alice);
    await bob.run(({ room }) => void room.removeAllListeners('dataReceived'));

    await post(alice, 'unheard');

    expect(await outcomeOf(alice, 'unheard')).to.deep.include({ unconfirmed: ['bob'] });
  });

  scenario('of more streams than may be open, just those that were read', async ({ meet }) => {
    const options = { dataStream: { maxOpenStreamsPerParticipant: 5 } };
    const { alice, bob } = await meet({ alice: {}, bob: { options } });
    await openMail(alice, bob);
    const names = range(0, 8).map(String);

    await alice.run(({ notes }, all) => {
      for (const name of all) notes.post(name, { method: 'sendFile' });
    }, names);

    for (const name of names.slice(0, 5)) await expectAccepted(alice, name, ['bob']);
    for (const name of names.slice(5))
      expect(await outcomeOf(alice, name)).to.deep.include({ state: 'Unconfirmed', confirmed: [] });
    await expectInbox(bob, names.slice(0, 5));
  });

  scenario('no flush confirms a peer that joined after a header', async ({ meet, join }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    await openMail(bob);
    await alice.run(async ({ room, notes }) => {
      notes.writer = await room.localParticipant.streamText({ topic: 'mail' });
    });
    await flush(alice);
    await openMail(await join('carol'));
    await alice.until(({ room }) => room.remoteParticipants.has('carol'));

    await alice.run(({ notes }) => notes.writer.write('late').then(() => notes.writer.close()));

    const verdict = { confirmed: ['bob'], unconfirmed: ['carol'] };
    expect([await flush(alice), await flush(alice)]).to.deep.equal([verdict, verdict]);
    expect(await reportsAt(alice)).to.deep.equal([]);
  });

  for (const [mode, options] of Object.entries({ 'in plaintext': {}, 'with E2EE': E2EE })) {
    scenario(
      `an id stands for its content, and overlapping tries arrive once, ${mode}`,
      async (m) => {
        const { alice, bob } = await m.meet({ alice: options, bob: options });
        await openMail(alice, bob);

        await alice.run(({ notes }) => {
          for (const method of ['publishData', 'sendFile']) {
            for (const name of ['a1', 'a2', 'b1']) {
              const letter = {
                method,
                messageId: 'x',
                text: `${method} ${name[0]}`,
                padding: 40_000,
              };
              notes.post(`${method} ${name}`, letter);
            }
          }
        });

        for (const name of ['a1', 'a2', 'b1'])
          await expectAccepted(alice, `sendFile ${name}`, ['bob']);
        await expectInbox(bob, ['publishData a', 'publishData b', 'sendFile a', 'sendFile b']);
      },
    );
  }
});

describe('What is lost is told', () => {
  scenario('what is directed to a fork that has left, and no broadcast', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    const toBob = { destinationIdentities: ['bob'] };
    await alice.send(2, toBob);
    await bob.until(({ received }) => received.length === 2);

    await bob.disconnect();
    await alice.send(1);
    await alice.send(2, toBob);
    await untilEvents(alice, 'dataDeliveryFailed', 2);
    await alice.disconnect();

    expect((await reportsAt(alice)).map(({ n }) => n)).to.deep.equal([3, 4]);
  });

  scenario('and nothing that a fork had before it went dark', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    await alice.send(20);
    await alice.until(({ room }) => !room.getDataStats().peers.bob.unconfirmed);

    bob.link.cut();
    await alice.disconnect();

    expect(await reportsAt(alice)).to.deep.equal([]);
  });

  scenario(
    "the backend's data that went by, as a gap with no name",
    async ({ join, server, room }) => {
      const alice = await join('alice', EAGER);
      const push = () => server.api.sendData(room, new Uint8Array(4), 0, {});
      await push();
      await alice.until(({ received }) => received.length);

      await missWhile(alice, push);

      await untilEvents(alice, 'dataGapDetected', 1);
      expect(await gapsAt(alice)).to.have.length(1);
    },
  );

  scenario('a page that unloads while sending, and not an idle one', async ({ meet }) => {
    const { busy, idle, bob } = await meet({ busy: {}, idle: {}, bob: {} });
    await sendLast(idle, bob);
    await flush(idle);
    await sendLast(busy, bob);

    for (const { link } of [busy, idle]) link.up.blocked = true;
    await busy.send(3);
    await Promise.all([busy, idle].map(({ page }) => page.goto('about:blank')));

    await untilEvents(bob, 'dataGapDetected', 1);
    await bob.until(({ room }) => !Object.keys(room.getDataStats().peers).length);
    expect(await gapsAt(bob)).to.deep.equal([{ identity: 'busy', count: undefined }]);
  });
});

describe('A call that has failed', () => {
  const ENDINGS = {
    'timed out': { responseTimeout: 2500 },
    'was aborted': { abortAfter: 2500 },
  };
  for (const [ending, limits] of Object.entries(ENDINGS)) {
    scenario(`does not start at a callee that was cut off, if it ${ending}`, async ({ meet }) => {
      const { alice, bob } = await meet({ alice: {}, bob: {} });
      await bob.run(({ room, notes }) => {
        notes.ran = [];
        room.registerRpcMethod('pay', async ({ payload }) => `${notes.ran.push(payload)}`);
      });
      const call = (payload: string, given = {}) =>
        alice.run(
          ({ room, failureOf }, { abortAfter, ...params }: any) =>
            failureOf(
              room.localParticipant.performRpc({
                ...{ destinationIdentity: 'bob', method: 'pay', ...params },
                signal: abortAfter && AbortSignal.timeout(abortAfter),
              }),
            ),
          { payload, ...given },
        );
      expect(await call('before')).to.equal(undefined);

      bob.link.down.blocked = true;
      expect((await call('late', limits))?.name).to.equal('Error');
      bob.link.restore();
      expect(await call('after', { responseTimeout: 60_000 })).to.equal(undefined);

      expect(await bob.run(({ notes }) => notes.ran)).to.deep.equal(['before', 'after']);
    });
  }

  scenario("does not run after the callee's next connect()", async ({ join }) => {
    const alice = await join('alice', STOCK);
    const bob = await join('bob');
    await alice.run(({ room, send }) => {
      const call = { destinationIdentity: 'bob', method: 'pay', payload: '' };
      room.localParticipant.performRpc(call).catch(() => {});
      return send();
    });
    await bob.until(({ received }) => received.length);

    await bob.disconnect();
    await bob.connect();
    await bob.run(({ room, notes }) =>
      room.registerRpcMethod('pay', async () => (notes.ran = 'ran')),
    );
    await sendLast(alice, bob);

    expect(await bob.run(({ notes }) => notes.ran)).to.equal(undefined);
  });
});

describe('Right after connecting', () => {
  scenario('chat waits until an agent lists us, and an RPC passes it', async ({ join, open }) => {
    const agent = await join('agent', AGENT);
    await agent.run(({ room, notes }) => {
      notes.log = [];
      room.registerRpcMethod('x', async () => `${notes.log.push('rpc')}`);
      room.registerTextStreamHandler('lk.chat', (_, { identity }) =>
        notes.log.push(room.remoteParticipants.has(identity) ? 'chat' : 'chat from a stranger'),
      );
    });
    const alice = await open('alice');

    await alice.run(async ({ connect, room: { localParticipant: me } }) => {
      await connect();
      me.sendText('hi', { topic: 'lk.chat' });
      await me.performRpc({ destinationIdentity: 'agent', method: 'x', payload: '' });
    });

    const log = await agent.until(({ notes }) => notes.log.length > 1 && notes.log);
    expect(log).to.have.members(['rpc', 'chat']);
  });

  scenario('a send just after the backend granted it goes out', async ({ meet, server, room }) => {
    const grants = { canPublish: false, canPublishData: false };
    const { alice, bob } = await meet({ alice: { grants }, bob: {} });

    alice.link.signal.down.pause();
    const permission = { canSubscribe: true, canPublishData: true };
    await server.api.updateParticipant(room, 'alice', { permission });
    await alice.run(({ send }) => void send());
    alice.link.signal.down.resume();

    await bob.until(({ received }) => received.length);
    expect(await numbersAt(bob)).to.deep.equal([0]);
  });

  scenario('with E2EE and no key yet, nobody has an error', async ({ meet }) => {
    const { alice, agent, bob } = await meet({
      agent: { ...AGENT, ...E2EE },
      bob: { ...STOCK, e2ee: {} },
      alice: { e2ee: {} },
    });

    await alice.run(({ keys }, key) => keys!.setKey(key), E2EE.e2ee!.key!);
    await alice.send(1, { destinationIdentities: ['agent'] });
    await flush(alice);
    await sleep(500);

    expect(await numbersAt(agent)).to.deep.equal([0]);
    for (const peer of [alice, bob]) expect(await peer.events('encryptionError')).to.deep.equal([]);
    expect(bob.consoleLines.filter(({ level }) => level === 'error')).to.deep.equal([]);
  });
});

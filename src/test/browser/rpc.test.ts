import { expect } from 'chai';
import { type Peer, sleep } from '../bed';
import { E2EE, EAGER, STOCK } from './support/Meeting';
import { range, sendLast } from './support/expectations';
import {
  loseUplinkThenRejoin,
  rejoin,
  stall,
  whileOffline,
  whileRejoining,
} from './support/faults';
import { scenario } from './support/scenario';
import { callResult, runsAt, serveEcho, startCall } from './support/traffic';

const CONNECTION_TIMEOUT = 1501;

/** Registers an `echo` that answers when the test calls `notes.answer()`. */
function serveSlowEcho(peer: Peer) {
  return peer.run(({ room, notes }) => {
    room.registerRpcMethod(
      'echo',
      ({ payload }) => new Promise((resolve) => (notes.answer = () => resolve(payload))),
    );
  });
}

describe('RPC', () => {
  scenario(
    'a call on a stalled link fails during the stall, and never runs',
    { load: 'long' },
    async ({ meet }) => {
      const { alice, bob } = await meet({ alice: EAGER, bob: {} });
      await serveEcho(bob);
      await stall(alice);

      await startCall(alice, bob, 'pay', 8000);
      const { error } = await callResult(alice, 12_000);
      alice.link.restore();
      await sendLast(alice, bob);

      expect(error?.code).to.equal(CONNECTION_TIMEOUT);
      expect(await runsAt(bob)).to.deep.equal([]);
    },
  );

  scenario(
    'a call outlasts an outage longer than the ack timeout, and runs once',
    { load: 'long' },
    async ({ meet }) => {
      const { alice, bob } = await meet({ alice: EAGER, bob: STOCK });
      await serveEcho(bob);

      await whileOffline(alice, async () => {
        await startCall(alice, bob, 'pay');
        await sleep(7500);
      });

      expect(await callResult(alice)).to.deep.equal({ response: 'pay' });
      await sendLast(alice, bob);
      expect(await runsAt(bob)).to.deep.equal(['pay']);
    },
  );

  scenario('a 20 KB call made during a rejoin works', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: EAGER, bob: STOCK });
    const payload = 'x'.repeat(20_000);
    await serveEcho(bob);

    await whileRejoining(alice, () => startCall(alice, bob, payload));

    expect(await callResult(alice)).to.deep.equal({ response: payload });
  });

  scenario("a pending call survives the caller's rejoin", async ({ meet }) => {
    const { alice, bob } = await meet({ alice: EAGER, bob: {} });
    await serveSlowEcho(bob);
    await startCall(alice, bob, 'pay');
    await bob.until(({ notes }) => 'answer' in notes);

    await whileRejoining(alice, () => bob.run(({ notes }) => notes.answer()));

    expect(await callResult(alice)).to.deep.equal({ response: 'pay' });
  });

  for (const [mode, options] of Object.entries({ 'in plaintext': {}, 'with E2EE': E2EE })) {
    scenario(
      `a request that died with its session is repaired and runs once, ${mode}`,
      async ({ meet }) => {
        const { alice, bob } = await meet({ alice: { ...EAGER, ...options }, bob: options });
        await serveEcho(bob);

        await loseUplinkThenRejoin(alice, async () => {
          await startCall(alice, bob, 'pay');
          await sleep(300);
        });

        expect(await callResult(alice)).to.deep.equal({ response: 'pay' });
        await rejoin(bob);
        await sendLast(alice, bob);
        expect(await runsAt(bob)).to.deep.equal(['pay']);
      },
    );
  }

  scenario('a reply that cannot be sent is no unhandled rejection', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: STOCK, bob: {} });
    await serveEcho(bob);
    await bob.run(({ wire, notes }) => {
      wire.reliable.send = () => {
        notes.refusals = (notes.refusals ?? 0) + 1;
        throw new DOMException('The queue is full', 'OperationError');
      };
    });

    await startCall(alice, bob, 'pay');
    await bob.until(({ notes }) => notes.runs.length === 1 && notes.refusals >= 2);
    await sendLast(alice, bob);

    expect(bob.pageErrors).to.deep.equal([]);
  });

  scenario('a reply after disconnect() is no unhandled rejection', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: STOCK, bob: {} });
    await serveSlowEcho(bob);
    await startCall(alice, bob, 'pay');
    await bob.until(({ notes }) => 'answer' in notes);

    await bob.disconnect();
    await bob.run(({ notes }) => notes.answer());

    expect(await callResult(alice)).to.have.keys('error');
    await bob.connect();
    expect(bob.pageErrors).to.deep.equal([]);
  });

  scenario('handlers run in the order of the calls, whatever their size', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    await serveEcho(bob);

    await alice.run(async ({ room, noise }) => {
      const calls = Array.from({ length: 20 }, (_, n) => {
        const payload = `${n} ${noise(n % 2 ? 1 : 20_000).join()}`;
        return room.localParticipant.performRpc({
          destinationIdentity: 'bob',
          method: 'echo',
          payload,
        });
      });
      await Promise.all(calls);
    });

    expect((await runsAt(bob)).map((payload) => parseInt(payload))).to.deep.equal(range(0, 20));
  });
});

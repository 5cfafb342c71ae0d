import { expect } from 'chai';
import { EAGER, STOCK } from './support/Meeting';
import { numbersAt, range, reportsAt, sendLast } from './support/expectations';
import { stall, whileOffline } from './support/faults';
import { scenario } from './support/scenario';
import {
  fileResult,
  readFile,
  readTexts,
  runsAt,
  serveEcho,
  startFile,
  textsAt,
} from './support/traffic';

const SEND_FAILED = 1505;

describe('An abort signal', () => {
  for (const when of ['before the call', 'while the message waits'] as const) {
    scenario(
      `withdraws data, a text, a file and an RPC when it fires ${when}`,
      async ({ meet }) => {
        const { alice, bob } = await meet({ alice: {}, bob: {} });
        await Promise.all([readTexts(bob), readFile(bob), serveEcho(bob)]);
        await stall(alice);

        await alice.run(({ room, notes, numbered, failureOf }, early) => {
          const signal = early ? AbortSignal.abort() : AbortSignal.timeout(300);
          const me = room.localParticipant;
          const calls = [
            me.publishData(numbered(999), { reliable: true, signal }),
            me.sendText('text', { topic: 'text', signal }),
            me.sendFile(new File(['file'], 'file'), { topic: 'file', signal }),
            me.performRpc({ destinationIdentity: 'bob', method: 'echo', payload: 'pay', signal }),
          ];
          Promise.all(calls.map(failureOf)).then((failures) => (notes.failures = failures));
        }, when === 'before the call');
        const [data, text, file, rpc] = await alice.until(
          ({ notes }) => notes.failures,
          undefined,
          5000,
        );
        alice.link.restore();
        await sendLast(alice, bob);

        expect(data).to.include({ reasonName: 'Aborted', safeToResend: true, n: 999 });
        expect([text?.reasonName, file?.reasonName, rpc?.cause?.reasonName]).to.deep.equal(
          Array(3).fill('Aborted'),
        );
        expect(rpc?.code).to.equal(SEND_FAILED);
        expect(await numbersAt(bob)).to.deep.equal(range(0, 101));
        expect(await textsAt(bob, 0)).to.deep.equal([]);
        expect(await bob.run(({ notes }) => notes.bytesRead)).to.equal(undefined);
        expect(await runsAt(bob)).to.deep.equal([]);
        expect(await reportsAt(alice)).to.deep.equal([]);
      },
    );
  }

  scenario(
    'withdraws a message that was queued during a reconnect, and reports it',
    async ({ meet }) => {
      const { alice, bob } = await meet({ alice: EAGER, bob: STOCK });

      await whileOffline(alice, () =>
        alice.run(async ({ send }) => {
          const controller = new AbortController();
          await send();
          await send({ signal: controller.signal });
          controller.abort();
        }),
      );
      await sendLast(alice, bob);

      expect(await numbersAt(bob)).to.deep.equal([0, 2]);
      expect((await reportsAt(alice)).map(({ n, reasonName }) => [n, reasonName])).to.deep.equal([
        [1, 'Aborted'],
      ]);
    },
  );

  scenario('has no effect on a message that was written', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: STOCK });

    await alice.run(async ({ send }) => {
      const controller = new AbortController();
      await send({ signal: controller.signal });
      controller.abort();
    });
    await sendLast(alice, bob);

    expect(await numbersAt(bob)).to.deep.equal([0, 1]);
    expect(await reportsAt(alice)).to.deep.equal([]);
  });

  scenario('ends a file in mid-transfer with an error on both sides', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: STOCK });
    await readFile(bob);
    alice.link.shape({ delay: 50 });

    await startFile(alice, 12_000_000);
    await bob.until(({ notes }) => notes.bytesRead > 0);
    await alice.run(({ notes }) => notes.transfer.abort());

    expect((await fileResult(alice)).error?.reasonName).to.equal('Aborted');
    expect(await fileResult(bob)).to.have.keys('error');
  });
});

import { expect } from 'chai';
import { sleep, until } from '../bed';
import { NO_REPAIR, STOCK } from '../browser/support/Meeting';
import { arrival, reportsAt, sendLast } from '../browser/support/expectations';
import { REACT_NATIVE } from '../browser/support/reactNative';
import { scenario } from '../browser/support/scenario';
import { fileResult, readFile, startFile } from '../browser/support/traffic';

describe("With React Native's bufferedAmount", () => {
  for (const [mode, options] of Object.entries({ 'repair on': {}, 'repair off': NO_REPAIR })) {
    scenario(`a flush resolves once the server has the backlog, with ${mode}`, async ({ meet }) => {
      const { alice, bob } = await meet({ alice: { ...REACT_NATIVE, ...options }, bob: STOCK });
      alice.link.limitUplink(250_000);

      await alice.send(50, { size: 10_000 });
      const flushed = await alice.run(({ room }) =>
        room.localParticipant.flushData({ signal: AbortSignal.timeout(60_000) }),
      );
      alice.link.cut();

      expect(flushed).to.deep.equal({ confirmed: [], unconfirmed: ['bob'] });
      await arrival(bob, alice, 49);
    });

    scenario(
      `a flush does not take a stall for the end of the backlog, with ${mode}`,
      async ({ meet }) => {
        const { alice, bob } = await meet({ alice: { ...REACT_NATIVE, ...options }, bob: STOCK });
        const { link } = alice;
        link.limitUplink(250_000);
        // By then, with what the narrow link dropped, more bytes have been sent than were written.
        const stallAt = link.up.bytes + 400_000;
        const stall = async () => {
          await until('most of the backlog has passed', () => link.up.bytes > stallAt);
          link.up.blocked = true;
          await sleep(4000);
          link.restore();
        };

        await alice.send(50, { size: 10_000 });
        const flush = alice.run(({ room }) =>
          room.localParticipant.flushData({ signal: AbortSignal.timeout(60_000) }),
        );
        await Promise.all([stall(), flush]);
        link.cut();

        await arrival(bob, alice, 49);
      },
    );

    scenario(`a flush on an idle channel resolves, with ${mode}`, async ({ meet }) => {
      const { alice, bob } = await meet({ alice: { ...REACT_NATIVE, ...options }, bob: STOCK });
      await sendLast(alice, bob);
      await alice.until(({ wire }) => wire.reliable.bufferedAmount > 0);

      const flushed = await alice.run(({ room }) =>
        room.localParticipant.flushData({ signal: AbortSignal.timeout(60_000) }),
      );

      expect(flushed).to.deep.equal({ confirmed: [], unconfirmed: ['bob'] });
    });
  }

  scenario('a file arrives, and leaving after it raises no alarm', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: REACT_NATIVE, bob: STOCK });
    await readFile(bob);

    const digest = await startFile(alice, 500_000);
    expect(await fileResult(bob)).to.deep.equal({ digest });
    await alice.disconnect();

    expect(await reportsAt(alice)).to.deep.equal([]);
  });
});

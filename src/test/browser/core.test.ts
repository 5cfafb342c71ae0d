import { expect } from 'chai';
import { EAGER } from './support/Meeting';
import { expectWholeStream, reportsAt } from './support/expectations';
import { goOffline, loseUplinkThenRejoin, streamAcross } from './support/faults';
import { scenario } from './support/scenario';
import { callResult, serveEcho, startCall } from './support/traffic';

const CORE = { ...EAGER, core: true };

describe('A room from ./core', () => {
  scenario('repairs a stream, calls, flushes and counts', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: CORE, bob: CORE });
    await serveEcho(bob);

    await streamAcross(alice, [bob], () => loseUplinkThenRejoin(alice));
    await startCall(alice, bob, 'ping');

    expect(await callResult(alice)).to.deep.equal({ response: 'ping' });
    const flushed = await alice.run(({ room }) => room.localParticipant.flushData());
    expect(flushed).to.deep.equal({ confirmed: ['bob'], unconfirmed: [] });
    expect((await alice.run(({ room }) => room.getDataStats())).repaired).to.be.above(0);
    await expectWholeStream(alice, bob);
  });

  scenario('takes the options, and reports with the exported error', async ({ join }) => {
    const alice = await join('alice', { ...CORE, options: { dataDelivery: { maxAge: 200 } } });
    await alice.run(({ room, sdk, notes }) => {
      room.on(sdk.RoomEvent.DataDeliveryFailed, (error) => {
        notes.recognised =
          error instanceof sdk.DataDeliveryError &&
          error.reason === sdk.DataDeliveryErrorReason.Expired;
      });
    });
    await goOffline(alice);

    await alice.send();

    await alice.until(({ notes }) => notes.recognised);
    expect(await reportsAt(alice)).to.have.length(1);
  });
});

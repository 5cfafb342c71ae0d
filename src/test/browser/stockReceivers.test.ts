import { expect } from 'chai';
import { EAGER, STOCK, TWO_CONNECTIONS } from './support/Meeting';
import { expectDeliveredOrReported, numbersAt, reportsAt, sendLast } from './support/expectations';
import {
  closeChannel,
  loseSession,
  loseUplinkThenRejoin,
  rejoin,
  streamAcross,
  whileRejoining,
} from './support/faults';
import { numbersIn, packetsAt, recordWire } from './support/packets';
import { scenario } from './support/scenario';

const CASES = [
  { title: 'a full reconnect', fault: rejoin },
  { title: 'a full reconnect with two peer connections', fault: rejoin, options: TWO_CONNECTIONS },
  { title: 'a session that the server closes', fault: loseSession },
  { title: 'a lost uplink and a full reconnect', fault: loseUplinkThenRejoin },
  { title: 'a closed channel', fault: closeChannel },
  {
    title: 'a closed channel with two peer connections',
    fault: closeChannel,
    options: TWO_CONNECTIONS,
  },
];

describe('Towards a stock receiver', () => {
  for (const { title, fault, options } of CASES) {
    scenario(
      `sending goes on after ${title}, and only what was written is in doubt`,
      async ({ meet }) => {
        const { alice, bob } = await meet({ alice: { ...EAGER, ...options }, bob: STOCK });
        await recordWire(alice);

        await streamAcross(alice, [bob], () => fault(alice));
        await sendLast(alice, bob);
        await alice.disconnect();

        await expectDeliveredOrReported(alice, bob);
        expect((await alice.sent()).filter(({ error }) => error)).to.deep.equal([]);
        const written = numbersIn(await packetsAt(alice, 'written'));
        const reports = await reportsAt(alice);
        for (const report of reports) {
          expect(report).to.include({ reasonName: 'Unconfirmed', safeToResend: false });
          expect(written).to.include(report.n);
        }
        expect(new Set(reports.map(({ n }) => n)).size).to.equal(reports.length);
      },
    );
  }

  scenario('a rejoin reports what was on the wire, and sends what was queued', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: EAGER, bob: STOCK });

    alice.link.up.blocked = true;
    await alice.send(2, { topic: 'written', destinationIdentities: ['bob'] });
    await whileRejoining(alice, () => alice.send(2, { topic: 'queued' }));
    await sendLast(alice, bob);

    expect(await numbersAt(bob)).to.deep.equal([2, 3, 4]);
    await alice.disconnect();
    const reports = await reportsAt(alice);
    expect(reports.map(({ n }) => n)).to.deep.equal([0, 1]);
    expect(reports[0]).to.deep.include({
      name: 'DataDeliveryError',
      reasonName: 'Unconfirmed',
      topic: 'written',
      destinationIdentities: ['bob'],
      unconfirmedIdentities: ['bob'],
    });
  });

  scenario('a stream that was on the wire is reported once, by its id', async ({ meet }) => {
    const { alice } = await meet({ alice: EAGER, bob: STOCK });

    await loseUplinkThenRejoin(alice, () =>
      alice.run(async ({ room }) => {
        const writer = await room.localParticipant.streamText({ topic: 'text', streamId: 'story' });
        await writer.write('one');
        await writer.write('two');
        await writer.close();
      }),
    );
    await alice.disconnect();

    const reports = await reportsAt(alice);
    expect(reports.map(({ reasonName, streamId }) => [reasonName, streamId])).to.deep.equal([
      ['Unconfirmed', 'story'],
    ]);
  });
});

import { expect } from 'chai';
import { audit } from '../bed';
import { EAGER, STOCK } from './support/Meeting';
import {
  arrival,
  expectDeliveredOrReported,
  expectExactlyOnce,
  expectWholeStream,
  gapsAt,
  numbersAt,
  range,
  reportsAt,
  sendLast,
} from './support/expectations';
import { DROPPING, loseUplinkThenRejoin, rejoin, streamAcross } from './support/faults';
import { isControl, losePackets, packetsAt, recordWire } from './support/packets';
import { scenario } from './support/scenario';

const ROSTER_EVENTS =
  /^(participant(Connected|Disconnected|Active|PermissionsChanged)|connectionQualityChanged)$/;

describe('Mixed rooms', () => {
  scenario(
    'a stock peer sees no duplicate, extra event or log line while forks repair',
    async ({ meet, server }) => {
      const { alice, bob, carol } = await meet({ alice: EAGER, bob: EAGER, carol: STOCK });
      await recordWire(carol);
      const [events, lines] = [(await carol.events()).length, carol.consoleLines.length];

      await streamAcross(alice, [bob, carol], async () => {
        await loseUplinkThenRejoin(alice);
        await rejoin(bob);
      });
      await sendLast(alice, bob, carol);

      await expectDeliveredOrReported(alice, carol);
      const { delivered, sent, duplicated, reordered } = await audit(alice, bob);
      expect({ delivered, duplicated, reordered }).to.deep.equal({
        delivered: sent,
        duplicated: [],
        reordered: [],
      });
      for (const report of await reportsAt(alice))
        expect(report.unconfirmedIdentities).to.include('carol');
      expect((await packetsAt(carol, 'read')).filter(isControl)).not.to.deep.equal([]);
      const names = (await carol.events()).slice(events).map(({ name }) => name);
      expect(names.filter((name) => !ROSTER_EVENTS.test(name))).to.deep.equal([]);
      expect(carol.consoleLines.slice(lines)).to.deep.equal([]);
      expect(server.log).not.to.include('unsupported data packet');
    },
  );

  scenario(
    '3,000 quick messages are repaired for a fork, and read by a hidden stock listener',
    async ({ meet, join }) => {
      const { alice, bob } = await meet({ alice: {}, bob: {} });
      const ghost = await join('ghost', { ...STOCK, grants: { hidden: true } });
      await sendLast(alice, bob, ghost);
      await losePackets(bob, { size: 200, skip: 2000, count: 700 });

      await alice.send(3000, { size: 200 });
      await sendLast(alice, bob, ghost);

      expect(await numbersAt(bob)).to.deep.equal(range(0, 3002));
      expect(await numbersAt(ghost)).to.deep.equal(range(0, 3002));
      expect(await alice.run(({ room }) => room.getDataStats().repaired)).to.be.at.least(700);
      expect([...(await reportsAt(alice)), ...(await gapsAt(bob))]).to.deep.equal([]);
    },
  );

  scenario("a stock sender's messages reach a fork as they do upstream", async ({ meet }) => {
    const { alice, bob } = await meet({ alice: STOCK, bob: {} });
    await losePackets(bob, { skip: 1 });

    await alice.send(3, { size: 1000 });
    await sendLast(alice, bob);

    expect(await numbersAt(bob)).to.deep.equal([0, 2, 3]);
    expect(await gapsAt(bob)).to.deep.equal([]);
  });

  scenario(
    'broadcasts and directed messages keep their order under server drops',
    { server: DROPPING },
    async ({ meet }) => {
      const { alice, bob, carol } = await meet({ alice: {}, bob: {}, carol: {} });
      for (const { link } of [bob, carol]) link.shape({ delay: 100 });

      await alice.run(async ({ send }) => {
        const lanes = [[], ['bob'], ['carol'], ['bob', 'carol'], ['bob']];
        for (let i = 0; i < 60; i++)
          await send({ size: 10_000, destinationIdentities: lanes[i % 5] });
      });

      await expectWholeStream(alice, bob, carol);
      expect((await alice.run(({ room }) => room.getDataStats())).repaired).to.be.above(0);
    },
  );

  for (const [kind, grants] of Object.entries({
    hidden: { hidden: true },
    'listen-only': { canPublishData: false },
  })) {
    scenario(
      `a ${kind} fork takes others' messages for no gap, and reports a real one`,
      async ({ meet, join }) => {
        const carol = await join('carol', { grants });
        const { alice, bob } = await meet({ alice: {}, bob: {} });

        for (let i = 0; i < 3; i++) {
          await alice.send();
          await alice.send(1, { destinationIdentities: ['bob'] });
        }
        await sendLast(alice, carol);
        await expectExactlyOnce(alice, carol);
        await losePackets(carol, { count: 2 });
        await alice.send(2, { size: 1000 });
        await sendLast(alice, bob, carol);

        expect(await numbersAt(carol)).to.deep.equal([0, 2, 4, 6, 9]);
        expect(await gapsAt(carol)).to.deep.equal([{ identity: 'alice', count: 2 }]);
        await expectExactlyOnce(alice, bob);
      },
    );
  }

  scenario('a hidden fork is heard once and in order, across its rejoin', async ({ join }) => {
    const bob = await join('bob');
    const ghost = await join('ghost', { ...EAGER, grants: { hidden: true } });

    await ghost.send(3);
    await bob.until(({ received }) => received.length === 3);
    await rejoin(ghost);
    await ghost.send(3);

    await bob.until(({ received }) => received.at(-1)?.n === 5);
    expect(await numbersAt(bob)).to.deep.equal(range(0, 6));
    expect((await bob.received()).filter(({ identity }) => identity)).to.deep.equal([]);
  });

  scenario('a sender that waits for repair holds up no other sender', async ({ meet }) => {
    const { alice, bob, carol } = await meet({ alice: {}, bob: {}, carol: {} });
    await sendLast(alice, bob);
    await losePackets(bob, { count: Infinity });
    await alice.send(1, { size: 1000 });
    await alice.send();
    await bob.until(({ notes }) => notes.lost > 0);

    await sendLast(carol, bob);
    expect((await audit(alice, bob)).delivered).to.equal(1);
    await bob.run(({ wire }) => wire.loseIncoming());

    await arrival(bob, alice, 2);
    await expectExactlyOnce(alice, bob);
  });
});

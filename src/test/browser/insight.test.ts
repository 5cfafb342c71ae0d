import { expect } from 'chai';
import manifest from '../../../package.json';
import type { Peer } from '../bed';
import { EAGER, STOCK } from './support/Meeting';
import { sendLast } from './support/expectations';
import { whileRejoining } from './support/faults';
import { abort, expectAccepted, expectInbox, openMail, outcomeOf, post } from './support/mail';
import { losePackets } from './support/packets';
import { scenario } from './support/scenario';

const SECRET = 'for your eyes only';

/** Keeps each line of the SDK's log in `notes.log`, with any bytes in its context read as text. */
function recordLog(peer: Peer) {
  return peer.run(({ sdk, notes }) => {
    notes.log = [];
    const spell = (_key: string, value: unknown) => {
      if (typeof value === 'bigint') return `${value}`;
      if (value instanceof Error) return { ...value, message: value.message };
      const isBytes = ArrayBuffer.isView(value) || value instanceof ArrayBuffer;
      return isBytes ? new TextDecoder().decode(value as ArrayBuffer) : value;
    };
    // The logger would store its level, and so pass it on to the pages of other tests.
    Object.defineProperty(window, 'localStorage', { value: {} });
    sdk.setLogLevel('debug');
    sdk.setLogExtension((level, message, context) => {
      notes.log.push({
        level: sdk.LogLevel[level],
        message,
        context: JSON.stringify(context, spell),
      });
    });
  });
}

describe('An app can see', () => {
  scenario(
    'holds, asks, repairs, probes and reports in the log, but no payload',
    async ({ open }) => {
      const peers = [await open('alice', EAGER), await open('bob'), await open('carol', STOCK)];
      const [alice, bob, carol] = peers;
      await openMail(alice, bob);
      await Promise.all([alice, bob].map(recordLog));
      for (const peer of [bob, carol, alice]) await peer.connect();

      await post(alice, `${SECRET}, early`);
      await expectInbox(bob, [`${SECRET}, early`]);
      await losePackets(bob);
      await alice.run(({ notes }, secret) => {
        notes.post(`${secret}, lost`, { padding: 1000 });
        notes.post(`${secret}, held`, { method: 'sendText' });
      }, SECRET);
      await expectAccepted(alice, `${SECRET}, held`, ['bob'], ['carol']);
      await post(alice, `${SECRET}, stock`, { destinationIdentities: ['carol'] });
      await outcomeOf(alice, `${SECRET}, stock`);
      await whileRejoining(alice, async () => {
        await post(alice, `${SECRET}, withdrawn`);
        await abort(alice, `${SECRET}, withdrawn`);
      });

      const log = (
        await Promise.all([alice, bob].map((peer) => peer.run(({ notes }) => notes.log)))
      ).flat();
      const debugLines = log.filter(({ level }) => level === 'debug').map(({ message }) => message);
      expect(debugLines).to.include.members(
        ['hold', 'ask', 'repair', 'probe', 'ping', 'report'].map(
          (what) => `reliable data: ${what}`,
        ),
      );
      const leaks = log.filter(({ message, context }) =>
        [SECRET, btoa(SECRET)].some((spelling) => `${message} ${context}`.includes(spelling)),
      );
      expect(leaks.map(({ message }) => message)).to.deep.equal([]);
    },
  );

  scenario('each peer in getDataStats()', { load: 'long' }, async ({ meet }) => {
    const { alice, bob, carol } = await meet({ alice: {}, bob: EAGER, carol: STOCK });
    const peersNow = () => alice.run(({ room }) => room.getDataStats().peers);
    await openMail(alice);
    bob.link.shape({ delay: 100 });
    await post(alice, 'first');
    await expectAccepted(alice, 'first', ['bob'], ['carol']);

    const settled = await peersNow();
    expect(settled).to.have.keys('bob', 'carol');
    expect(settled.bob).to.include({ kind: 'fork', state: 'present', unconfirmed: 0 });
    expect(settled.bob.roundTrip).to.be.above(0);
    expect(settled.carol).to.include({ kind: 'stock', state: 'present' });

    await whileRejoining(bob, async () => {
      await alice.until(({ room }) => room.getDataStats().peers.bob.state === 'awaited');
      for (const name of ['second', 'third']) await post(alice, name);
      await sendLast(alice, carol);
      expect((await peersNow()).bob).to.include({ kind: 'fork', unconfirmed: 3 });
    });
    await post(alice, 'last');
    await expectAccepted(alice, 'last', ['bob'], ['carol']);

    expect((await peersNow()).bob).to.include({ unconfirmed: 0 });
    await alice.until(({ room }) => room.getDataStats().peers.bob.state === 'present');
  });

  scenario('when a failed message was published, and which fork it runs', async ({ join }) => {
    const alice = await join('alice', EAGER);

    await whileRejoining(alice, async () => {
      const { before, after, sentAt } = await alice.run(async ({ room, numbered }) => {
        const failed = new Promise<any>((resolve) => room.once('dataDeliveryFailed', resolve));
        const options = { reliable: true, signal: AbortSignal.timeout(1000) };
        const before = Date.now();
        await room.localParticipant.publishData(numbered(0), options);
        return { before, after: Date.now(), sentAt: (await failed).sentAt };
      });
      // The SDK's clock and `Date` may round differently.
      expect(sentAt).to.be.within(before - 50, after + 50);
    });

    expect(await alice.run(({ sdk }) => [sdk.forkVersion, sdk.version])).to.deep.equal([
      manifest.version,
      manifest.devDependencies['livekit-client-upstream'].split('@').pop(),
    ]);
  });
});

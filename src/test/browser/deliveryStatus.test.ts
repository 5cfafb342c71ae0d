import { expect } from 'chai';
import { sleep } from '../bed';
import { E2EE, EAGER, STOCK } from './support/Meeting';
import { arrival, gapsAt, reportsAt, sendLast } from './support/expectations';
import {
  goOffline,
  loseUplinkThenRejoin,
  stall,
  whileOffline,
  whileRejoining,
} from './support/faults';
import {
  METHODS,
  abort,
  expectAccepted,
  expectInbox,
  openMail,
  outcomeOf,
  post,
  statusReaches,
  statusesOf,
} from './support/mail';
import { packetsAt, recordWire } from './support/packets';
import { scenario } from './support/scenario';

describe('onDelivery', () => {
  for (const [mode, options] of Object.entries({ 'in plaintext': {}, 'with E2EE': E2EE })) {
    scenario(
      `confirms a fork and not a stock peer, for every send method, ${mode}`,
      async ({ meet }) => {
        const stock = { ...options, ...STOCK };
        const { alice, bob, carol } = await meet({ alice: options, bob: options, carol: stock });
        await openMail(alice, bob, carol);

        for (const method of METHODS) {
          await post(alice, method, { method });
          await post(alice, `long ${method}`, { method, padding: 50_000 });
        }
        await post(alice, 'to bob', { destinationIdentities: ['bob'] });
        await post(alice, 'to carol', { method: 'sendText', destinationIdentities: ['carol'] });

        const broadcasts = METHODS.flatMap((method) => [method, `long ${method}`]);
        for (const name of broadcasts) await expectAccepted(alice, name, ['bob'], ['carol']);
        await expectAccepted(alice, 'to bob', ['bob']);
        await expectAccepted(alice, 'to carol', [], ['carol']);
        await expectInbox(bob, [...broadcasts, 'to bob']);
        await expectInbox(carol, [...broadcasts, 'to carol']);
      },
    );
  }

  scenario('ends in an empty room', async ({ join }) => {
    const alice = await join('alice');
    await openMail(alice);

    await post(alice, 'alone');

    await expectAccepted(alice, 'alone', []);
  });

  scenario('lets an offline peer delay only its own entry', async ({ meet }) => {
    const { alice, bob, carol } = await meet({ alice: {}, bob: {}, carol: EAGER });
    await openMail(alice, bob, carol);
    await sendLast(alice, bob, carol);

    await whileOffline(carol, async () => {
      await post(alice, 'to all');
      await post(alice, 'to bob', { destinationIdentities: ['bob'] });
      await expectAccepted(alice, 'to bob', ['bob']);
      expect(await statusReaches(alice, 'to all', { by: 'bob' })).to.deep.include({
        state: 'accepted',
        confirmed: ['bob'],
        pending: ['carol'],
        done: false,
      });
    });

    await expectAccepted(alice, 'to all', ['bob', 'carol']);
    await expectInbox(carol, ['to all']);
  });

  scenario('follows each message through a lost session, and fails one alone', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: EAGER, bob: {} });
    await openMail(alice, bob);
    await sendLast(alice, bob);

    await loseUplinkThenRejoin(alice, async () => {
      await post(alice, 'lost');
      const status = await statusReaches(alice, 'lost', { state: 'written' });
      expect(status).to.deep.include({ confirmed: [], pending: ['bob'], done: false });
    });
    await whileRejoining(alice, async () => {
      for (const name of ['before', 'withdrawn', 'after']) await post(alice, name);
      await abort(alice, 'withdrawn');
      expect(await outcomeOf(alice, 'withdrawn')).to.deep.include({
        state: 'Aborted',
        confirmed: [],
      });
      expect((await statusesOf(alice, 'after')).at(-1).state).to.equal('queued');
    });

    for (const name of ['lost', 'before', 'after']) await expectAccepted(alice, name, ['bob']);
    await expectInbox(bob, ['lost', 'before', 'after']);
    expect((await reportsAt(alice)).map(({ reasonName }) => reasonName)).to.deep.equal(['Aborted']);
  });

  scenario('has ended for every message when disconnect() resolves', async ({ meet }) => {
    const { alice, bob, carol } = await meet({ alice: {}, bob: {}, carol: EAGER });
    await openMail(alice);
    await sendLast(alice, bob, carol);
    await goOffline(carol);
    await post(alice, 'half confirmed');
    await statusReaches(alice, 'half confirmed', { by: 'bob' });
    alice.link.up.blocked = true;
    await post(alice, 'written');
    await statusReaches(alice, 'written', { state: 'written' });
    await stall(alice);
    for (const method of METHODS) await post(alice, method, { method });

    const unended = await alice.run(async ({ room, notes }) => {
      await room.disconnect();
      return Object.keys(notes.statuses).filter((name) => !notes.statuses[name].at(-1).done);
    });

    expect(unended).to.deep.equal([]);
    expect(await outcomeOf(alice, 'half confirmed')).to.deep.include({
      confirmed: ['bob'],
      unconfirmed: ['carol'],
    });
    expect(await outcomeOf(alice, 'written')).to.deep.equal({
      state: 'Unconfirmed',
      confirmed: [],
      unconfirmed: ['bob', 'carol'],
    });
    for (const name of METHODS) {
      expect(await outcomeOf(alice, name)).to.deep.include({
        state: 'Disconnected',
        confirmed: [],
      });
    }
  });

  scenario('confirms a peer only for what it could decrypt', async ({ meet }) => {
    const wrongKey = { e2ee: { key: 'another secret' } };
    const { alice, bob, carol } = await meet({ alice: E2EE, bob: E2EE, carol: wrongKey });
    await openMail(alice, bob, carol);

    for (const method of METHODS) await post(alice, method, { method, messageId: method });
    for (const name of METHODS) await expectAccepted(alice, name, ['bob'], ['carol']);
    await carol.run(({ keys }, key) => keys!.setKey(key), E2EE.e2ee!.key!);
    await post(alice, 'again', { messageId: 'publishData', text: 'publishData' });

    await expectAccepted(alice, 'again', ['bob', 'carol']);
    await expectInbox(bob, [...METHODS]);
    await expectInbox(carol, ['publishData']);
  });

  scenario('does not confirm a message that fell into a gap', async ({ meet }) => {
    const forgetful = { options: { dataDelivery: { maxAge: 1500 } } };
    const { alice, bob } = await meet({ alice: forgetful, bob: EAGER });
    await openMail(alice, bob);
    await sendLast(alice, bob);

    await whileRejoining(bob, async () => {
      await post(alice, 'forgotten');
      await sleep(2000);
    });
    await sendLast(alice, bob);
    await post(alice, 'later');

    await expectAccepted(alice, 'later', ['bob']);
    expect(await outcomeOf(alice, 'forgotten')).to.deep.include({
      confirmed: [],
      unconfirmed: ['bob'],
    });
    expect(await gapsAt(bob)).to.have.length(1);
    await expectInbox(bob, ['later']);
  });

  scenario('goes on when the callback throws', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    await openMail(alice, bob);

    const failure = await alice.run(({ notes }) => {
      const onDelivery = (status: object) => {
        notes.statuses.throwing.push(status);
        throw new Error('a bug in the app');
      };
      return notes.post('throwing', { onDelivery });
    });
    await post(alice, 'next');

    expect(failure).to.equal(undefined);
    for (const name of ['throwing', 'next']) await expectAccepted(alice, name, ['bob']);
    await expectInbox(bob, ['throwing', 'next']);
    expect(await reportsAt(alice)).to.deep.equal([]);
  });

  scenario('costs a receiver 25 packets a second at most, and one unless set', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    await recordWire(bob);
    // Its greetings, which are broadcasts, go on for a while after it has joined.
    const answers = async () =>
      (await packetsAt(bob, 'written')).filter((packet) => packet.destinationIdentities.length > 0)
        .length;
    const sendThousand = (isTracked: boolean) =>
      alice.run(async ({ send, notes }, tracked) => {
        notes.confirmed = 0;
        const onDelivery = ({ done, confirmed }: any) =>
          done && (notes.confirmed += confirmed.length);
        for (let i = 1; i <= 1000; i++) {
          send(tracked ? { onDelivery } : {});
          if (i % 10 === 0) await new Promise((resolve) => setTimeout(resolve, 20));
        }
      }, isTracked);

    const start = Date.now();
    await sendThousand(true);
    await alice.until(({ notes }) => notes.confirmed === 1000);
    const seconds = (Date.now() - start) / 1000;
    const tracked = await answers();
    const restart = Date.now();
    await sendThousand(false);
    await arrival(bob, alice, 1999);
    const untracked = (await answers()) - tracked;

    expect(tracked).to.be.within(1, 25 * seconds);
    // The last probe may still have been on its way.
    expect(untracked).to.be.at.most(2 + (Date.now() - restart) / 1000);
  });
});

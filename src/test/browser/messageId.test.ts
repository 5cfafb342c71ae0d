import { expect } from 'chai';
import { E2EE, STOCK } from './support/Meeting';
import { arrival, gapsAt, numbersAt, range, sendLast } from './support/expectations';
import {
  METHODS,
  abort,
  expectAccepted,
  expectInbox,
  openMail,
  outcomeOf,
  post,
  statusesOf,
} from './support/mail';
import { scenario } from './support/scenario';

describe('messageId', () => {
  for (const [mode, options] of Object.entries({ 'in plaintext': {}, 'with E2EE': E2EE })) {
    scenario(
      `makes a fork drop and confirm a repeat, also after the sender's reload, ${mode}`,
      async ({ meet }) => {
        const { alice, bob } = await meet({ alice: options, bob: options });
        await openMail(alice, bob);
        const letters = METHODS.flatMap((method) => [
          { method, messageId: method },
          { method, messageId: `long ${method}`, padding: 50_000 },
        ]);
        const postAll = async (...rounds: string[]) => {
          const named = rounds.flatMap((round) =>
            letters.map((letter) => [`${round} ${letter.messageId}`, letter] as const),
          );
          for (const [name, letter] of named)
            await post(alice, name, { ...letter, text: letter.messageId });
          for (const [name] of named) await expectAccepted(alice, name, ['bob']);
        };

        await postAll('first', 'second');
        await alice.load();
        await openMail(alice);
        await alice.connect();
        await postAll('third');
        await post(alice, 'new', { messageId: 'new' });

        await expectInbox(bob, [...letters.map(({ messageId }) => messageId), 'new']);
        expect(await gapsAt(bob)).to.deep.equal([]);
      },
    );
  }

  scenario(
    "is remembered per sender and across the receiver's connect(), but not by stock peers",
    async ({ meet }) => {
      const { alice, bob, carol, dave } = await meet({
        alice: {},
        bob: {},
        carol: {},
        dave: STOCK,
      });
      await openMail(alice, bob, carol, dave);
      const letter = { messageId: 'the same', text: 'line' };

      await post(alice, 'first', letter);
      await post(carol, "carol's", letter);
      await bob.until(({ notes }) => notes.inbox.length === 2);
      await bob.disconnect();
      await bob.connect();
      await sendLast(bob, alice);
      await post(alice, 'repeat', letter);
      await sendLast(alice, bob, dave);

      await expectInbox(bob, ['line', 'line']);
      await expectInbox(dave, ['line', 'line', 'line']);
    },
  );

  scenario('is remembered for 10,000 messages', { load: 'heavy' }, async ({ meet }) => {
    const { alice, bob } = await meet({ alice: { direct: true }, bob: { direct: true } });

    await alice.run(async ({ room, send, numbered }) => {
      for (let i = 0; i < 10_000; i++) await send({ messageId: `${i}` });
      await room.localParticipant.publishData(numbered(0), { reliable: true, messageId: '0' });
      await send();
    });
    await arrival(bob, alice, 10_000);

    expect(await numbersAt(bob)).to.deep.equal(range(0, 10_001));
  });

  scenario('lets a stream that broke off be sent again', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    await openMail(alice, bob);
    const letter = {
      method: 'sendFile',
      messageId: 'report',
      text: 'whole',
      padding: 500_000,
    } as const;

    alice.link.limitUplink(100_000);
    await post(alice, 'aborted', letter);
    await bob.until(({ notes }) => notes.opened > 0);
    await abort(alice, 'aborted');
    alice.link.limitUplink(Infinity);
    expect(await outcomeOf(alice, 'aborted')).to.deep.include({ state: 'Aborted', confirmed: [] });
    for (const name of ['whole', 'repeat']) {
      await post(alice, name, letter);
      await expectAccepted(alice, name, ['bob']);
    }
    await sendLast(alice, bob);

    await expectInbox(bob, ['broken', 'whole']);
  });

  scenario('must be a string of 1 to 256 characters', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    await openMail(alice, bob);
    const refused = [];

    for (const method of METHODS) {
      for (const messageId of ['', 'x'.repeat(257), 17, {}]) {
        const name = `${method} ${JSON.stringify(messageId)}`;
        const failure = await alice.run(
          ({ notes }, given) => notes.post(given.name, given.letter),
          {
            name,
            letter: { method, messageId },
          },
        );
        expect(failure?.name, name).to.equal('TypeError');
        expect(failure.message).to.include('messageId');
        refused.push(name);
      }
    }
    await post(alice, 'shortest', { messageId: 'x' });
    await post(alice, 'longest', { messageId: 'é'.repeat(256) });
    await post(alice, 'nearly the same', { messageId: `${'é'.repeat(255)}x` });

    await expectAccepted(alice, 'longest', ['bob']);
    await expectInbox(bob, ['shortest', 'longest', 'nearly the same']);
    for (const name of refused) expect(await statusesOf(alice, name), name).to.deep.equal([]);
  });
});

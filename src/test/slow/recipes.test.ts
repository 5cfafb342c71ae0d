import { expect } from 'chai';
import { type Peer, acquainted } from '../bed';
import { EAGER, STOCK } from '../browser/support/Meeting';
import { sendLast } from '../browser/support/expectations';
import { goOffline, whileOffline } from '../browser/support/faults';
import { IMPATIENT, loseRoom } from '../browser/support/lostRoom';
import { loadRecipe } from '../browser/support/recipes';
import { scenario } from '../browser/support/scenario';

async function openChat(peer: Peer) {
  await loadRecipe(peer, 'Chat with ticks');
  await peer.run(({ room, notes }) => {
    notes.ticks = {};
    notes.shown = [];
    notes.onLine(room, (text: string, from: string) => notes.shown.push(`${from}: ${text}`));
  });
}

async function shownAt(peer: Peer, count: number): Promise<string[]> {
  await peer.until(({ notes }, n) => notes.shown.length >= n, count);
  return peer.run(({ notes }) => notes.shown);
}

describe('The chat recipe', () => {
  const say = (peer: Peer, line: string) =>
    peer.run(({ room, notes }, text) => {
      notes.sendLine(room, text, (tick: string, to: string[]) => {
        notes.ticks[text] = to.length > 0 ? `${tick} to ${to}` : tick;
      });
    }, line);
  const tickShows = (peer: Peer, text: string, tick: string) =>
    peer.until(({ notes }, line) => notes.ticks[line.text] === line.tick, { text, tick });

  scenario('ticks a line through an outage, and beside a stock peer', async ({ meet, join }) => {
    const { alice, bob } = await meet({ alice: EAGER, bob: {} });
    await Promise.all([alice, bob].map(openChat));

    await whileOffline(alice, async () => {
      await say(alice, 'one');
      await tickShows(alice, 'one', 'sending');
    });
    await tickShows(alice, 'one', 'delivered to bob');
    await acquainted(alice, await join('carol', STOCK));
    await say(alice, 'two');
    await tickShows(alice, 'two', 'sent to bob');

    expect(await shownAt(bob, 2)).to.deep.equal(['alice: one', 'alice: two']);
  });

  scenario('tells a line that never left from one in doubt', async ({ meet }) => {
    const { alice } = await meet({ alice: IMPATIENT, bob: {} });
    await openChat(alice);
    alice.link.up.blocked = true;

    await say(alice, 'written');
    await alice.until(({ room }) => room.getDataStats().sent > 0);
    await loseRoom(alice);
    await say(alice, 'too late');

    await tickShows(alice, 'written', 'may not have arrived');
    await tickShows(alice, 'too late', 'not sent');
  });
});

describe('The outbox recipe', () => {
  async function openOutbox(peer: Peer) {
    await loadRecipe(peer, 'An outbox that survives a reload');
    await peer.run(async ({ room, notes }, name) => {
      notes.outbox = await notes.openOutbox(room, name);
    }, `${peer.roomName}/${peer.identity}`);
  }
  const add = (peer: Peer, line: string) =>
    peer.run(({ notes }, text) => notes.outbox.add(text), line);
  const waitingAt = (peer: Peer) =>
    peer.run(async ({ notes }) => (await notes.outbox.waiting()).map(({ text }: any) => text));
  const emptied = (peer: Peer) =>
    peer.until(async ({ notes }) => (await notes.outbox.waiting()).length === 0);

  for (const accident of ['a reload', 'a lost room'] as const) {
    scenario(`shows each line once across ${accident}`, async ({ meet }) => {
      const reloads = accident === 'a reload';
      const { alice, bob } = await meet({ alice: reloads ? EAGER : IMPATIENT, bob: {} });
      await Promise.all([openOutbox(alice), openChat(bob)]);
      await add(alice, 'confirmed');
      await emptied(alice);

      await alice.run(({ wire }) => wire.loseIncoming(() => true));
      await add(alice, 'arrived, unconfirmed');
      await shownAt(bob, 2);
      alice.link.up.blocked = true;
      await add(alice, 'lost on the way');
      await (reloads ? goOffline(alice) : loseRoom(alice));
      await add(alice, 'never left');
      if (reloads) {
        await alice.load();
        await openOutbox(alice);
      }
      expect(await waitingAt(alice)).to.have.length(3);
      await alice.run(({ wire }) => wire.loseIncoming());
      alice.link.restore();
      await alice.connect();
      await emptied(alice);

      expect(await shownAt(bob, 4)).to.deep.equal(
        ['confirmed', 'arrived, unconfirmed', 'lost on the way', 'never left'].map(
          (text) => `alice: ${text}`,
        ),
      );
    });
  }

  scenario('keeps a line until somebody is there, if only a stock peer', async ({ join, open }) => {
    const [alice, bob] = [await join('alice'), await open('bob', STOCK)];
    await Promise.all([openOutbox(alice), openChat(bob)]);

    await add(alice, 'anyone?');
    await bob.connect();
    await emptied(alice);
    await sendLast(alice, bob);

    expect(await shownAt(bob, 1)).to.deep.equal(['alice: anyone?']);
  });
});

describe('The large-payload recipe', () => {
  scenario('carries a snapshot whole, and says who has it', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    for (const peer of [alice, bob]) await loadRecipe(peer, 'Payloads over 64 KB');
    await bob.run(({ room, notes }) => {
      notes.snapshot = new Promise((use, fail) => notes.onSnapshot(room, use, fail));
    });

    const { snapshot, confirmed } = await alice.run(async ({ room, notes, noise }) => {
      const bytes = noise(100_000);
      return { snapshot: bytes.join(), confirmed: await notes.sendSnapshot(room, bytes) };
    });

    const received = await bob.run(async ({ notes }) =>
      new Uint8Array(await (await notes.snapshot).arrayBuffer()).join(),
    );
    expect(received === snapshot, 'the same bytes').to.equal(true);
    expect(confirmed).to.deep.equal(['bob']);
  });
});

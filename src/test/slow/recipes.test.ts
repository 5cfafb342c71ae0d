import { expect } from 'chai';
import { type Peer, acquainted, until } from '../bed';
import { EAGER, STOCK } from '../browser/support/Meeting';
import { AGENT } from '../browser/support/agents';
import { sendLast } from '../browser/support/expectations';
import { goOffline, sidOf, whileOffline } from '../browser/support/faults';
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
  /** Confirms and drops repeats, as an agent with the companion does. */
  const CONFIRMING_AGENT = { kind: 'agent' } as const;

  async function openOutbox(peer: Peer, { forAgents = false } = {}) {
    await loadRecipe(peer, 'An outbox that survives a reload');
    await peer.run(
      async ({ room, notes }, { name, forAgents }) => {
        const isReader = forAgents ? ({ isAgent }: any) => isAgent : undefined;
        notes.outbox = await notes.openOutbox(room, name, isReader);
      },
      { name: peer.roomName, forAgents },
    );
  }
  const add = (peer: Peer, line: string) =>
    peer.run(({ notes }, text) => notes.outbox.add(text), line);
  const waitingAt = (peer: Peer) =>
    peer.run(async ({ notes }) => (await notes.outbox.waiting()).map(({ text }: any) => text));
  const emptied = (peer: Peer) =>
    peer.until(async ({ notes }) => (await notes.outbox.waiting()).length === 0);
  /** Waits until the line is stuck, and returns its key. */
  const stuck = (peer: Peer, line: string) =>
    peer.until(
      async ({ notes }, text) =>
        (await notes.outbox.waiting()).find((each: any) => each.text === text && each.stuck)?.key,
      line,
      60_000,
    );
  const loseConfirmations = (peer: Peer) => peer.run(({ wire }) => wire.loseIncoming(() => true));
  const knowsAsFork = (peer: Peer, { identity }: Peer) =>
    peer.until(({ room }, who) => room.getDataStats().peers[who]?.kind === 'fork', identity);

  async function reload(peer: Peer, open: (peer: Peer) => Promise<void>) {
    await peer.load();
    await open(peer);
    await peer.connect();
  }

  /** Adding a line first sends whatever is due again, so a repeat would show before it. */
  async function shownBeforeNextLine(sender: Peer, reader: Peer) {
    await add(sender, 'next');
    await reader.until(({ notes }) => notes.shown.includes('alice: next'));
    return (await shownAt(reader, 1)).filter((line) => line !== 'alice: next');
  }

  for (const accident of ['a reload', 'a lost room'] as const) {
    scenario(`shows each line once across ${accident}`, async ({ meet }) => {
      const reloads = accident === 'a reload';
      const { alice, bob } = await meet({ alice: reloads ? EAGER : IMPATIENT, bob: {} });
      await Promise.all([openOutbox(alice), openChat(bob)]);
      await add(alice, 'confirmed');
      await emptied(alice);

      await loseConfirmations(alice);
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

  scenario('keeps a line until a late handler has it, whoever else does', async ({ meet }) => {
    const { alice, ...readers } = await meet({ alice: {}, late: {}, bob: {}, carol: STOCK });
    await Promise.all([openOutbox(alice), openChat(readers.bob), openChat(readers.carol)]);

    await add(alice, 'hello');
    // The first attempt has ended once the line is gone, or waits for fewer readers.
    await alice.until(async ({ notes }) => {
      const [line] = await notes.outbox.waiting();
      return !line || line.sent?.readers.length < 3;
    });
    expect(await waitingAt(alice)).to.deep.equal(['hello']);
    await openChat(readers.late);
    await emptied(alice);

    for (const reader of Object.values(readers)) {
      expect(await shownBeforeNextLine(alice, reader), reader.identity).to.eql(['alice: hello']);
    }
  });

  scenario('repeats a line to a fork, and not to a stock bystander', async ({ meet }) => {
    const { alice, bob, carol } = await meet({ alice: {}, bob: {}, carol: STOCK });
    await Promise.all([openOutbox(alice), openChat(bob), openChat(carol)]);
    await loseConfirmations(alice);
    await add(alice, 'hello');
    await Promise.all([shownAt(bob, 1), shownAt(carol, 1)]);

    await reload(alice, openOutbox);
    await emptied(alice);

    expect(await shownBeforeNextLine(alice, carol)).to.deep.equal(['alice: hello']);
    expect(await shownBeforeNextLine(alice, bob)).to.deep.equal(['alice: hello']);
  });

  scenario('sends a line once somebody is there, and keeps it if stock', async ({ join, open }) => {
    const [alice, bob] = [await join('alice'), await open('bob', STOCK)];
    await Promise.all([openOutbox(alice), openChat(bob)]);

    await add(alice, 'anyone?');
    await bob.connect();
    await stuck(alice, 'anyone?');
    await reload(alice, openOutbox);

    expect(await shownBeforeNextLine(alice, bob)).to.deep.equal(['alice: anyone?']);
    await alice.run(({ notes }, key) => notes.outbox.remove(key), await stuck(alice, 'anyone?'));
    expect(await waitingAt(alice)).to.deep.equal(['next']);
  });

  scenario('sends a line that never left again, even to a stock peer', async (meeting) => {
    const muted = { grants: { canPublishData: false } };
    const { alice, bob } = await meeting.meet({ alice: muted, bob: STOCK });
    await Promise.all([openOutbox(alice), openChat(bob)]);

    await add(alice, 'hello');
    await until('the send is refused', () =>
      alice.consoleLines.some(({ text }) => text.includes('a line stays in the outbox')),
    );
    const permission = { canSubscribe: true, canPublishData: true };
    await meeting.server.api.updateParticipant(meeting.room, 'alice', { permission });

    expect(await shownAt(bob, 1)).to.deep.equal(['alice: hello']);
  });

  scenario('waits for an agent that is slow to join, beside others', async ({ meet, open }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {}, carol: STOCK });
    const agent = await open('agent', CONFIRMING_AGENT);
    await Promise.all([openOutbox(alice, { forAgents: true }), openChat(bob), openChat(agent)]);

    await add(alice, 'order');
    await sendLast(alice, bob);
    await agent.connect();
    await emptied(alice);

    expect(await shownBeforeNextLine(alice, agent)).to.deep.equal(['alice: order']);
  });

  scenario('keeps for the user what an agent was too slow to start for', async ({ meet }) => {
    const { alice, bob, agent } = await meet({ alice: {}, bob: {}, agent: AGENT });
    await Promise.all([openOutbox(alice), openChat(bob)]);

    await add(alice, 'order');
    const key = await stuck(alice, 'order');
    await sendLast(alice, agent);
    await openChat(agent);
    expect(await shownBeforeNextLine(alice, agent)).to.deep.equal([]);
    await alice.run(({ notes }, which) => notes.outbox.resend(which), key);

    expect(await shownAt(agent, 2)).to.deep.equal(['alice: next', 'alice: order']);
    expect(await shownBeforeNextLine(alice, bob)).to.deep.equal(['alice: order']);
  });

  for (const [kind, options] of Object.entries({
    unchanged: AGENT,
    confirming: CONFIRMING_AGENT,
  })) {
    for (const identity of ['agent', 'successor']) {
      const title = `repeats no order when the ${kind} agent is replaced by "${identity}"`;
      scenario(title, async ({ meet, open }) => {
        const { alice, agent } = await meet({ alice: {}, agent: options });
        const successor = await open(identity, options);
        await Promise.all([openOutbox(alice), openChat(agent), openChat(successor)]);
        await loseConfirmations(alice);
        await add(alice, 'order');
        await shownAt(agent, 1);

        await agent.disconnect();
        await successor.connect();
        await alice.run(({ wire }) => wire.loseIncoming());
        await acquainted(alice, successor);
        await stuck(alice, 'order');

        expect(await shownBeforeNextLine(alice, successor)).to.deep.equal([]);
      });
    }
  }

  scenario("repeats nothing to a stock page that took a fork's identity", async (meeting) => {
    const { alice, bob: fork } = await meeting.meet({ alice: {}, bob: {} });
    const bob = await meeting.open('bob', STOCK);
    await Promise.all([openOutbox(alice), openChat(bob), knowsAsFork(alice, fork)]);
    await bob.connect();
    await alice.until(
      ({ room }, sid) => room.remoteParticipants.get('bob')?.sid === sid,
      await sidOf(bob),
    );

    await add(alice, 'hello');
    await stuck(alice, 'hello');

    expect(await shownBeforeNextLine(alice, bob)).to.deep.equal(['alice: hello']);
  });

  scenario('repeats no line whose id a fork may have forgotten', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });
    await Promise.all([openOutbox(alice), openChat(bob)]);
    await loseConfirmations(alice);
    await add(alice, 'old');
    await shownAt(bob, 1);

    await reload(alice, async () => {
      await alice.run(() => {
        const { now } = Date;
        Date.now = () => now() + 3_600_000;
      });
      await openOutbox(alice);
    });
    await knowsAsFork(alice, bob);
    await shownBeforeNextLine(alice, bob);

    await stuck(alice, 'old');
    expect(await bob.run(({ room }) => room.getDataStats().duplicatesDropped)).to.equal(0);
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

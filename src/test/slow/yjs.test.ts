import { expect } from 'chai';
import type * as Yjs from 'yjs';
import { type Peer, acquainted, sleep } from '../bed';
import { EAGER } from '../browser/support/Meeting';
import { gapsAt, reportsAt } from '../browser/support/expectations';
import {
  loseUplinkThenRejoin,
  outage,
  rejoin,
  restartServer,
  whileRejoining,
} from '../browser/support/faults';
import { IMPATIENT, loseRoom } from '../browser/support/lostRoom';
import { loadRecipe } from '../browser/support/recipes';
import { scenario } from '../browser/support/scenario';

declare const Y: typeof Yjs;

/** Sends each update once and never resyncs, so one lost message parts the documents for good. */
async function shareDocument(peer: Peer) {
  await peer.addModule(require.resolve('yjs'), 'Y');
  await peer.run(({ room, notes }) => {
    const doc = new Y.Doc();
    notes.text = doc.getText();
    doc.on('update', (update, origin) => {
      if (origin !== room) room.localParticipant.publishData(update.slice(), { reliable: true });
    });
    room.on('dataReceived', (update) => Y.applyUpdate(doc, update, room));
  });
}

function startTyping(peer: Peer) {
  return peer.run(({ notes }, letter) => {
    notes.typed = 0;
    notes.typist = setInterval(() => {
      notes.text.insert((++notes.typed * 7919) % (notes.text.length + 1), letter);
    }, 50);
  }, peer.identity[0]);
}

function stopTyping(peer: Peer): Promise<number> {
  return peer.run(({ notes }) => {
    clearInterval(notes.typist);
    return notes.typed;
  });
}

describe('Three yjs documents', () => {
  scenario(
    'converge across rejoins, an outage and a server restart',
    { server: {}, load: 'long' },
    async ({ meet, server }) => {
      const { alice, bob, carol } = await meet({ alice: EAGER, bob: EAGER, carol: EAGER });
      const peers = [alice, bob, carol];
      await Promise.all(peers.map(shareDocument));
      await Promise.all(peers.map(startTyping));

      await loseUplinkThenRejoin(alice);
      await Promise.all([rejoin(bob), outage(carol, 2000)]);
      await restartServer(server, ...peers);
      await acquainted(...peers);
      const typed = (await Promise.all(peers.map(stopTyping))).reduce((sum, count) => sum + count);

      const texts = [];
      for (const peer of peers) {
        texts.push(
          await peer.until(
            ({ notes: { text } }, length) => text.length === length && `${text}`,
            typed,
          ),
        );
        expect([...(await gapsAt(peer)), ...(await reportsAt(peer))]).to.deep.equal([]);
      }
      expect(new Set(texts).size).to.equal(1);
    },
  );
});

/** Gives the peer a document that holds `lines`, and the recipe, not yet called. */
async function openDocument(peer: Peer, ...lines: string[]) {
  await loadRecipe(peer, 'Resync after a gap', 'export { Y };');
  await peer.run(({ notes }) => void (notes.doc = new notes.Y.Doc()));
  for (const line of lines) await addLine(peer, line);
}

const addLine = (peer: Peer, line: string) =>
  peer.run(({ notes }, text) => notes.doc.getArray().push([text]), line);

const sync = (peer: Peer) => peer.run(({ room, notes }) => notes.syncDocument(room, notes.doc));

async function expectLines(peers: Peer[], lines: string[]) {
  const documents = [];
  for (const peer of peers) {
    await peer.until(({ notes }, count) => notes.doc.getArray().length >= count, lines.length);
    documents.push(await peer.run(({ notes }) => notes.doc.getArray().toArray()));
  }
  expect(documents[0]).to.have.members(lines);
  for (const document of documents) expect(document).to.deep.equal(documents[0]);
}

/** Connects a peer whose document holds its identity, as the recipe's simplest user would. */
async function enter(peer: Peer) {
  await openDocument(peer, peer.identity);
  await sync(peer);
  await peer.connect();
  return peer;
}

/** Has `reader` join `author` with an empty document, which needs a pull alone. */
async function startTogether(author: Peer, reader: Peer) {
  await enter(author);
  await openDocument(reader);
  await sync(reader);
  await reader.connect();
  await acquainted(author, reader);
  await expectLines([author, reader], [author.identity]);
}

describe('The Yjs recipe converges', () => {
  scenario('when a joiner brings its own state', async ({ open }) => {
    const alice = await enter(await open('alice'));
    const bob = await enter(await open('bob'));

    await expectLines([alice, bob], ['alice', 'bob']);
  });

  scenario('when it is called after connect()', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: {}, bob: {} });

    for (const peer of [alice, bob]) {
      await openDocument(peer, peer.identity);
      await sync(peer);
    }

    await expectLines([alice, bob], ['alice', 'bob']);
  });

  scenario('when the room connects again after giving up', async ({ open }) => {
    const [alice, bob] = [await open('alice'), await open('bob', IMPATIENT)];
    await startTogether(alice, bob);

    await loseRoom(bob);
    await addLine(alice, 'while bob was away');
    await addLine(bob, 'offline');
    bob.link.restore();
    await bob.connect();

    await expectLines([alice, bob], ['alice', 'while bob was away', 'offline']);
  });

  scenario('when one peer joins while the other is reconnecting', async ({ open }) => {
    const [alice, bob] = [await enter(await open('alice', EAGER)), await open('bob')];

    await whileRejoining(alice, () => enter(bob));

    await expectLines([alice, bob], ['alice', 'bob']);
  });

  scenario('when an update is too old to be repaired', async ({ open }) => {
    const alice = await open('alice', { options: { dataDelivery: { maxAge: 1500 } } });
    const bob = await open('bob', EAGER);
    await startTogether(alice, bob);

    await whileRejoining(bob, async () => {
      await addLine(alice, 'forgotten');
      await sleep(2000);
    });

    await expectLines([alice, bob], ['alice', 'forgotten']);
    await bob.until(({ events }) => events.some(({ name }) => name === 'dataGapDetected'));
  });
});

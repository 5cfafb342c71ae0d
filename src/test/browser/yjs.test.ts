import { expect } from 'chai';
import type * as Yjs from 'yjs';
import { type Peer, acquainted } from '../bed';
import { EAGER } from './support/Meeting';
import { gapsAt, reportsAt } from './support/expectations';
import { loseUplinkThenRejoin, outage, rejoin, restartServer } from './support/faults';
import { scenario } from './support/scenario';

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

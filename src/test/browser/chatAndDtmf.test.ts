import { expect } from 'chai';
import type { Peer } from '../bed';
import { E2EE, EAGER, STOCK } from './support/Meeting';
import { reportsAt, sendLast } from './support/expectations';
import { whileRejoining } from './support/faults';
import { scenario } from './support/scenario';
import { readChatAndDtmf, readTexts, textsAt } from './support/traffic';

/** Sends a digit as a chat line, a tone and a text, and returns the chat line's id. */
function say(peer: Peer, digit: number) {
  return peer.run(async ({ room: { localParticipant: me } }, code) => {
    const { id } = await me.sendChatMessage(`${code}`);
    await me.publishDtmf(code, `${code}`);
    await me.sendText(`${code}`, { topic: 'text' });
    return id;
  }, digit);
}

/** 1 is written into a dead link, 2 is queued, and 3 follows the rejoin. */
async function countAcrossRejoin(sender: Peer, receiver: Peer) {
  await readChatAndDtmf(receiver);
  await readTexts(receiver);
  sender.link.up.blocked = true;
  const firstId = await say(sender, 1);
  await whileRejoining(sender, () => say(sender, 2));
  await say(sender, 3);
  await sendLast(sender, receiver);
  await sender.disconnect();
  return { firstId, ...(await receiver.run(({ notes: { chat, digits } }) => ({ chat, digits }))) };
}

describe('Chat, DTMF and texts across a rejoin', () => {
  for (const [mode, options] of Object.entries({ 'in plaintext': {}, 'with E2EE': E2EE })) {
    scenario(`a fork gets all of them once, ${mode}`, async ({ meet }) => {
      const { alice, bob } = await meet({ alice: { ...EAGER, ...options }, bob: options });

      const { chat, digits } = await countAcrossRejoin(alice, bob);

      expect(chat).to.deep.equal(['alice: 1', 'alice: 2', 'alice: 3']);
      expect(digits).to.deep.equal(['1', '2', '3']);
      expect(await textsAt(bob, 3)).to.deep.equal(['1', '2', '3']);
      expect(await reportsAt(alice)).to.deep.equal([]);
    });
  }

  scenario('a stock peer gets what was queued, and the rest is reported', async ({ meet }) => {
    const { alice, bob } = await meet({ alice: EAGER, bob: STOCK });

    const { chat, digits, firstId } = await countAcrossRejoin(alice, bob);

    expect(chat.map((line: string) => line.at(-1))).to.deep.equal(['2', '3']);
    expect(digits).to.deep.equal(['2', '3']);
    expect(await textsAt(bob, 2)).to.deep.equal(['2', '3']);
    const reports = await reportsAt(alice);
    expect(reports).to.have.length(3);
    expect(reports[0].chatMessageId).to.equal(firstId);
    expect(reports[1].dtmf).to.deep.equal({ code: 1, digit: '1' });
    expect(reports[2].streamId).to.be.a('string');
  });
});

// Each test does the same to upstream and to the fork, so upstream says what is right.
import { expect } from 'chai';
import type { Peer } from '../bed';
import { STOCK } from './support/Meeting';
import { numbersAt, sendLast } from './support/expectations';
import { scenario } from './support/scenario';
import { readChatAndDtmf, readTexts, runsAt, serveEcho, textsAt } from './support/traffic';

/** What can be turned into JSON, of the things that a logger may be handed. */
function serializableAt(peer: Peer) {
  return peer.run(({ sdk, room }) => {
    const fresh = new sdk.Room();
    const subjects = {
      'a new room': fresh,
      'its participant': fresh.localParticipant,
      'a connected room': room,
      'its options': room.options,
      'the local participant': room.localParticipant,
      'a remote participant': [...room.remoteParticipants.values()][0],
    };
    return Object.entries(subjects).flatMap(([name, subject]) => {
      try {
        return JSON.stringify(subject) && [name];
      } catch {
        return [];
      }
    });
  });
}

/** Publishes with arguments that the types forbid, and returns the failures. */
function publishLoosely(peer: Peer) {
  return peer.run(async ({ room, numbered, failureOf }) => {
    const frame: any = document.body.appendChild(document.createElement('iframe')).contentWindow;
    const calls: Record<string, [payload: any, options?: any]> = {
      'a numeric identity': [numbered(1), { destinationIdentities: [42] }],
      'an identity with toString': [numbered(2), { destinationIdentities: [new String('42')] }],
      'frozen identities': [numbered(4), { destinationIdentities: Object.freeze(['42']) }],
      'null options': [numbered(5), { destinationIdentities: null, topic: null }],
      'a numeric topic': [numbered(6), { topic: 7 }],
      'a truthy flag': [numbered(7), { reliable: 1 }],
      "another window's bytes": [frame.Uint8Array.from(numbered(8))],
      'wider elements': [Uint16Array.of(0, 0, 0, 9)],
      'an array': [[0, 0, 0, 10]],
      'an array of fractions': [[0, 0, 0.5, 11.5]],
      'an array-like': [{ length: 4, 3: 12 }],
      'an iterable': [new Set([0, 1, 2, 13])],
    };
    const failures = [];
    for (const [name, [payload, options]] of Object.entries(calls)) {
      const publish = async () =>
        room.localParticipant.publishData(payload, { reliable: true, ...options });
      const failure = await failureOf(publish());
      if (failure) failures.push(`${name}: ${failure.message}`);
    }
    return failures;
  });
}

/** Sends one of each kind past a stub or a spy, and returns the kinds of packet that it saw. */
function sendPast(peer: Peer, double: 'stub' | 'spy') {
  return peer.run(async ({ room, numbered }, kind) => {
    const { engine, localParticipant: me } = room;
    const original = engine.sendDataPacket.bind(engine);
    const seen: Record<string, unknown[]> = {};
    let cases: unknown[] = [];
    engine.sendDataPacket = async (...args) => {
      cases.push(args[0].value.case);
      if (kind === 'spy') await original(...args);
    };
    const sends = {
      reliable: () => me.publishData(numbered(100), { reliable: true }),
      lossy: () => me.publishData(numbered(101), { destinationIdentities: ['nobody'] }),
      chat: () => me.sendChatMessage('hello'),
      dtmf: () => me.publishDtmf(1, '1'),
      text: () => me.sendText('there', { topic: 'text' }),
      stream: async () => {
        const writer = await me.streamText({ topic: 'text' });
        await writer.write('again');
        await writer.close();
      },
      // Behind a stub it can only time out.
      rpc: () =>
        me
          .performRpc({ destinationIdentity: 'bob', method: 'echo', payload: 'ping' })
          .catch(() => {}),
    };
    for (const [name, send] of Object.entries(sends)) {
      cases = seen[name] = [];
      await send();
    }
    Reflect.deleteProperty(engine, 'sendDataPacket');
    return seen;
  }, double);
}

describe('As upstream', () => {
  scenario('JSON.stringify takes a room and its participants', async ({ meet }) => {
    const { fork, stock } = await meet({ fork: {}, stock: STOCK });
    await sendLast(fork, stock);
    await sendLast(stock, fork);

    const wanted = await serializableAt(stock);

    expect(wanted).to.include('its participant');
    expect(await serializableAt(fork)).to.include.members(wanted);
  });

  scenario('publishData delivers loosely typed arguments', async ({ meet }) => {
    const { fork, stock, 42: receiver } = await meet({ fork: {}, stock: STOCK, 42: STOCK });
    const arrivalsFrom = async (sender: Peer) => {
      expect(await publishLoosely(sender), `failures of ${sender.identity}`).to.deep.equal([]);
      await sendLast(sender, receiver);
      return (await receiver.received())
        .filter(({ identity }) => identity === sender.identity)
        .map(({ n, size, topic, kind }) => ({ n, size, topic, kind }));
    };

    const wanted = await arrivalsFrom(stock);

    expect(wanted).to.have.length(13);
    expect(await arrivalsFrom(fork)).to.deep.equal(wanted);
  });

  scenario('streams take a numeric identity', async ({ meet }) => {
    const { fork, stock, 42: receiver } = await meet({ fork: {}, stock: STOCK, 42: {} });
    await readTexts(receiver);

    for (const [index, sender] of [stock, fork].entries()) {
      await sender.run(async ({ room: { localParticipant: me } }) => {
        const options: any = { topic: 'text', destinationIdentities: [42] };
        await me.sendText('whole', options);
        const writer = await me.streamText(options);
        await writer.write('in parts');
        await writer.close();
      });
      const texts = await textsAt(receiver, 2 * index + 2);
      expect(texts.slice(2 * index), sender.identity).to.deep.equal(['whole', 'in parts']);
    }
  });

  scenario('an unbound publishData returns a promise that rejects', async ({ meet }) => {
    for (const peer of Object.values(await meet({ stock: STOCK, fork: {} }))) {
      const failure = await peer.run(({ room, failureOf }) => {
        const { publishData } = room.localParticipant;
        return failureOf(publishData(new Uint8Array(4), { reliable: true }));
      });

      expect(failure?.name, peer.identity).to.equal('TypeError');
    }
  });

  scenario(
    'a stub of engine.sendDataPacket sees every send, and stops it',
    { load: 'long' },
    async ({ meet }) => {
      const { fork, stock, bob } = await meet({ fork: {}, stock: STOCK, bob: {} });
      await serveEcho(bob);

      const [seen, wanted] = await Promise.all([sendPast(fork, 'stub'), sendPast(stock, 'stub')]);
      await sendLast(fork, bob);

      for (const cases of Object.values(wanted)) expect(cases).not.to.deep.equal([]);
      expect(seen).to.deep.equal(wanted);
      expect(await numbersAt(bob)).to.deep.equal([0]);
      expect(await runsAt(bob)).to.deep.equal([]);
    },
  );

  scenario('a spy on engine.sendDataPacket sees every send, once', async ({ meet }) => {
    const { fork, stock, bob } = await meet({ fork: {}, stock: STOCK, bob: {} });
    await Promise.all([serveEcho(bob), readTexts(bob), readChatAndDtmf(bob)]);

    const seen = await sendPast(fork, 'spy');
    await sendLast(fork, bob);

    expect(await numbersAt(bob)).to.deep.equal([100, 0]);
    expect(await textsAt(bob, 2)).to.deep.equal(['there', 'again']);
    expect(await bob.run(({ notes }) => [notes.chat, notes.digits, notes.runs])).to.deep.equal([
      ['fork: hello'],
      ['1'],
      ['ping'],
    ]);
    expect(seen).to.deep.equal(await sendPast(stock, 'spy'));
  });
});

import { DataPacket } from '@livekit/protocol';
import { expect } from 'chai';
import { type Peer, sleep } from '../bed';
import { EAGER, STOCK } from './support/Meeting';
import { AGENT, heardUpTo, listen, missWhile, say } from './support/agents';
import { gapsAt } from './support/expectations';
import { resume } from './support/faults';
import { losePackets } from './support/packets';
import { scenario } from './support/scenario';

const GAP = { identity: 'agent', count: undefined };
/** How long a stream waits for its handler, and an RPC after connecting for its method. */
const WAIT_MS = 5000;

const gapCountAt = (peer: Peer, count: number) =>
  peer.until(
    ({ events }, n) => events.filter(({ name }) => name === 'dataGapDetected').length >= n,
    count,
  );

describe('What an agent sent while we were away', () => {
  scenario('is one gap, even if it never speaks again; silence is none', async ({ meet }) => {
    const { alice, agent, quiet } = await meet({ alice: EAGER, agent: AGENT, quiet: AGENT });
    await listen(alice);
    await say(agent, 'one');
    await heardUpTo(alice, 'one');

    await missWhile(alice, () => say(agent, 'two', 'three', 'four'));
    await gapCountAt(alice, 1);
    await say(quiet, 'five');
    await heardUpTo(alice, 'five');
    await say(agent, 'six');
    await heardUpTo(alice, 'six');
    expect(await gapsAt(alice)).to.deep.equal([GAP]);

    await missWhile(alice, () => {});
    await say(quiet, 'seven');
    await heardUpTo(alice, 'seven');
    await say(agent, 'eight');
    expect(await heardUpTo(alice, 'eight')).to.deep.equal(['one', 'five', 'six', 'seven', 'eight']);
    expect(await gapsAt(alice)).to.deep.equal([GAP]);
  });

  scenario('is a gap after a resume that lost it, and none after one that did not', async (m) => {
    const { alice, agent } = await m.meet({ alice: EAGER, agent: AGENT });
    await listen(alice);
    await say(agent, 'one');
    await heardUpTo(alice, 'one');

    await resume(alice);
    await say(agent, 'two');
    await heardUpTo(alice, 'two');
    expect(await gapsAt(alice)).to.deep.equal([]);

    await losePackets(alice, { count: 3 });
    await agent.send(3, { size: 1000 });
    await alice.until(({ notes }) => notes.lost === 3);
    await resume(alice);
    await gapCountAt(alice, 1);
    expect(await gapsAt(alice)).to.deep.equal([GAP]);
  });
});

describe('A handler that comes late', () => {
  scenario('gets the streams of the last 5 s, in order', { load: 'long' }, async ({ meet }) => {
    const { alice, agent } = await meet({ alice: {}, agent: AGENT });
    await alice.run(({ room, notes }) => {
      Object.assign(notes, { heard: [], finals: [], files: [] });
      room.on('transcriptionReceived', ([{ text, final }]) => final && notes.finals.push(text));
      room.once('dataReceived', () => {
        room.registerTextStreamHandler('lk.transcription', async (reader) => {
          const at = notes.heard.push('') - 1;
          notes.heard[at] = await reader.readAll();
        });
        room.registerByteStreamHandler('file', async (reader) => {
          notes.files.push((await reader.readAll()).flatMap((chunk) => [...chunk]));
        });
      });
    });
    await say(agent, 'stale');
    await alice.until(({ notes }) => notes.finals.length > 0);
    await sleep(WAIT_MS + 1000);

    await agent.run(async ({ room: { localParticipant: me }, send }) => {
      const topic = 'lk.transcription';
      await me.sendText('hello', { topic });
      await me.sendBytes(Uint8Array.of(1, 2, 3), { topic: 'file' });
      const writer = await me.streamText({ topic });
      await writer.write('half ');
      await send();
      await writer.write('and half');
      await writer.close();
    });
    await heardUpTo(alice, 'half and half');
    await say(agent, 'live');

    expect(await heardUpTo(alice, 'live')).to.deep.equal(['hello', 'half and half', 'live']);
    expect(await alice.run(({ notes }) => notes.files)).to.deep.equal([[1, 2, 3]]);
    expect(
      await alice.until(({ notes }) => notes.finals.includes('live') && notes.finals),
      'the final segments of TranscriptionReceived',
    ).to.deep.equal(['stale', 'hello', 'half and half', 'live']);
  });

  scenario('misses only the largest stream when over 8 MiB wait', async ({ meet }) => {
    const { alice, agent } = await meet({ alice: {}, agent: AGENT });
    const participantSid = await agent.run(({ room }) => room.localParticipant.sid);
    const packet = (value: any) =>
      new DataPacket({ participantIdentity: 'agent', participantSid, value }).toBinary();
    const stream = (streamId: string, chunks: number) => [
      packet({
        case: 'streamHeader',
        value: { streamId, topic: 'file', contentHeader: { case: 'byteHeader', value: {} } },
      }),
      ...Array.from({ length: chunks }, (_, index) =>
        packet({
          case: 'streamChunk',
          value: { streamId, chunkIndex: BigInt(index), content: new Uint8Array(60_000) },
        }),
      ),
      packet({ case: 'streamTrailer', value: { streamId } }),
    ];

    // Handed over in the page, since a busy machine cannot carry this much within the wait.
    await alice.run(
      async ({ room, wire, notes, next }, packets) => {
        const allRead = next('dataReceived');
        packets.forEach((bytes) => wire.injectPacket(bytes));
        await allRead;
        notes.sizes = {};
        room.registerByteStreamHandler('file', async (reader) => {
          notes.sizes[reader.info.id] = 'open';
          const chunks = await reader.readAll();
          notes.sizes[reader.info.id] = chunks.reduce((sum, { length }) => sum + length, 0);
        });
      },
      [
        ...stream('first', 1),
        ...stream('largest', 100),
        ...stream('last', 50),
        packet({ case: 'user', value: {} }),
      ],
    );

    expect(await alice.until(({ notes }) => notes.sizes.last > 0 && notes.sizes)).to.deep.equal({
      first: 60_000,
      last: 3_000_000,
    });
  });

  scenario('answers an RPC only in the first 5 s', { load: 'long' }, async ({ open, join }) => {
    const [alice, agent] = await Promise.all([open('alice'), join('agent', AGENT)]);
    await alice.run(({ room }) => {
      room.on('dataReceived', (_bytes, _sender, _kind, method) =>
        setTimeout(() => room.registerRpcMethod(method!, async () => 'answered'), 300),
      );
    });
    /** Calls a method, and only then has alice register it. */
    const callEarly = (method: string) =>
      agent.run(async ({ room, send }, method) => {
        const call = { destinationIdentity: 'alice', method, payload: '' };
        const outcome = room.localParticipant.performRpc(call).catch(({ code }) => code);
        await send({ topic: method });
        return outcome;
      }, method);

    await alice.connect();
    expect(await callEarly('early')).to.equal('answered');
    await sleep(WAIT_MS);
    expect(await callEarly('late')).to.equal(1400);
  });
});

describe('The speech of a newcomer', () => {
  scenario('is not held for the roster, unless its own data is', async ({ join, open }) => {
    const [alice, talker, agent] = await Promise.all([
      join('alice'),
      open('talker', STOCK),
      open('agent', AGENT),
    ]);
    await listen(alice);
    await alice.run(({ room, notes }) => {
      room.on('dataReceived', () => notes.heard.push('data'));
    });
    alice.link.signal.down.pause();
    await Promise.all([talker.connect(), agent.connect()]);

    await talker.send();
    await say(talker, 'behind the data');
    await say(agent, 'hello');
    expect(await heardUpTo(alice, 'hello')).to.deep.equal(['hello']);
    expect(await alice.run(({ room }) => room.remoteParticipants.size)).to.equal(0);

    alice.link.signal.down.resume();
    expect(await heardUpTo(alice, 'behind the data')).to.deep.equal([
      'hello',
      'data',
      'behind the data',
    ]);
  });
});

// ../companion.test.ts runs these inside a network namespace.
import { createHash, randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { Bed, type Peer, type PeerOptions, sleep, until } from '../../bed';
import { Puppet, SDKS } from './Puppet';
import { startStun } from './stun';

const digest = (data: string | Buffer) => createHash('sha1').update(data).digest('hex');
const range = (from: number, to: number) =>
  Array.from({ length: to - from }, (_, i) => `${from + i}`);

let bed: Bed;
let room: string;
let agent: Puppet;

before(async () => {
  bed = await Bed.start({ rtc: { stun_servers: [await startStun()] } });
});
beforeEach(() => (room = bed.newRoom()));
afterEach(async () => {
  agent?.kill();
  const peers = bed.peers.splice(0);
  await Promise.all(peers.map((peer) => peer.close()));
  expect(peers.flatMap(({ pageErrors }) => pageErrors)).to.eql([]);
});
after(() => bed?.stop());

/** Has the page note what comes, in the order in which it begins. */
async function connect(peer: Peer) {
  await peer.run(({ room, notes }) => {
    Object.assign(notes, { begun: [], whole: {}, senders: [] });
    room.on('dataReceived', (bytes) => notes.begun.push(new TextDecoder().decode(bytes)));
    room.registerRpcMethod('echo', async ({ payload }) => (notes.begun.push(payload), payload));
    room.registerTextStreamHandler('lk.chat', ({ info }) => notes.begun.push(info.attributes.n));
    for (const topic of ['long', 'lk.transcription']) {
      room.registerTextStreamHandler(topic, async (reader, { identity }) => {
        notes.senders.push(identity);
        notes.whole[topic] = await reader.readAll().catch(String);
      });
    }
    room.registerByteStreamHandler('file', async (reader) => {
      const bytes = await new Blob(await reader.readAll()).arrayBuffer();
      const hash = new Uint8Array(await crypto.subtle.digest('SHA-1', bytes));
      notes.begun.push(Array.from(hash, (byte) => byte.toString(16).padStart(2, '0')).join(''));
    });
  });
  await peer.connect();
  return peer;
}

const enter = async (identity: string, options?: PeerOptions) =>
  connect(await bed.open(room, identity, options));

const say = (peer: Peer, n: string, messageId?: string) =>
  peer.run(
    async ({ room: { localParticipant } }, { n, messageId }) => {
      await localParticipant.sendText(n, { topic: 'lk.chat', attributes: { n }, messageId });
      return (await localParticipant.flushData()).confirmed;
    },
    { n, messageId },
  );

async function link(peer: Peer) {
  expect(await say(peer, 'linked')).to.include('agent');
  await until('it has the line', () => agent.texts('begun', peer.identity).includes('linked'));
  return peer;
}

/** The page counts to the agent, as the agent does to it. */
const tick = (peer: Peer) =>
  peer.run(({ room: { localParticipant: me }, notes }) => {
    notes.sends = [];
    notes.ticker = setInterval(() => {
      const n = `${notes.sends.length}`;
      const call = { destinationIdentity: 'agent', method: 'echo', responseTimeout: 60_000 };
      const send = [
        () =>
          me.publishData(new TextEncoder().encode(n), {
            reliable: true,
            destinationIdentities: ['agent'],
          }),
        () => me.sendText(n, { topic: 'lk.chat', attributes: { n } }),
        () => me.performRpc({ ...call, payload: n }),
      ];
      notes.sends.push(send[notes.sends.length % 3]());
    }, 50);
  });

const stop = (peer: Peer) =>
  peer.run(async ({ notes }) => {
    clearInterval(notes.ticker);
    return (await Promise.all(notes.sends)).length;
  });

const begunAt = async (peer: Peer, last: string) =>
  (await peer.until(({ notes }, n) => notes.begun.includes(n) && notes.begun, last)) as string[];

const toldAt = async (peer: Peer) =>
  (await peer.events('dataGapDetected', 'dataDeliveryFailed')).map(({ name }) => name);

async function exchange(user: Peer, fault: () => Promise<unknown>) {
  const counted = agent.do('tick', { interval: 50, callees: [user.identity] });
  await tick(user);
  await sleep(1000);
  await fault();
  await sleep(1000);
  await agent.do('stop');
  const [down, up] = await Promise.all([counted, stop(user)]);
  await agent.reported('begun', `${up - 1}`);

  expect(await begunAt(user, `${down - 1}`)).to.eql(range(0, down));
  expect(agent.texts('begun', user.identity)).to.eql(['linked', ...range(0, up)]);
  expect(await user.until(({ notes }) => notes.whole.long)).to.equal(`${range(0, down)},`);
  expect([await toldAt(user), agent.texts('failed')]).to.eql([[], []]);
}

const reconnect = async (peer: Peer, cause: () => Promise<unknown>) => {
  await cause();
  await until('the page is back', async () => (await peer.events('reconnected')).length, 60_000);
};

for (const sdk of Object.keys(SDKS) as Array<keyof typeof SDKS>) {
  describe(`The companion on ${sdk}`, () => {
    const start = async (settings = {}) =>
      (agent = await Puppet.join(bed.server, room, sdk, settings));

    it("loses nothing in a page's rejoin, with E2EE", async () => {
      await start({ key: 'k' });
      const user = await link(await enter('alice', { e2ee: { key: 'k' } }));
      await exchange(user, () =>
        reconnect(user, async () => {
          user.link.up.blocked = user.link.down.blocked = true;
          await sleep(1000);
          await user.simulate('node-failure');
          user.link.restore();
        }),
      );
    });

    it('loses nothing in its own rejoin, if it came late and twice', async () => {
      await start({ companion: 'after' });
      await exchange(await link(await enter('alice')), async () => {
        await agent.do('rejoin');
        await agent.reported('reconnected');
      });
    });

    it('stays listed through its own rejoin, unless the page has turned that off', async () => {
      await start();
      const alice = await link(await enter('alice'));
      const bob = await link(await enter('bob', { options: { seamlessReconnect: false } }));
      await alice.run(
        ({ room, notes }) => void (notes.agent = room.remoteParticipants.get('agent')),
      );
      // Of one that publishes nothing, the server would tell only the outcome.
      await agent.do('publish');
      await bob.until(({ room }) => room.remoteParticipants.get('agent')!.trackPublications.size);
      const { sid } = await bed.server.api.getParticipant(room, 'agent');
      await agent.do('rejoin');
      await alice.until(({ notes }, sid) => notes.agent.sid !== sid, sid);
      await bob.until(({ events }) =>
        events.some(({ name }) => name === 'participantDisconnected'),
      );
      expect(await alice.events('participantDisconnected')).to.eql([]);
    });

    const ENDS = {
      'hangs up': [() => agent.do('hangUp'), 0],
      'is removed': [() => bed.server.api.removeParticipant(room, 'agent'), 0],
      'leaves without a word': [() => agent.do('slipAway'), 5000],
    } as const;
    for (const [how, [leave, wait]] of Object.entries(ENDS)) {
      it(`goes ${wait} ms after the server's word if it ${how}`, async () => {
        await start();
        const alice = await link(await enter('alice'));
        await alice.run(({ room, notes }) => {
          room.engine.on('participantUpdate', () => (notes.toldAt = performance.now()));
          room.on('participantDisconnected', (_, reason) => {
            const goneAt = performance.now();
            setTimeout(() => (notes.gone = { reason, after: goneAt - notes.toldAt }));
          });
        });
        await leave();
        const { reason, after } = await alice.until(({ notes }) => notes.gone);
        expect(after).to.be.closeTo(wait, 1000);
        expect(reason).to.be.above(0);
      });
    }

    it('does not run a call that the page cancelled in a dead zone', async () => {
      await start();
      const user = await link(await enter('alice'));
      const call = (payload: string, patience: number) =>
        user.run(
          ({ room }, { payload, patience }) => {
            const signal = AbortSignal.timeout(patience);
            const to = { destinationIdentity: 'agent', method: 'echo', responseTimeout: 60_000 };
            return room.localParticipant
              .performRpc({ ...to, payload, signal })
              .catch(() => 'failed');
          },
          { payload, patience },
        );
      const [, outcome] = await Promise.all([user.link.deadZone(4000), call('cancelled', 1000)]);
      expect([outcome, await call('next', 60_000)]).to.eql(['failed', 'next']);
      await agent.reported('begun', 'next');
      expect(agent.texts('begun', 'alice')).to.eql(['linked', 'next']);
    });

    it('loses nothing in a server restart', async () => {
      await start();
      const user = await link(await enter('alice'));
      await exchange(user, () => reconnect(user, () => bed.server.restart()));
    });

    it('gives one copy to each who joins while it talks, and shows others nothing', async () => {
      await start();
      const counted = agent.do('tick', { interval: 10 });
      const others = {
        stock: { build: 'stock' },
        recorder: { build: 'stock', grants: { hidden: true } },
      };
      const peers: Peer[] = [];
      for (const [identity, options] of Object.entries({ alice: {}, bob: {}, ...others }))
        peers.push(await enter(identity, options as PeerOptions));
      await Promise.all([link(peers[0]), link(peers[1]), agent.reported('listed', 'stock')]);
      await agent.do('stop');
      const last = (await counted) - 1;
      await agent.do('data', { text: 'private', to: ['bob'] });
      await agent.do('data', { text: 'end' });

      for (const peer of peers) {
        const begun = await begunAt(peer, 'end');
        const numbers = begun
          .map(Number)
          .filter(Number.isInteger)
          .sort((a, b) => a - b);
        // The SDK itself keeps no order between data and streams, so the first may be ragged.
        expect(numbers.slice(3).map(String), peer.identity).to.eql(range(numbers[3], last + 1));
        const words = begun.filter((text) => !/^(\d+|linked)$/.test(text));
        expect(words).to.eql(peer.identity === 'bob' ? ['private', 'end'] : ['end']);
      }
      const complaints = peers
        .flatMap(({ consoleLines }) => consoleLines)
        .filter(({ level }) => /warn|error/.test(level));
      expect([complaints, agent.log]).to.eql([[], []]);
    });

    it("carries files, large calls and speech on a user's behalf", async () => {
      await start();
      const user = await link(await enter('alice'));
      const folder = mkdtempSync(join(tmpdir(), 'companion-'));
      const [path, file, text] = [join(folder, 'file'), randomBytes(3e6), '€uro '.repeat(20_000)];
      writeFileSync(path, file);
      await Promise.all([
        agent.do('file', { path }),
        sleep(50).then(() => user.simulate('node-failure')),
      ]);
      await begunAt(user, digest(file));
      rmSync(folder, { recursive: true });
      await agent.do('bytes', { texts: [text, 'end'] });
      await agent.do('data', { text: 'x'.repeat(63_000) });
      await begunAt(user, 'x'.repeat(63_000));
      expect(await begunAt(user, digest(`${text}end`))).to.have.length(3);
      expect(await agent.do('call', { to: 'alice', payload: text })).to.equal(text);

      await agent.do('speak', { words: 3, interval: 0, senderIdentity: 'alice' });
      await user.until(({ notes }) => notes.whole['lk.transcription']);
      expect(await user.run(({ notes }) => notes.senders)).to.eql(['alice']);

      const echoed = await user.run(async ({ room: { localParticipant: me } }, text) => {
        await me.sendText(text.repeat(20), { topic: 'lk.chat' });
        await me.sendFile(new File([text, text], 'file'), { topic: 'file' });
        return me.performRpc({ destinationIdentity: 'agent', method: 'echo', payload: text });
      }, text);
      expect(echoed).to.equal(text);
      await until('it has read them', () => agent.texts('stream').length >= 3);
      expect(agent.texts('stream')).to.have.members(
        ['linked', text.repeat(20), text + text].map(digest),
      );
      expect(await toldAt(user)).to.eql([]);
    });

    it('is told of a reload, and drops the line that the new page sends again', async () => {
      await start();
      const user = await enter('alice');
      expect(await say(user, 'line', 'id')).to.eql(['agent']);
      user.link.down.blocked = true;
      await agent.do('data', { text: 'lost', to: ['alice'] });
      await user.load();
      user.link.restore();
      await connect(user);
      expect(await say(user, 'line', 'id')).to.eql(['agent']);
      await link(user);
      expect(agent.texts('begun')).to.eql(['line', 'linked']);
      expect(agent.texts('failed')).to.have.length(1);
    });

    it('gives way to an unchanged agent that takes its identity', async () => {
      await start();
      const user = await link(await enter('alice'));
      agent.kill();
      await start({ companion: 'never' });
      await agent.do('data', { text: 'hello' });
      expect(await begunAt(user, 'hello')).to.eql(['hello']);
      expect(await say(user, 'welcome')).to.eql([]);
      await agent.reported('begun', 'welcome');
      expect(agent.texts('begun')).to.eql(['welcome']);
    });
  });
}

describe('The companion on rtc-node 1.x that waits', () => {
  const changes = () =>
    agent.reports.filter(({ event }) => /away|back/.test(event)).map(({ event }) => event);

  async function start(options: PeerOptions = {}) {
    agent = await Puppet.join(bed.server, room, 'rtc-node 1.x', {
      waits: true,
      key: options.e2ee?.key,
    });
    const user = await link(await enter('alice', options));
    user.link.setRoundTrip(120);
    await sleep(1000);
    return user;
  }

  const OUTAGES = {
    'a path switch': async ({ link }: Peer) => link.switchPath(),
    'a dead zone that ends in a rejoin': ({ link }: Peer) => link.deadZone(27_000),
  };
  for (const [title, outage] of Object.entries(OUTAGES)) {
    it(`tells of ${title}, with E2EE`, async () => {
      await outage(await start({ e2ee: { key: 'k' } }));
      await agent.reported('back');
      await sleep(3000);
      expect(changes()).to.eql(['away', 'back']);
    });
  }

  async function upload(user: Peer, destinationIdentities: string[]) {
    user.link.limitUplink(10_000);
    await user.run(async ({ room }, destinationIdentities) => {
      const noise = () => crypto.getRandomValues(new Uint8Array(50_000));
      const file = new File([noise(), noise(), noise()], 'noise');
      await room.localParticipant.sendFile(file, { topic: 'file', destinationIdentities });
    }, destinationIdentities);
    await sleep(10_000);
  }

  const TROUBLES = {
    'a hang-up': (user: Peer) => user.disconnect(),
    'a closed tab': (user: Peer) => user.page.goto('about:blank'),
    'signalling that is down': async ({ link: { signal } }: Peer) => {
      signal.refusing = true;
      signal.drop();
      await sleep(3500);
      signal.refusing = false;
    },
    'a download on 60 kB/s': async (user: Peer) => {
      user.link.down.rate = 60_000;
      await agent.do('bytes', { texts: [randomBytes(300_000).toString('hex')] });
    },
    'an upload on 10 kB/s': (user: Peer) => upload(user, []),
    'an upload to someone else on 10 kB/s': (user: Peer) => upload(user, ['backend']),
    '600 ms with 3% loss': async ({ link }: Peer) => {
      link.setRoundTrip(600);
      link.shape({ loss: 0.03 });
      await sleep(25_000);
    },
    "a hidden tab's timers": (user: Peer) =>
      user.run(({ sdk }) => {
        sdk.CriticalTimers.setTimeout = ((run: () => void, delay: number) =>
          setTimeout(run, Math.ceil(delay / 1000) * 1000)) as never;
      }),
  };
  for (const [title, trouble] of Object.entries(TROUBLES)) {
    it(`does not take ${title} for an absence`, async () => {
      await trouble(await start());
      await sleep(6000);
      expect(changes()).to.eql([]);
    });
  }
});

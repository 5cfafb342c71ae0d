// ../agents.test.ts runs these inside a network namespace.
import { expect } from 'chai';
import { Bed, type Peer, sleep, until } from '../../bed';
import { EAGER } from '../../browser/support/Meeting';
import {
  SEAMLESS,
  heardUpTo,
  isPing,
  listen,
  missWhile,
  rejoinOnRequest,
} from '../../browser/support/agents';
import { gapsAt, reportsAt } from '../../browser/support/expectations';
import { loseSession, whileRejoining } from '../../browser/support/faults';
import { packetsAt, recordWire } from '../../browser/support/packets';
import type { ForeignClient } from './ForeignClient';
import { VoiceApp } from './VoiceApp';
import { say, startAgent } from './startAgent';
import { startStun } from './stun';

const KEYS = { 'without E2EE': undefined, 'with E2EE': 'a shared secret' };

let bed: Bed;
let room: string;
let agent: ForeignClient;

const textsOf = (event: string) =>
  agent.reports.filter((report) => report.event === event).map(({ text }) => text);

before(async () => {
  bed = await Bed.start({ rtc: { stun_servers: [await startStun()] } });
});
beforeEach(() => (room = bed.newRoom()));
afterEach(() => agent?.leave());
after(() => bed?.stop());

describe('A React voice app', () => {
  let app: VoiceApp;
  afterEach(() => app?.close());

  const FAULTS = {
    'a node failure': async (meanwhile: () => Promise<void>) => {
      await app.failNode();
      await meanwhile();
    },
    'a 25 s outage': (meanwhile: () => Promise<void>) =>
      Promise.all([app.link.outage(25_000), meanwhile()]),
  };

  async function audioFlowsBothWays() {
    await app.playsSound();
    await agent.reported('sound', await app.microphoneSid());
  }

  for (const [mode, key] of Object.entries(KEYS)) {
    for (const [title, fault] of Object.entries(FAULTS)) {
      it(`carries on through ${title}, ${mode}`, async () => {
        agent = await startAgent(bed.server, room, { key, voice: true });
        app = await VoiceApp.open(bed, room, key);
        await app.shows('agent', /listening/);
        await audioFlowsBothWays();
        await app.type('before');
        await agent.reported('chat', 'before');
        await say(agent, 'hello');
        await app.transcriptUpTo('hello');
        const sid = await app.sid();

        await fault(async () => {
          await app.shows('connection', /reconnecting/i);
          agent.command('state', 'thinking');
          await app.type('during');
        });
        await app.shows('connection', /^connected/);
        expect(await app.sid(), 'the SID after a full reconnect').not.to.equal(sid);

        await app.shows('agent', /thinking/);
        await audioFlowsBothWays();
        await app.type('after');
        await agent.reported('chat', 'after');
        expect(textsOf('chat')).to.deep.equal(['before', 'during', 'after']);
        await until('they show as sent', async () => (await app.text('.sent')).length === 3);
        await say(agent, 'welcome back');
        expect(await app.transcriptUpTo('welcome back')).to.deep.equal(['hello', 'welcome back']);
      });
    }
  }

  it('carries on through a server that is down for 6 s', async () => {
    agent = await startAgent(bed.server, room, { voice: true });
    app = await VoiceApp.open(bed, room);
    await app.shows('agent', /listening/);
    await audioFlowsBothWays();

    await bed.server.kill();
    await app.shows('connection', /reconnecting/i);
    await sleep(6000);
    await bed.server.start();
    await agent.reported('roomEvent', 'reconnected');
    await app.shows('connection', /^connected/);

    agent.command('state', 'thinking');
    await app.shows('agent', /thinking/);
    await audioFlowsBothWays();
  });
});

for (const [mode, key] of Object.entries(KEYS)) {
  describe(`A call with rtc-node, ${mode},`, () => {
    let user: Peer;

    beforeEach(async () => {
      agent = await startAgent(bed.server, room, { key });
      user = await bed.open(room, 'user', {
        ...EAGER,
        ...SEAMLESS,
        e2ee: key ? { key } : undefined,
      });
      await listen(user);
      await user.connect();
      await agent.reported('roomEvent', 'participantConnected');
    });

    afterEach(async () => {
      await user.close();
      expect(user.pageErrors).to.deep.equal([]);
    });

    /** Sends for 2 s, and returns the numbers of those messages once they are over 1 s old. */
    async function sendAndLetAge() {
      await user.run(({ startSending }) => startSending(50));
      await sleep(2000);
      const count = await user.run(({ sent }) => sent.length);
      await until('the agent has them', () => textsOf('data').length >= count);
      await sleep(1000);
      return Array.from({ length: count }, (_, n) => n);
    }

    async function expectNoneReported(numbers: number[]) {
      const reported = (await reportsAt(user)).map(({ n }) => n!);
      expect(reported.filter((n) => numbers.includes(n))).to.deep.equal([]);
    }

    it('has one gap for missed speech, and none for silence', async () => {
      await say(agent, 'one');
      await heardUpTo(user, 'one');

      await missWhile(user, () => {});
      await say(agent, 'two');
      await heardUpTo(user, 'two');
      expect(await gapsAt(user)).to.deep.equal([]);

      await missWhile(user, () => say(agent, 'three'));
      await say(agent, 'four');
      await heardUpTo(user, 'four');
      expect(await gapsAt(user)).to.deep.equal([{ identity: 'agent', count: undefined }]);
    });

    it('sends the backlog of a rejoin once the agent lists the user again', async () => {
      const lines = ['one', 'two', 'three'];
      await whileRejoining(user, async () => {
        await bed.server.api.removeParticipant(room, 'user');
        await agent.reported('roomEvent', 'participantDisconnected');
        await user.run(async ({ room }, lines) => {
          for (const line of lines) room.localParticipant.sendText(line, { topic: 'lk.chat' });
        }, lines);
      });
      await until('the agent has every line', () => textsOf('chat').length >= lines.length);
      expect(textsOf('chat')).to.deep.equal(lines);
    });

    it('is not ended by a rejoin, but by leaving', async () => {
      const publish = () =>
        user.run(async ({ room }) => {
          return (await room.localParticipant.setMicrophoneEnabled(true))!.trackSid;
        });
      await agent.reported('sound', await publish());

      await rejoinOnRequest(user);
      await agent.reported('sound', await publish());
      expect(textsOf('hangUp')).to.deep.equal([]);

      await user.disconnect();
      await agent.reported('hangUp');
    });

    it('raises no false alarm at a node failure', async () => {
      const delivered = await sendAndLetAge();
      await loseSession(user);
      await user.run(({ stopSending }) => stopSending());
      await user.disconnect();
      await expectNoneReported(delivered);
    });

    it('raises no false alarm when the server deletes the room', async () => {
      const delivered = await sendAndLetAge();
      await bed.server.api.deleteRoom(room);
      await user.until(({ room }) => room.state === 'disconnected');
      await expectNoneReported(delivered);
    });

    it("leaves no trace of pings in the agent's events or log", async () => {
      await recordWire(user);
      agent.reports.length = agent.log.length = 0;
      await sendAndLetAge();
      await user.run(({ stopSending }) => stopSending());
      const count = (await user.sent()).length;
      await until('the agent has every message', () => textsOf('data').length >= count);

      expect((await packetsAt(user, 'written')).filter(isPing)).to.not.be.empty;
      const periodic = ['connectionQualityChanged', 'roomUpdated'];
      expect(textsOf('roomEvent').filter((name) => !periodic.includes(name!))).to.deep.equal(
        Array(count).fill('dataReceived'),
      );
      expect(agent.log).to.deep.equal([]);
    });
  });
}

// ../companion.test.ts runs these inside a network namespace.
import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { expect } from 'chai';
import { AgentDispatchClient } from 'livekit-server-sdk';
import { Bed, until } from '../../bed';
import { VoiceApp } from './VoiceApp';
import { onPython, withCompanion } from './programs';
import { startStun } from './stun';

const folder = join(__dirname, 'workers');
const STORY = Array.from({ length: 24 }, (_, i) => `w${i}`).join(' ');

const ASKS_AGAIN = 'Sorry, you dropped out. Could you say that again?';
const WORDS_PER_SECOND = 4;

const WORKERS = {
  Node: () => (withCompanion(folder), [process.execPath, join(folder, 'worker.mjs')]),
  Python: () => onPython(folder, 'worker.py'),
};

for (const [language, command] of Object.entries(WORKERS)) {
  describe(`A React page with an AgentSession in ${language}`, () => {
    let bed: Bed;
    let app: VoiceApp;
    let worker: ReturnType<typeof spawn>;
    let room: string;
    let log = '';
    let stories = 0;

    const lines = async () => (await app.transcript()).map((line) => line.trim());
    // Chromium's fake microphone beeps, so the user has spoken into every outage.
    const shown = async () => (await lines()).filter((line) => !ASKS_AGAIN.startsWith(line));

    before(async () => {
      bed = await Bed.start({ rtc: { stun_servers: [await startStun()] } });
      const { url } = bed.server;
      const [key, secret] = ['bed', bed.server['secret']];
      const env = { LIVEKIT_URL: url, LIVEKIT_API_KEY: key, LIVEKIT_API_SECRET: secret };
      const [program, ...args] = command();
      worker = spawn(program, [...args, 'start'], {
        env: { ...process.env, ...env },
        detached: true,
      });
      for (const output of [worker.stdout!, worker.stderr!])
        output.on('data', (text) => (log += text));
      await until('the worker has registered', () => log.includes('registered worker'), 110_000);

      room = bed.newRoom();
      app = await VoiceApp.open(bed, room);
      await app.shows('connection', /^connected/);
      await new AgentDispatchClient(url.replace('ws', 'http'), key, secret).createDispatch(
        room,
        'scripted',
      );
    });

    afterEach(function () {
      if (this.currentTest!.isFailed()) console.log(log.slice(-6000));
    });

    after(async () => {
      // Its jobs are in its process group.
      if (worker) process.kill(-worker.pid!, 'SIGKILL');
      await app?.close();
      await bed?.stop();
    });

    it('answers a line that was typed before the session started', async () => {
      await app.seesAgent();
      await app.type('early');
      await until('it is answered', async () => (await shown()).includes('You typed early'));
      await app.shows('agent', /listening/);
    });

    it('holds its answer through a dead zone, and then asks for what it missed', async () => {
      const typed = `${STORY} ${STORY}`;
      const said = [`You typed ${typed}`, ASKS_AGAIN];
      const seconds = said.join(' ').split(' ').length / WORDS_PER_SECOND;
      const heard = await app.timeSound();
      await app.type(typed);
      await until('the answer is under way', async () => (await heard()) > 2);
      await app.link.deadZone(12_000);
      await until('all is said', async () => (await lines()).includes(ASKS_AGAIN), 60_000);
      await app.shows('agent', /listening/);

      expect((await lines()).slice(-2)).to.eql(said);
      await until('the user has missed 3 s at most', async () => (await heard()) > seconds - 3);
    });

    const FAULTS = {
      'a 25 s dead zone': () => app.link.deadZone(25_000),
      'a path switch': async () => app.link.switchPath(),
      'a server restart': () => bed.server.restart(),
    };

    for (const [title, fault] of Object.entries(FAULTS)) {
      it(`has the whole conversation through ${title}`, async () => {
        const before = (await shown()).length;
        const added = async () => (await shown()).slice(before);
        await app.type('story');
        await until('the story begins', async () => (await added()).length);

        await Promise.all([fault(), app.type(title)]);
        const due = [STORY, 'Spoken words', `The page says run ${++stories}`, `You typed ${title}`];
        const isAll = async () => (await added()).filter((line) => due.includes(line)).length >= 4;
        await until('all is said', isAll, 60_000).catch(() => {});
        await app.shows('agent', /listening/);

        expect(await added()).to.have.members(due);
        expect(await app.text('#runs')).to.eql([`${stories}`]);
        expect(await app.text('.message')).to.include.members([...due, title]);
        expect((await app.text('.delivered')).slice(-2)).to.eql(['story', title]);
      });
    }

    it("shows a line as delivered while another user's tab is dead", async () => {
      const other = await bed.open(room, 'other');
      await other.connect();
      await other.until(({ room }) => room.remoteParticipants.size === 2);
      await other.send();
      other.link.enterDeadZone();
      await app.type('to all');
      const isShown = async () => (await app.text('.delivered')).includes('to all');
      await until('it shows as delivered', isShown, 5000);
      await other.close();
      await bed.server.api.removeParticipant(room, 'other').catch(() => {});
    });

    it('shows a line that cannot arrive as failed', async () => {
      const permission = { canPublishData: false, canSubscribe: true };
      await bed.server.api.updateParticipant(room, 'user', { permission });
      await app.type('unheard');
      await until(
        'it has failed',
        async () => (await app.text('.failed')).includes('unheard'),
        60_000,
      );
      const restored = { ...permission, canPublishData: true, canPublish: true };
      await bed.server.api.updateParticipant(room, 'user', { permission: restored });
    });

    it('can shut its session down while that is held', async () => {
      const heard = await app.timeSound();
      await app.type(`bye ${STORY}`);
      await until('the answer is under way', async () => (await heard()) > 1);
      app.link.enterDeadZone();
      await until('it has closed', () => log.includes('the session has closed'), 18_000);
    });
  });
}

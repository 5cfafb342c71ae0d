// python/tests/test_presence_tracker.py has the same cases.
import { expect } from 'chai';
import sinon from 'sinon';
import { writeBeat } from '../../room/link/beat';
import { Room } from './Call';
import { Page } from './Page';
import {
  CLIENT_INITIATED,
  alice,
  finish,
  got,
  pass,
  reliable,
  room,
  useScene,
  warn,
} from './scene';

const [STANDARD, INGRESS, EGRESS, SIP, AGENT] = [0, 1, 2, 3, 4];
const PARTICIPANT_REMOVED = 4;
const AVATAR = { 'lk.publish_on_behalf': 'agent' };

class Output {
  isPaused = false;
  constructor(readonly canPause = true) {}
  pause() {
    this.isPaused = true;
  }
  resume() {
    this.isPaused = false;
  }
}

describe('The companion for Node, with a user who drops out', () => {
  useScene();

  let changes, audio: Output, session;
  const states = () => changes.map(({ identity, state }) => `${identity} ${state}`);

  async function watch(output: Output | null = new Output()) {
    [changes, audio] = [[], output];
    const end = (argument) => [argument, audio.isPaused];
    session = { output: { audio }, close: end, shutdown: end, drain: end };
    reliable(room, { session, onPresence: (change) => changes.push(change) });
    await pass(1000);
  }

  async function join(identity: string) {
    const page = new Page(room, identity);
    await pass(1000);
    return page;
  }

  const cut = (page = alice) => ((page.isOnline = false), pass(3000));
  const mend = (page = alice) => ((page.isOnline = true), pass(1000));

  it('asks for beats only with session or onPresence, and shows the app none', async () => {
    await pass(5000);
    expect(alice.isWatched).to.equal(false);
    for (const options of [{ session: { output: { audio: null } } }, { onPresence() {} }]) {
      const other = new Room();
      reliable(other, options);
      const page = new Page(other, 'bob');
      await pass();
      expect(page.isWatched).to.equal(true);
    }
    await watch();
    expect([alice.isWatched, got]).to.eql([true, []]);
  });

  it('says away and back in turn, and holds the speech between them', async () => {
    await watch();
    for (const speaks of [false, true, false]) {
      await cut();
      if (speaks) alice.spokeAt = performance.now() - 2500;
      await pass(7000);
      expect(audio.isPaused).to.equal(true);
      await mend();
      expect(audio.isPaused).to.equal(false);
      expect(states()).to.eql(['alice away', 'alice back']);
      const [away, back] = changes.splice(0);
      expect(away.seconds).to.be.within(1.9, 2);
      expect(back.seconds).to.be.within(10, 10.8);
      expect([away.missedSpeech, back.missedSpeech]).to.eql([false, speaks]);
    }
  });

  it('holds on while the room does not list the page, and hears its beats without a name', async () => {
    await watch();
    await cut();
    room.unlist('alice');
    await pass(30_000);
    expect(audio.isPaused).to.equal(true);
    await mend();
    expect([states(), audio.isPaused]).to.eql([['alice away', 'alice back'], false]);
  });

  for (const reason of [CLIENT_INITIATED, PARTICIPANT_REMOVED]) {
    it(`takes leaving with reason ${reason} for no absence, and for the end of a hold`, async () => {
      await watch();
      const bob = await join('bob');
      await cut(bob);
      alice.isOnline = false;
      room.unlist('alice', reason);
      await pass(10_000);
      expect([states(), audio.isPaused]).to.eql([['bob away'], true]);
      room.unlist('bob', reason);
      await pass(200);
      expect(audio.isPaused).to.equal(false);
    });
  }

  for (const [title, wait, isStock] of [
    ['a reloaded page', 0, false],
    ['a page that comes after its link has ended', 300_000, false],
    ['a stock page that takes the identity', 0, true],
  ] as const) {
    it(`says back for ${title}`, async () => {
      await watch();
      await cut();
      room.unlist('alice');
      await pass(wait);
      room.pages.delete('alice');
      if (isStock) room.list('alice');
      else new Page(room, 'alice');
      await pass(10_000);
      expect([states(), audio.isPaused]).to.eql([['alice away', 'alice back'], false]);
    });
  }

  it('still follows its first user after many others have gone for good', async () => {
    await watch();
    const others = Array.from({ length: 102 }, (_, i) => new Page(room, `guest ${i}`));
    await pass(1000);
    others.forEach((page) => (page.isOnline = false));
    await pass(3000);
    others.forEach(({ identity }) => room.unlist(identity, PARTICIPANT_REMOVED));
    await pass(1000);
    changes.length = 0;
    await cut();
    expect(states()).to.eql(['alice away']);
  });

  it('holds only while all users are away', async () => {
    await watch();
    const bob = await join('bob');
    await cut();
    expect(audio.isPaused).to.equal(false);
    await cut(bob);
    expect(audio.isPaused).to.equal(true);
    await mend();
    expect([states(), audio.isPaused]).to.eql([['alice away', 'bob away', 'alice back'], false]);
  });

  for (const [title, kind, attributes, isHeld] of [
    ['a stock page', STANDARD, {}, false],
    ['a SIP caller', SIP, {}, false],
    ['an avatar', STANDARD, AVATAR, true],
    ['another agent', AGENT, {}, true],
    ['a recorder', EGRESS, {}, true],
    ['an ingress', INGRESS, {}, true],
  ] as const) {
    it(`${isHeld ? 'does not talk' : 'talks'} on for ${title}`, async () => {
      await watch();
      room.list('other', kind, attributes);
      await cut();
      expect([states(), audio.isPaused]).to.eql([['alice away'], isHeld]);
    });
  }

  it('does not talk on for an avatar that has a link', async () => {
    await watch();
    await join('avatar');
    room.remoteParticipants.get('avatar').attributes = AVATAR;
    await cut();
    expect(audio.isPaused).to.equal(true);
  });

  it('counts a page that may not publish data as present', async () => {
    await watch();
    const { info } = room.remoteParticipants.get('alice');
    info.permission = { canPublishData: false };
    await cut();
    info.permission = { canPublishData: true };
    await pass(1000);
    expect(states()).to.eql([]);
    await pass(2000);
    info.permission = { canPublishData: false };
    await pass(200);
    expect([states(), audio.isPaused]).to.eql([['alice away', 'alice back'], false]);
  });

  it("neither undoes the framework's pause nor lets it undo the hold", async () => {
    await watch();
    await cut();
    audio.resume();
    expect(audio.isPaused).to.equal(true);
    audio.pause();
    await mend();
    expect(audio.isPaused).to.equal(true);
    audio.resume();
    expect(audio.isPaused).to.equal(false);
    audio.pause();
    await cut();
    audio.resume();
    expect(audio.isPaused).to.equal(true);
    await mend();
    expect(audio.isPaused).to.equal(false);
  });

  it('holds an output that is set late, replaced, or put back', async () => {
    await watch(null);
    await cut();
    const outputs = [new Output(), new Output()];
    for (const output of [...outputs, outputs[0]]) {
      session.output.audio = output;
      await pass(200);
      expect(outputs.map(({ isPaused }) => isPaused)).to.eql(outputs.map((o) => o === output));
    }
    await mend();
    expect([outputs[0].isPaused, warn.callCount]).to.eql([false, 0]);
  });

  it('moves the hold to a new session', async () => {
    await watch();
    await cut();
    const old = audio;
    await watch();
    expect([old.isPaused, audio.isPaused]).to.eql([false, true]);
  });

  it('warns once of an output that cannot pause', async () => {
    await watch(new Output(false));
    await cut();
    session.output.audio = new Output(false);
    await mend();
    await cut();
    expect([audio.isPaused, session.output.audio.isPaused]).to.eql([false, false]);
    expect(warn.args.join('\n')).to.match(/^.*cannot pause.*$/);
  });

  for (const method of ['close', 'shutdown', 'drain']) {
    it(`lets go before the session's ${method}(), and for good`, async () => {
      await watch();
      await cut();
      expect(session[method]('argument')).to.eql(['argument', false]);
      await pass(1000);
      expect(audio.isPaused).to.equal(false);
    });
  }

  it('lets go when the room is disconnected, and says no more', async () => {
    await watch();
    await cut();
    await finish(room.disconnect());
    await mend();
    expect([states(), audio.isPaused]).to.eql([['alice away'], false]);
  });

  it('refuses wrong options at once, and leaves the room as it was', () => {
    const other = new Room();
    for (const [options, message] of [
      [null, /options must be an object.*got null/],
      [{ output: { audio: null } }, /options must be an object such as { session }/],
      [{ session: {} }, /session must be an AgentSession, got {}/],
      [{ session: 'session' }, /session must be an AgentSession/],
      [{ session: Promise.resolve() }, /session must be an AgentSession, got Promise/],
      [{ onPresence: 'log' }, /onPresence must be a function, got 'log'/],
      [{ onDeliveryFailed: {} }, /onDeliveryFailed must be a function/],
    ] as const)
      expect(() => reliable(other, options)).to.throw(TypeError, message);
    expect(other).not.to.have.own.property('emit');
  });

  const error = new Error('from the app');
  for (const [title, onPresence] of Object.entries({
    throws: () => {
      throw error;
    },
    rejects: () => Promise.reject(error),
  })) {
    it(`logs a callback that ${title}, and goes on`, async () => {
      const log = sinon.stub(console, 'error');
      await watch();
      reliable(room, { onPresence });
      await cut();
      expect(audio.isPaused).to.equal(true);
      await mend();
      expect([audio.isPaused, log.args.map((args) => args[1])]).to.eql([false, [error, error]]);
    });
  }

  it("is not brought back by malformed beats or another link's, and warns once", async () => {
    await watch();
    await cut();
    for (const change of [{ pace: NaN }, { quietFor: -1 }, { link: 7 }]) {
      const beat = { link: alice.link.id, sentAt: performance.now(), pace: 400, quietFor: 0 };
      room.beat('alice', writeBeat({ ...beat, ...change }));
      room.beat('alice', writeBeat(beat).subarray(0, 31));
      await pass(400);
    }
    expect([states(), got]).to.eql([['alice away'], []]);
    expect(warn.args.join('\n')).to.match(/^.*malformed.*$/);
  });
});

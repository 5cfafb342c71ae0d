// python/tests/test_companion.py has the same cases.
import { expect } from 'chai';
import { LINK_TOPIC, LinkFlag, LinkForm, LinkKind, writeLinkFrame } from '../../room/link/frame';
import { Room, loadSdk } from './Call';
import { Page } from './Page';
import {
  CLIENT_INITIATED,
  alice,
  begin,
  call,
  failures,
  finish,
  got,
  me,
  pass,
  publish,
  read,
  reliable,
  room,
  useScene,
  warn,
} from './scene';

const SIP = 3;

describe('The companion for Node', () => {
  useScene();

  it('names the versions that work, on an SDK that it cannot wrap', async () => {
    const old = Object.assign(new Room(), { registerTextStreamHandler: undefined });
    expect(() => reliable(old)).to.throw(/0\.13\.34 or later.*registerTextStreamHandler/);
    reliable(new (await loadSdk()).Room());
  });

  it('greets a stock peer once and a SIP caller never, also when called twice', async () => {
    reliable(room);
    room.list('stock');
    room.list('phone', SIP);
    await publish('all');
    await pass(120_000);
    expect(room.greeted).to.eql(['alice', 'stock']);
    expect([alice.texts, me.plain]).to.eql([['all'], [{ text: 'all', to: undefined }]]);
  });

  it('serves handlers and methods that were registered before it', async () => {
    const prepare = () => {
      read('early');
      me.registerRpcMethod('early', async () => `${got.push('called')}`);
    };
    await begin({ prepare });
    alice.send('rpcRequest', { id: '1', method: 'early' });
    alice.text('early', 's', 'read');
    await pass();
    expect(got).to.eql(['called', 'read']);
    expect(() => read('early')).to.throw('already been set');
  });

  it('finds out by itself that a stock page has taken the identity', async () => {
    room.pages.delete('alice');
    room.data('alice', Buffer.from('stock'));
    await pass(3000);
    expect(got).to.eql(['stock']);
  });

  it('gives a reloaded page what is sent when it joins, and reports what the old one lacks', async () => {
    alice.isOnline = false;
    await publish('old');
    const lost = call(60_000);
    await pass();
    room.unlist('alice');
    const reloaded = new Page(room, 'alice');
    const welcome = [call(60_000), publish('welcome', ['alice'])];
    await pass();
    reloaded.answer();
    expect([await lost, await welcome[0]]).to.eql([1503, 'done']);
    expect(me.plain.at(-1)).to.eql({ text: 'welcome', to: ['alice'] });
    expect(failures).to.eql([{ identity: 'alice', reason: 'replaced', count: 2 }]);
  });

  for (const [departureTimeout, wait] of [
    [20, 220],
    [300, 340],
  ]) {
    it(`warns once of a page that is away for ${wait} s, in a room that waits ${departureTimeout} s`, async () => {
      const prepare = () => void (room.departureTimeout = departureTimeout);
      await begin({ prepare, isListening: false });
      alice.isOnline = false;
      for (let second = 0; second < 500; second++) await Promise.all([publish('x'), pass(1000)]);
      expect(warn.args).to.have.length(1);
      expect(warn.args[0][0]).to.match(RegExp(`"alice" ended .away. with ${wait / 10}. packets`));
    });
  }

  it('tells of a hang-up only if something was meant for that page', async () => {
    const bob = new Page(room, 'bob');
    await pass();
    alice.isOnline = bob.isOnline = false;
    await Promise.all([publish('all'), publish('you', ['bob'])]);
    ['alice', 'bob'].forEach((identity) => room.unlist(identity, CLIENT_INITIATED));
    await pass(6000);
    expect(failures).to.eql([{ identity: 'bob', reason: 'left', count: 2 }]);
  });

  it('takes a hang-up for one also if the agent leaves right after it', async () => {
    alice.isOnline = false;
    await publish('all');
    room.unlist('alice', CLIENT_INITIATED);
    await Promise.all([room.disconnect(), pass(500)]);
    expect(failures).to.eql([]);
  });

  it('ends a link whose backlog passes its bound, and starts another', async () => {
    alice.isOnline = false;
    await pass(5000);
    room.unlist('alice');
    for (let i = 0; i < 1200; i++) await publish('x'.repeat(60_000), ['alice']);
    expect(failures.map(({ reason }) => reason)).to.eql(['overflow']);
    alice.isOnline = true;
    room.list('alice');
    await pass();
    await publish('again', ['alice']);
    await pass();
    expect(alice.texts).to.eql(['again']);
  });

  it("drops and logs malformed frames, and takes none for another's link", async () => {
    const piece = Buffer.from([0x12, 0x03, 0x12, 0x01, 0x78]);
    const forged = writeLinkFrame({ link: alice.link.id, n: 1, round: 1, piece });
    room.list('mallory');
    for (const from of ['mallory', 'hidden']) room.data(from, forged, LINK_TOPIC);
    for (let i = 0; i < 100; i++) room.data('alice', Buffer.from([8, 255, 128 + i]), LINK_TOPIC);
    alice.link.send({ packet: Buffer.from([0x12, 0x7f]), name: 'cut' }, performance.now());
    alice.send('user', { payload: Buffer.from('fine') });
    await pass();
    expect([got, alice.outcomes]).to.eql([['fine'], { cut: false }]);
    expect(warn.args).to.have.length(1);
    expect(warn.args[0][0]).to.include('malformed frame from "alice"');
  });

  it('waits for its last words before it disconnects', async () => {
    for (const word of ['good', 'bye']) publish(word, ['alice']);
    await Promise.all([room.disconnect(), pass(500)]);
    expect([alice.texts, alice.link.isBehind, failures]).to.eql([['good', 'bye'], false, []]);
    expect(alice.link.end).to.equal('closed by the peer');
  });

  it('repeats its goodbye until the page has answered', async () => {
    alice.isOnline = false;
    const left = room.disconnect();
    await pass(300);
    alice.isOnline = true;
    await Promise.all([left, pass(500)]);
    expect(alice.link.peerFlags & LinkFlag.Leaving).to.equal(LinkFlag.Leaving);
  });

  it('offers another link if the first frame of a page was lost, and delivers nothing twice', async () => {
    for (const first of [
      { n: 1, round: 1 },
      { kind: LinkKind.Probe, flags: LinkFlag.Busy },
    ]) {
      await begin();
      const bob = new Page(room, 'bob');
      const pump = bob.pump;
      bob.pump = () => {};
      await pass();
      const { id } = bob.link;
      room.data('bob', Buffer.from('early'));
      // A `DataPacket` with the same payload.
      const piece = Buffer.from('\x12\x07\x12\x05early');
      room.data(
        'bob',
        writeLinkFrame({ link: id, ...first, form: LinkForm.Copy, piece }),
        LINK_TOPIC,
      );
      await pass();
      bob.pump = pump;
      await pass();
      await publish('linked', ['bob']);
      await pass();
      expect(bob.link.id).not.to.equal(id);
      expect([got, bob.texts]).to.eql([['early'], ['linked']]);
    }
  });

  it('takes up an offer that a page answers only after the last greeting', async () => {
    const late = new Page(room, 'late');
    late.pump = () => {};
    await pass(50_000);
    delete (late as any).pump;
    await pass();
    await publish('linked', ['late']);
    await pass();
    expect(late.texts).to.eql(['linked']);
  });

  it('waits for the confirmation of a long broadcast before it disconnects, but not for ever', async () => {
    alice.outcome = 'waiting';
    await me.sendText('x'.repeat(6000));
    const start = performance.now();
    await finish(room.disconnect());
    expect(performance.now() - start).to.be.within(2000, 2500);
    expect(failures).to.eql([{ identity: 'alice', reason: 'disconnected', count: 1 }]);
  });

  it('repeats what was lost as soon as its own reconnect ends', async () => {
    alice.isOnline = false;
    await publish('lost', ['alice']);
    await pass();
    alice.isOnline = true;
    room.emit('reconnected');
    await pass();
    expect([alice.texts, failures]).to.eql([['lost'], []]);
  });

  it('reports what a page lacks when the agent is moved, and links to the pages there', async () => {
    alice.isOnline = false;
    await publish('lost', ['alice']);
    await pass();
    alice.isOnline = true;
    room.emit('moved');
    await pass();
    await publish('next', ['alice']);
    await pass();
    expect(failures).to.eql([{ identity: 'alice', reason: 'disconnected', count: 1 }]);
    expect([alice.texts, me.plain]).to.eql([['next'], []]);
  });
});

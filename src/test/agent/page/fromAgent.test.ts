// What a page's app gets of all that a linked agent sends.
import { deflateRawSync } from 'node:zlib';
import { expect } from 'chai';
import { LINK_TOPIC, LinkForm, LinkKind } from '../../../room/link/frame';
import { CONTENT, toPackets } from '../world/content';
import {
  type ScriptedAgent,
  Stage,
  chunk,
  data,
  encode,
  header,
  inflateInStep,
  read,
  trailer,
} from './Stage';

describe('a page that reads a linked agent', () => {
  let page: Stage;
  let agent: ScriptedAgent;
  inflateInStep();
  beforeEach(async () => {
    page = new Stage();
    agent = await page.link();
  });

  const request = (method) => ({ case: 'rpcRequest', value: { id: method, method } });

  it('gets each broadcast once and in order, whichever plain copies are lost', async () => {
    agent.plain(data('a'), data('b'));
    agent.link.isExpecting = true;
    for (const text of ['a', 'lost', 'a', 'b']) agent.send(data(text), { form: LinkForm.Copy });
    agent.link.isExpecting = false;
    await page.run(5000);
    expect(page.got).to.eql(['a', 'lost', 'a', 'b']);
  });

  it('gets a plain packet that the link never names', async () => {
    agent.plain(data('plain'));
    await page.run(200);
    expect(page.got).to.eql(['plain']);
  });

  for (const kind of ['long', 'packed']) {
    for (const lost of [undefined, 0, 1, 2]) {
      it(`reads a ${kind} text whole, with ${lost === undefined ? 'no chunk' : `chunk ${lost}`} lost`, async () => {
        const bytes = Buffer.from(CONTENT.long);
        const { fields, chunks } = toPackets(kind, CONTENT.long);
        const plain = chunks!.map((content, index) => chunk('s', index, content));
        agent.onMessage = ({ size = 0 }) => agent.rest(1, bytes.subarray(size));
        agent.place(1, bytes.length);
        agent.plain(header('s', fields), ...plain.filter((_, i) => i !== lost), trailer('s'));
        agent.name(1, header('s', { totalLength: fields.totalLength }));
        const last = agent.close(1, bytes.length);
        await page.run(2000);
        expect(page.got).to.eql([read(CONTENT.long)]);
        expect(agent.asks).to.have.length(lost === undefined ? 0 : 1);
        expect(agent.outcomes.get(last)).to.equal('taken');
      });
    }
  }

  it('repairs a compressed text whose header has overtaken an earlier ack', async () => {
    const bytes = Buffer.from(CONTENT.long);
    const { fields, chunks } = toPackets('packed', CONTENT.long);
    agent.onMessage = ({ size = 0 }) => agent.rest(1, bytes.subarray(size));
    agent.plain(header('s', fields));
    agent.write(agent.link.control(LinkKind.Ack, page.clock.now()));
    agent.place(1, bytes.length);
    agent.plain(chunk('s', 0, chunks![0]));
    agent.name(1, header('s', { totalLength: fields.totalLength }));
    agent.close(1, bytes.length);
    await page.run(2000);
    expect(page.got).to.eql([read(CONTENT.long)]);
  });

  for (const isLosing of [true, false]) {
    it(`reads a compressed text that the link names late, with ${isLosing ? 'a' : 'no'} chunk lost`, async () => {
      const bytes = Buffer.from(CONTENT.long);
      const { fields, chunks } = toPackets('packed', CONTENT.long);
      const plain = chunks!.map((content, index) => chunk('s', index, content));
      const { write } = agent;
      agent.onMessage = ({ size = 0 }) => agent.rest(1, bytes.subarray(size));
      agent.write = () => {};
      agent.place(1, bytes.length);
      agent.plain(header('s', fields), ...(isLosing ? plain.slice(0, 1) : plain), trailer('s'));
      await page.run(3000);
      expect(page.got.map(({ state }) => state)).to.eql([isLosing ? 'open' : 'whole']);
      agent.write = write;
      agent.name(1, header('s', { totalLength: fields.totalLength }));
      agent.close(1, bytes.length);
      await page.run(3000);
      expect(page.got).to.eql([read(CONTENT.long)]);
    });
  }

  it('keeps the order of a short text that has overtaken an earlier ack', async () => {
    const text = header('s', { inlineContent: Buffer.from('second'), totalLength: 6n });
    agent.plain(text);
    agent.write(agent.link.control(LinkKind.Ack, page.clock.now()));
    agent.plain(data('first'));
    agent.link.isExpecting = true;
    agent.send(data('first'), { form: LinkForm.Copy });
    agent.link.isExpecting = false;
    agent.send(text, { form: LinkForm.Copy });
    await page.run(2000);
    expect(page.got.map((each) => each.from ?? each)).to.eql(['first', 'agent']);
  });

  it('keeps a character whole that two compressed chunks share', async () => {
    const stored = deflateRawSync('a😀b', { level: 0 });
    const first = header('s', { totalLength: 6n, compression: 1 });
    agent.place(1, 6);
    agent.plain(first, chunk('s', 0, stored.subarray(0, -3)), chunk('s', 1, stored.subarray(-3)));
    agent.plain(trailer('s'));
    await page.run();
    expect(page.got).to.eql([read('a😀b')]);
  });

  it('stops inflating a stream that outgrows its size', async () => {
    agent.place(1, 5);
    agent.plain(header('s', { totalLength: 5n, compression: 1 }));
    agent.plain(chunk('s', 0, deflateRawSync('x'.repeat(1000))));
    await page.run();
    expect(page.got[0].state).to.equal('failed');
  });

  it('reads an empty stream, with its plain copy and without', async () => {
    agent.plain(header('a'), trailer('a'));
    for (const [index, id] of ['a', 'b'].entries()) {
      agent.name(index + 1, header(id));
      agent.close(index + 1, 0);
    }
    await page.run(5000);
    expect(page.got).to.eql([read(''), read('')]);
  });

  it('keeps the place of a file, and knows it by its size and time', async () => {
    agent.place(1, 4);
    agent.send(data('after'));
    agent.plain(header('of the SDK', { totalLength: 4n, timestamp: 1005n }));
    agent.plain(chunk('of the SDK', 0, 'fi'));
    agent.name(1, header('made up', { totalLength: 4n, timestamp: 1000n }), { until: 1010 });
    agent.close(1, 4);
    agent.onMessage = () => agent.rest(1, 'le');
    await page.run(5000);
    expect(page.got).to.eql([read('file'), 'after']);
  });

  it('has a stream repaired that was open before the link began', async () => {
    const late = page.add('late');
    late.plain(header('s'), chunk('s', 0, 'one '));
    await late.greet();
    late.name(1, header('s'), { form: LinkForm.EarlierHeader });
    late.plain(trailer('s'));
    late.close(1, 7);
    late.onMessage = () => late.rest(1, 'two');
    await page.run();
    expect(late.asks).to.eql([4]);
    expect(page.got).to.eql([read('one two', 'whole', 'late')]);
  });

  it('fails the readers of a link that ends in mid-stream', async () => {
    agent.plain(header('named'), chunk('named', 0, 'half'));
    agent.name(1, header('named'));
    agent.send(undefined, { packet: encode(header('own'), { participantIdentity: 'user' }) });
    await page.run();
    agent.end();
    await page.run();
    expect(page.got).to.eql([read('half', 'failed'), read('', 'failed', 'user')]);
    expect(page.told).to.eql([{ gap: 'agent' }]);
  });

  it('fails the reader of a stream whose rest the agent no longer has', async () => {
    agent.name(1, header('s'));
    agent.onMessage = () => agent.close(1, 9, 'no longer kept');
    await page.run();
    expect(page.got).to.eql([read('', 'failed')]);
  });

  it('gets last words that are still held when the session ends', async () => {
    agent.place(1, 99);
    agent.send(data('behind a place'));
    agent.plain(data('unnamed'), header('s'), chunk('s', 0, 'bye'), trailer('s'));
    await page.run(20);
    page.session.end(false);
    expect(page.got).to.eql(['behind a place', 'unnamed', read('bye')]);
  });

  it("lets only an agent speak in another's name", async () => {
    const user = await page.link('user', { agent: false });
    for (const [id, from] of Object.entries({ a: agent, b: user }))
      from.send(undefined, { packet: encode(header(id), { participantIdentity: 'boss' }) });
    await page.run();
    expect(page.got.map(({ from }) => from)).to.eql(['boss', 'user']);
  });

  it("takes no frame for the agent's link from another identity", async () => {
    const frame = { link: agent.link.id, n: 1, round: 1, piece: encode(data('forged')) };
    page.add('other').write(frame);
    (await page.link('linked')).write(frame);
    agent.send(data('real'));
    await page.run();
    expect(page.got).to.eql(['real']);
  });

  for (const isWithdrawn of [false, true]) {
    it(`asks again for a late request, ${isWithdrawn ? 'and never starts it once withdrawn' : 'and starts it once'}`, async () => {
      const { write } = agent;
      const delayed: object[] = [];
      agent.write = (frame) => void delayed.push(frame);
      const message: any = agent.send(request('pay'), { deadline: page.clock.now() + 60_000 });
      await page.run(5000);
      if (isWithdrawn) message.deadline = -Infinity;
      agent.write = write;
      delayed.forEach((frame) => agent.write(frame));
      await page.run(15);
      expect(page.got).to.eql([]);
      await page.run();
      expect(page.got).to.eql(isWithdrawn ? [] : ['pay']);
    });
  }

  it('answers a greeting once it may publish', async () => {
    page = new Stage({ canPublish: false });
    agent = await page.link();
    await page.run(60_000);
    expect(agent.frames).to.eql([]);
    page.permit(true);
    await page.run();
    agent.send(data('linked'));
    await page.run();
    expect(page.got).to.eql(['linked']);
  });

  it('tells the agent of a stream that it has no handler for', async () => {
    const first = agent.send(header('s', { topic: 'later' }));
    await page.run(2000);
    expect(agent.outcomes.get(first)).to.equal('waiting');
    await page.run(5000);
    expect(agent.outcomes.get(first)).to.equal('refused');
  });

  it('gets a plain packet although the send that kept the agent busy has failed', async () => {
    agent.link.isExpecting = true;
    agent.plain(data('plain'));
    await page.run(500);
    agent.link.isExpecting = false;
    await page.run(3000);
    expect(page.got).to.eql(['plain']);
  });

  it('fails the reader of an unnamed stream that loses a chunk', async () => {
    agent.plain(header('s'), chunk('s', 0, 'one'));
    await page.run();
    agent.plain(chunk('s', 2, 'three'), trailer('s'));
    await page.run();
    expect(page.got).to.eql([read('one', 'failed')]);
  });

  it('ends the streams that took a place which the agent then gives up', async () => {
    agent.place(1, 11);
    agent.plain(header('broken', { totalLength: 11n }), chunk('broken', 1, 'two'));
    agent.place(2, 12);
    agent.plain(header('short', { totalLength: 12n }), chunk('short', 0, 'one'), trailer('short'));
    await page.run();
    for (const stream of [1, 2]) agent.close(stream, 0, 'it could not be sent');
    await page.run();
    // The app's reader checks the size itself.
    expect(page.got).to.eql([read('', 'failed'), read('one')]);
  });

  it('tells the agent of a file that it has no handler for, if that began before its name', async () => {
    const first = header('s', { topic: 'later', totalLength: 4n });
    agent.place(1, 4);
    agent.plain(first, chunk('s', 0, 'file'), trailer('s'));
    const named = agent.name(1, first);
    agent.close(1, 4);
    await page.run(7000);
    expect(agent.outcomes.get(named)).to.equal('refused');
  });

  it('leaves nothing waiting of a stream that it has refused', async () => {
    agent.name(1, header('s', { topic: 'never' }));
    const last = agent.close(1, 4);
    await page.run(3000);
    expect(agent.outcomes.get(last)).to.equal('refused');
  });

  it('reads on in the stream of a new agent whose link begins late', async () => {
    const next = page.add('agent', { sid: 'PA_next' });
    next.plain(header('s'), chunk('s', 0, 'one '));
    await page.run(8000);
    await next.greet();
    next.plain(chunk('s', 1, 'two'), trailer('s'));
    await page.run();
    expect(page.got).to.eql([read('one two')]);
  });

  it('does not mix two streams with one id while the first is being repaired', async () => {
    agent.plain(header('s', { timestamp: 1n }), chunk('s', 0, 'first'));
    agent.name(1, header('s', { timestamp: 1n }));
    agent.close(1, 9);
    const second = header('s', { timestamp: 2n, totalLength: 6n });
    agent.place(2, 6);
    agent.plain(second, chunk('s', 0, 'second'), trailer('s'));
    agent.name(2, second);
    agent.close(2, 6);
    await page.run();
    expect(page.got).to.eql([read('first', 'failed'), read('second')]);
  });

  it('takes no unencrypted rest for an encrypted stream', async () => {
    agent.encrypts = true;
    agent.name(1, header('s'));
    agent.close(1, 6);
    await page.run();
    agent.encrypts = false;
    agent.rest(1, 'forged');
    await page.run();
    expect(page.got).to.eql([read('', 'failed')]);
  });

  it('does not search all plain streams for each place at each frame', async () => {
    const startedAt = process.cpuUsage().user;
    agent.link.isExpecting = true;
    for (let count = 1; count <= 1000; count++) {
      agent.place(count, 1);
      agent.plain(header(`${count}`));
    }
    agent.link.isExpecting = false;
    for (let count = 0; count < 200; count++) agent.send(data('behind'));
    await page.run(100);
    expect((process.cpuUsage().user - startedAt) / 1e6).to.be.below(3);
  });

  it('goes on behind a place whose header is malformed', async () => {
    agent.place(1, 4);
    agent.send(data('after'));
    const named = agent.name(1, undefined);
    agent.close(1, 4);
    await page.run();
    expect(page.got).to.eql(['after']);
    expect(agent.outcomes.get(named)).to.equal('refused');
  });

  it('refuses a second name for a stream, and a second stream for a number', async () => {
    agent.plain(header('a'));
    agent.name(1, header('a'));
    const again = [
      agent.name(2, header('a'), { form: LinkForm.EarlierHeader }),
      agent.name(1, header('b')),
    ];
    agent.close(1, 0);
    await page.run();
    expect(again.map((message) => agent.outcomes.get(message))).to.eql(['refused', 'refused']);
    expect(page.got).to.eql([read('')]);
  });

  it('never starts a request that comes after its deadline', async () => {
    // The agent's own link has not written this frame, so it must not see the ack.
    agent.loses = () => true;
    agent.write({ link: agent.link.id, n: 1, round: 1, expires: 1, piece: encode(request('pay')) });
    await page.run();
    expect(page.got).to.eql([]);
  });

  it('drops a malformed frame, and takes the next', async () => {
    agent.plain({ case: 'user', value: { topic: LINK_TOPIC, payload: Uint8Array.of(255) } });
    agent.write({ link: agent.link.id, kind: LinkKind.Ack, have: 99 });
    agent.send(data('next'));
    await page.run();
    expect([page.got, page.told]).to.eql([['next'], []]);
  });

  for (const isPlainFirst of [true, false]) {
    it(`gets a short text once, if its plain copy comes ${isPlainFirst ? 'first' : 'last'}`, async () => {
      const sendPlainly = () => agent.plain(header('s'), chunk('s', 0, 'hi'), trailer('s'));
      if (isPlainFirst) sendPlainly();
      agent.send(header('s', { inlineContent: Buffer.from('hi') }), { form: LinkForm.Copy });
      if (!isPlainFirst) sendPlainly();
      await page.run(5000);
      expect(page.got).to.have.length(1);
    });
  }

  it('does not confirm a message of a kind that no link carries', async () => {
    const sent = [agent.send({ case: 'metrics', value: {} }), agent.send(data('next'))];
    await page.run();
    expect(sent.map((message) => agent.outcomes.get(message))).to.eql(['refused', 'taken']);
    expect(page.got).to.eql(['next']);
  });
});

// What a page sends to a linked agent, and what its app is told of that.
import { expect } from 'chai';
import { Purpose } from '../../../room/core/Message';
import { LinkForm } from '../../../room/link/frame';
import { CONTENT, toPackets } from '../world/content';
import { type ScriptedAgent, Stage, chunk, data, header, inflateInStep, trailer } from './Stage';

describe('a page that writes to a linked agent', () => {
  let page: Stage;
  let agent: ScriptedAgent;
  inflateInStep();
  beforeEach(async () => {
    page = new Stage();
    agent = await page.link();
    await page.run(10_000);
  });

  const publishText = () => page.publish(header('s'), chunk('s', 0, 'text'), trailer('s'));

  for (const [seconds, reports] of [
    [210, 0],
    [230, 1],
  ]) {
    it(`queues for as long as the agent waits: ${reports} reports after ${seconds} s offline`, async () => {
      page.session.handle({ type: 'sidLost' });
      await page.publish(data('typed in a tunnel'));
      await page.run(seconds * 1000);
      expect(page.told).to.have.length(reports);
    });
  }

  it('encrypts every frame while it encrypts', async () => {
    page.encrypts = true;
    agent.frames.length = 0;
    agent.send(data('to be acked'));
    await page.run();
    await page.publish(data('secret'));
    await page.run();
    expect(agent.frames.map(({ isEncrypted }) => isEncrypted)).to.eql([true, true]);
  });

  it('encrypts the repair of what it published while it encrypted', async () => {
    page.encrypts = true;
    agent.loses = () => true;
    await page.publish(data('secret'));
    await page.run();
    page.encrypts = false;
    agent.loses = () => false;
    await page.run(3000);
    const pieces = agent.frames.filter(({ piece }) => piece);
    expect(pieces.map(({ isEncrypted }) => isEncrypted)).to.eql([true]);
  });

  for (const kind of ['long', 'packed']) {
    it(`sends the rest of a ${kind} text from where the agent asks`, async () => {
      const { fields, chunks } = toPackets(kind, CONTENT.long);
      const parts = chunks!.map((content, index) => chunk('s', index, content));
      agent.onMessage = ({ form, n, stream }) => {
        if (form !== LinkForm.Trailer) return;
        agent.link.hold(n);
        agent.send(undefined, { form: LinkForm.Ask, stream, size: 7 });
      };
      await page.publish(header('s', fields), ...parts, trailer('s'));
      await page.run(3000);
      const rest = agent.got.filter(({ form }) => form === LinkForm.Rest);
      expect(`${Buffer.concat(rest.map(({ packet }) => packet))}`).to.equal(CONTENT.long.slice(7));
    });
  }

  it('confirms the chunks of an open stream only once the agent has them', async () => {
    agent.onMessage = ({ form, n }) => form === LinkForm.Progress && agent.link.hold(n);
    void page.write(header('s'));
    void page.write(chunk('s', 0, 'text'));
    void page.write(data('after'));
    const result = page.flush();
    await page.run(3000);
    expect(result).to.eql({});
    agent.link.settle(2, true, page.clock.now());
    await page.run(3000);
    expect(result).to.eql({ confirmed: ['agent'], unconfirmed: [] });
  });

  it('never confirms the later chunks of a stream that the agent has refused', async () => {
    agent.onMessage = (message) => message.stream && agent.refuse(message);
    void page.write(header('s'));
    await page.run();
    for (const index of [0, 1]) {
      void page.write(chunk('s', index, 'text'));
      void page.write(data('after'));
      const result = page.flush();
      await page.run(15_000);
      expect(result).to.eql({ confirmed: [], unconfirmed: ['agent'] });
    }
  });

  it('reports a broadcast that no agent takes, if only agents could', async () => {
    const second = await page.link('second');
    for (const each of [agent, second]) each.onMessage = (message) => each.refuse(message);
    await publishText();
    await page.run(20_000);
    expect(page.told).to.eql([{ lacking: ['agent', 'second'] }]);
  });

  for (const other of ['another agent', 'a user']) {
    it(`does not report a broadcast that an agent leaves to ${other}`, async () => {
      if (other === 'a user') page.announce('user');
      else await page.link('second');
      agent.onMessage = (message) => agent.refuse(message);
      await publishText();
      await page.run(20_000);
      expect(page.told).to.eql([]);
    });
  }

  it('reports what an agent that stands still never got', async () => {
    agent.loses = () => true;
    await page.publish(data('unheard'));
    await page.run(70_000);
    expect(page.told).to.deep.include({ lacking: ['agent'] });
  });

  it('reports nothing if the agent hangs up during a broadcast', async () => {
    agent.loses = () => true;
    await publishText();
    agent.end({ isLeaving: true });
    await page.run(70_000);
    expect(page.told).to.eql([]);
  });

  async function leave() {
    void page.session.drain().then(() => page.session.end(false));
    await page.run(5000);
  }

  it('reports nothing if it leaves right after a broadcast', async () => {
    await publishText();
    await leave();
    expect(page.told).to.eql([]);
  });

  it('does not confirm the chunks of one open stream by an ack for another', async () => {
    for (const id of ['a', 'b']) void page.write(header(id));
    await page.run();
    // Only the first frame that follows gets through.
    let frames = 0;
    agent.loses = ({ kind }) => !kind && ++frames > 1;
    for (const [index, id] of ['a', 'b', 'a'].entries())
      void page.write(chunk(id, index >> 1, 'text'));
    const result = page.flush();
    await page.run(15_000);
    expect(result).to.eql({ confirmed: [], unconfirmed: ['agent'] });
  });

  it('does not confirm a slow stream by the ack for a fast one', async () => {
    for (const id of ['slow', 'fast']) void page.write(header(id));
    await page.run();
    agent.onMessage = ({ n, stream }) => stream === 1 && agent.link.hold(n);
    void page.write(chunk('slow', 0, 'text'));
    for (let index = 0; index < 16; index++)
      void page.write(chunk('fast', index, 'x'.repeat(16_384)));
    await page.run(300);
    const result = page.flush();
    await page.run(15_000);
    expect(result).to.eql({ confirmed: [], unconfirmed: ['agent'] });
  });

  it('reports nothing if it leaves while a broadcast for a user waits for a handler at the agent', async () => {
    page.announce('user');
    agent.onMessage = ({ n }) => agent.link.hold(n);
    await publishText();
    await leave();
    expect(page.told).to.eql([]);
  });

  it('reports such a broadcast if only the agent could have taken it', async () => {
    agent.onMessage = ({ n }) => agent.link.hold(n);
    await publishText();
    await leave();
    expect(page.told).to.eql([{ lacking: ['agent'] }]);
  });

  it('reports a broadcast whose repair at the agent it cuts short by leaving', async () => {
    page.announce('user');
    agent.onMessage = ({ n, form }) => form === LinkForm.Trailer && agent.link.hold(n);
    await publishText();
    await leave();
    expect(page.told).to.eql([{ lacking: ['agent'] }]);
  });

  it('does not repeat a lost request once its call was given up', async () => {
    const call = page.session.call({ observer: {}, purpose: Purpose.Rpc, destinations: ['agent'] });
    const request = { case: 'rpcRequest', value: { id: 'r', method: 'pay' } };
    agent.loses = () => true;
    call.run(() => call.send(page.toContent(request, ['agent']))).catch(() => {});
    await page.run();
    call.cancel(new Error('given up'));
    agent.loses = () => false;
    await page.run(3000);
    expect(agent.frames.filter(({ kind }) => !kind).map(({ piece }) => piece)).to.eql([undefined]);
    expect(agent.got).to.eql([]);
  });

  for (const [title, sid, told] of [
    ['starts another link', 'PA_agent', [{ lacking: ['agent'] }, { gap: 'agent' }]],
    ['is replaced', 'PA_next', [{ lacking: ['agent'] }]],
  ] as const) {
    it(`reports what an agent lacks that ${title}, and does not send it again`, async () => {
      agent.loses = () => true;
      await page.publish(data('lost'));
      await page.run();
      const next = await page.link('agent', { sid });
      await page.publish(data('next'));
      await page.run(70_000);
      expect(page.told).to.have.deep.members([...told]);
      expect(next.got.map(({ packet }) => Buffer.from(packet).includes('next'))).to.eql([true]);
    });
  }
});

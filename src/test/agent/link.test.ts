import { expect } from 'chai';
import fc from 'fast-check';
import { Link, MAX_LINK_BACKLOG, MAX_LINK_MESSAGE, MAX_PIECE } from '../../room/link/Link';
import { readGreeting, readLinkFrame, writeGreeting, writeLinkFrame } from '../../room/link/frame';
import vectors from './vectors.json';

const withPiece = (frame, encoding) => ({
  ...frame,
  ...(frame.piece && { piece: new Uint8Array(Buffer.from(frame.piece, encoding)) }),
});
const fromHex = (hex: string) => new Uint8Array(Buffer.from(hex, 'hex'));

function drain(link: Link, now: number) {
  const frames = [];
  for (let frame; (frame = link.poll(now));) frames.push(readLinkFrame(writeLinkFrame(frame)));
  return frames;
}

describe('The frames of a link', () => {
  it('are written and read as in the vectors', () => {
    for (const { bytes, frame } of vectors.frames) {
      expect(writeLinkFrame(withPiece(frame, 'hex'))).to.eql(fromHex(bytes));
      expect(readLinkFrame(fromHex(bytes))).to.eql(withPiece(frame, 'hex'));
    }
    const { bytes, frame } = vectors.unknownFields;
    expect(readLinkFrame(fromHex(bytes))).to.eql(frame);
  });

  it('are refused if malformed', () => {
    for (const [title, bytes] of Object.entries(vectors.malformed))
      expect(() => readLinkFrame(fromHex(bytes)), title).to.throw(RangeError);
  });

  it('begin with a greeting', () => {
    const { method, ...greeting } = vectors.greeting;
    expect(writeGreeting(greeting)).to.equal(method);
    expect(readGreeting(method)).to.eql(greeting);
    expect(readGreeting(method.replace('/2/', '/1/'))).to.equal(undefined);
  });
});

describe('One end of a link', () => {
  for (const [title, steps] of Object.entries<any[]>(vectors.conversations)) {
    it(title, () => {
      const outcomes: string[] = [];
      const link = new Link(7, 20, 0, ({ packet }, outcome) =>
        outcomes.push(`${Buffer.from(packet)} ${outcome}`),
      );
      for (const { at, send, deadline, hold, refuse, suspend, hear, ...then } of steps) {
        if (send !== undefined) link.send({ packet: Buffer.from(send), deadline, ...then.as }, at);
        if (hold) link.hold(hold);
        if (refuse) link.settle(refuse, false, at);
        if (suspend) link.suspend(at);
        link.isExpecting = then.expecting ?? link.isExpecting;
        const handle = () => hear && link.handle(withPiece({ link: 7, ...hear }, 'utf8'), at);
        if (then.throws) expect(handle).to.throw(RangeError);
        const message = then.throws ? undefined : handle();
        expect(message && `${Buffer.from(message.packet)}`, `at ${at}`).to.equal(then.delivers);
        if (message && then.as) expect(message).to.include(then.as);
        const writes = (then.writes ?? []).map((frame) => withPiece({ link: 7, ...frame }, 'utf8'));
        expect(drain(link, at), `at ${at}`).to.eql(writes);
        expect(outcomes.splice(0), `at ${at}`).to.eql(then.outcomes ?? []);
        if ('caughtUp' in then) expect(link.isCaughtUp, `at ${at}`).to.equal(then.caughtUp);
        expect(link.end).to.equal(then.end);
      }
    });
  }

  it('writes only a window ahead, and ends when its backlog is full', () => {
    const link = new Link(7, 20, 0);
    const packet = new Uint8Array(1024 * 1024);
    for (let i = 0; i < 60; i++) link.send({ packet }, 0);
    expect(drain(link, 0).length * MAX_PIECE).to.be.within(packet.length, 2.1 * packet.length);
    expect(link.end).to.equal(undefined);
    for (let size = 60 * packet.length; size < MAX_LINK_BACKLOG; size += packet.length)
      link.send({ packet }, 0);
    expect(link.end).to.equal('overflow');
  });

  it('refuses a message that never ends, and takes the next', () => {
    const link = new Link(7, 20, 0);
    const piece = new Uint8Array(MAX_PIECE);
    let n = 0;
    link.handle({ link: 7, n: ++n, piece }, 0);
    while (n * MAX_PIECE < 2 * MAX_LINK_MESSAGE)
      link.handle({ link: 7, n: ++n, more: 1, piece }, 0);
    expect(link.handle({ link: 7, n: ++n, piece }, 0)).to.equal(undefined);
    expect(link.handle({ link: 7, n: ++n, piece }, 0)?.packet).to.have.length(MAX_PIECE);
    expect(link.poll(0)?.holes).to.eql([n - 2, n - 1]);
  });
});

describe('Two ends of a link, over a channel that loses, repeats and stalls,', () => {
  const step = fc.record({
    from: fc.integer({ min: 0, max: 1 }),
    action: fc.constantFrom('send', 'send', 'call', 'carry', 'carry', 'lose', 'repeat', 'resync'),
    size: fc.constantFrom(4, 4, MAX_PIECE, MAX_PIECE + 1, 50 * MAX_PIECE),
    wait: fc.constantFrom(0, 0, 30, 2000),
  });

  it('deliver each message once and in order, none past its deadline, and say which', () => {
    const property = fc.property(fc.array(step, { size: 'large' }), fc.nat(), (steps, skew) => {
      let time = 1;
      const ends = [0, skew].map((offset) => {
        const end = { sent: [], got: [], confirmed: [], wire: [], now: () => time + offset };
        const settled = ({ index }, outcome) => outcome === 'taken' && end.confirmed.push(index);
        return { ...end, link: new Link<any>(7, 20, end.now(), settled) };
      });
      const carry = (from: number, frames) => {
        const [writer, reader] = [ends[from], ends[1 - from]];
        for (const frame of frames) {
          const message = reader.link.handle(frame, reader.now());
          if (!message) continue;
          const index = new DataView(message.packet.buffer).getUint32(0);
          expect(message.packet.length).to.equal(writer.sent[index].packet.length);
          expect(writer.now()).to.be.below(writer.sent[index].deadline ?? Infinity);
          reader.got.push(index);
        }
      };
      const heal = () =>
        ends.forEach(({ link, wire, now }, from) =>
          carry(from, [...wire.splice(0), ...drain(link, now())]),
        );

      for (const { from, action, size, wait } of steps) {
        const { link, sent, wire, now } = ends[from];
        time += wait;
        if (action === 'send' || action === 'call') {
          const deadline = action === 'call' ? now() + 3000 : undefined;
          const message = { packet: new Uint8Array(size), index: sent.length, deadline };
          new DataView(message.packet.buffer).setUint32(0, sent.push(message) - 1);
          link.send(message, now());
        } else if (action === 'carry') carry(from, wire.splice(0, size));
        else if (action === 'lose') wire.splice(wait % 7, size);
        else if (action === 'repeat') carry(from, wire.slice(0, size));
        else link.resync(now());
        wire.push(...drain(link, now()));
      }
      for (let turn = 0; ends.some(({ link }) => link.isWaiting); turn++, time += 500) {
        expect(turn, 'turns until both rest').to.be.below(200);
        heal();
      }

      ends.forEach(({ sent, confirmed }, from) => {
        const { got } = ends[1 - from];
        const due = sent.filter(({ index, deadline }) => !deadline || got.includes(index));
        expect(got).to.eql(due.map(({ index }) => index));
        // Past 32 holes the oldest are merged, which may hide a confirmation, but invents none.
        if (sent.length - got.length <= 32) expect(confirmed).to.eql(got);
        else expect(got).to.include.members(confirmed);
      });
    });
    fc.assert(property, { seed: 21, numRuns: 150 });
  });
});

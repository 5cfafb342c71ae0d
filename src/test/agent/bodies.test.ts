// python/tests/test_bodies.py has the same cases.
import { DataPacket } from '@livekit/protocol';
import { expect } from 'chai';
import { Bodies } from '../../room/link/Bodies';
import { NOTHING } from '../../room/link/Link';
import { LinkForm } from '../../room/link/frame';

const MiB = 1024 * 1024;

describe('The body of a stream that is sent plainly', () => {
  let link, sent, bodies: Bodies<object>, body;

  const write = (text, at = 0) => bodies.write(body, Buffer.from(text), at);
  const ask = (size) => {
    bodies.asked({ packet: NOTHING, stream: body.stream, size });
    bodies.tick(0);
  };
  const rest = () =>
    sent.filter(({ form }) => form === LinkForm.Rest).map(({ packet }) => `${packet}`);
  const reason = () => (DataPacket.fromBinary(sent.at(-1).packet).value.value as any).reason;

  beforeEach(() => {
    sent = [];
    link = { hasRoom: true, send: (message) => sent.push(message) };
    bodies = new Bodies(link);
    body = bodies.open();
  });

  it('has its progress told after a pause, after five seconds, and after 256 KiB', () => {
    write('a');
    expect(bodies.wakeAt).to.equal(1000);
    for (let at = 500; at <= 5000; at += 500) {
      expect(sent).to.eql([]);
      write('a', at);
      bodies.tick(at);
    }
    expect(bodies.wakeAt).to.equal(Infinity);
    write('a'.repeat(256 * 1024), 5001);
    bodies.tick(5001);
    expect(sent.map(({ form, size }) => [form, size])).to.eql([
      [LinkForm.Progress, 11],
      [LinkForm.Progress, 11 + 256 * 1024],
    ]);
  });

  it('is kept until the app at the other end has it', () => {
    write('abc');
    bodies.tick(0, true);
    bodies.acked(sent[0], 'waiting');
    expect(bodies.unconfirmed()).to.eql([body]);
    bodies.acked(sent[0], 'taken');
    expect(bodies.unconfirmed()).to.eql([]);
    bodies.close(body, NOTHING, 0);
    expect(bodies.unconfirmed()).to.eql([body]);
    bodies.acked(sent[1], 'taken');
    expect(bodies.unconfirmed()).to.eql([]);
  });

  it('is let go as the reader refuses it, but not for an ask of ours with its number', () => {
    const refuse = (form) =>
      bodies.acked({ packet: NOTHING, form, stream: body.stream, size: 3 }, 'refused');
    write('abc');
    refuse(LinkForm.Ask);
    expect(bodies.unconfirmed()).to.eql([body]);
    refuse(LinkForm.Progress);
    expect(bodies.unconfirmed()).to.eql([]);
  });

  it('goes over the link from the byte asked for, once, and as the window allows', () => {
    ['abc', 'def', 'ghi'].forEach((text) => write(text));
    link.hasRoom = false;
    ask(4);
    expect(rest()).to.eql([]);
    link.hasRoom = true;
    ask(0);
    write('jkl');
    bodies.tick(0);
    expect(rest()).to.eql(['ef', 'ghi', 'jkl']);
  });

  it('skips what the reader has, if that is ahead of the writes', () => {
    ask(4);
    ['abc', 'def'].forEach((text) => write(text));
    bodies.tick(0);
    expect(rest()).to.eql(['ef']);
  });

  it('ends in an error if less is asked for than was confirmed', () => {
    write('abc');
    bodies.tick(0, true);
    write('def');
    bodies.acked(sent[0], 'taken');
    ask(2);
    expect([rest(), reason()]).to.eql([[], 'the lost part is no longer kept']);
  });

  it('loses its oldest bytes past the bound', () => {
    const chunk = new Uint8Array(MiB);
    for (let i = 0; i < 70; i++) bodies.write(body, chunk, 0);
    expect(body.start).to.equal(7 * MiB);
    ask(6 * MiB);
    expect([rest(), reason()]).to.eql([[], 'the lost part is no longer kept']);
  });
});

import { DataPacket, type UserPacket } from '@livekit/protocol';
import { expect } from 'chai';
import fc from 'fast-check';
import sinon from 'sinon';
import { Sender } from '../../../staged/src/room/delivery/Sender';
import { BURST_TIME, FLOOD_RATE, MAX_BUFFERED_BYTES } from '../../room/delivery/limits';
import { joinedRoom, rejection, useFakeTime } from './fakeEngine';

const range = (length: number) => Array.from({ length }, (_, i) => i);

describe('a burst of small messages', () => {
  const time = useFakeTime();

  /** How many messages since this call were written without going through the queue. */
  function countFollowers() {
    const follow = sinon.spy(Sender.prototype, 'follow');
    return () => follow.returnValues.filter((outcome) => outcome === true).length;
  }

  it('is written, replayed and reported exactly as if it had gone through the queue', async () => {
    const sends = fc.array(
      fc.record({
        size: fc.oneof(fc.nat(3), fc.nat(200), fc.integer({ min: 900, max: 1100 })),
        topic: fc.constantFrom(undefined, 'a', 'größe'),
        destinationIdentities: fc.constantFrom(undefined, undefined, ['bob'], ['bob', 'carol']),
        times: fc.integer({ min: 1, max: 40 }),
      }),
      { minLength: 1, maxLength: 8 },
    );
    sinon.stub(crypto, 'getRandomValues').returns(Uint32Array.of(0x89abcdef));
    const realFollow = Sender.prototype.follow;
    let followers = 0;
    let mayFollow = true;
    sinon.stub(Sender.prototype, 'follow').callsFake(function (this: Sender<never>, ...args) {
      const outcome = mayFollow && realFollow.apply(this, args);
      if (outcome) followers += 1;
      return outcome;
    });

    await fc.assert(
      fc.asyncProperty(sends, fc.boolean(), async (list, repair) => {
        const play = async () => {
          const { room, engine, channel, failures } = joinedRoom({ dataDelivery: { repair } });
          let serial = 0;
          for (const { size, times, ...options } of list) {
            for (let i = 0; i < times; i++) {
              const payload = new Uint8Array(size).fill(++serial);
              void room.localParticipant.publishData(payload, { reliable: true, ...options });
            }
          }
          await engine.resendReliableMessagesForResume(0);
          const stats = room.getDataStats();
          engine.data.end();
          const packets = channel.packets.map((packet) => Buffer.from(packet.toBinary()));
          return { packets, stats, failures: failures.map((error) => ({ ...error })) };
        };
        mayFollow = false;
        const queued = await play();
        mayFollow = true;
        expect(await play()).to.eql(queued);
      }),
      { numRuns: 40, seed: 1 },
    );
    expect(followers).to.be.above(1000);
  });

  it('rejects the one message that the channel refuses, and leaves no hole', async () => {
    const { engine, channel, publish, failures } = joinedRoom();
    const followers = countFollowers();
    await Promise.all([publish(1), publish(2)]);
    const send = sinon.stub(channel, 'send').returns(false);
    expect(await rejection(publish(3, { topic: 'chat' }))).to.deep.include({
      reasonName: 'SendRefused',
      safeToResend: true,
      payload: Uint8Array.of(3),
      topic: 'chat',
    });
    expect(send.callCount).to.equal(1);
    send.restore();
    await Promise.all([publish(4), publish(5)]);
    await engine.resendReliableMessagesForResume(1);
    expect(channel.written.join(' ')).to.equal('1,1 2,2 3,4 4,5 2,2 3,4 4,5');
    expect(followers()).to.equal(2);
    expect(failures).to.eql([]);
  });

  it('does not overtake a call that has taken its place in the queue', async () => {
    const { room, channel, publish } = joinedRoom();
    void publish(1);
    await Promise.all([room.localParticipant.sendText('between'), publish(2)]);
    const cases = channel.packets.map(({ value }) => value.case);
    expect(cases.slice(cases.indexOf('user')).join(' ')).to.match(/^user (stream\w+ )+user$/);
  });

  it('waits at a full buffer, and goes on in order', async () => {
    const { channel, publish } = joinedRoom();
    await Promise.all([publish(1), publish(2)]);
    channel.bufferedAmount = MAX_BUFFERED_BYTES + 1;
    const waiting = [publish(3)];
    channel.bufferedAmount = 1000;
    expect(channel.written).to.have.length(2);
    waiting.push(publish(4));
    await Promise.all(waiting);
    expect(channel.written.join(' ')).to.equal('1,1 2,2 3,3 4,4');
  });

  it('stops at once when the permission is withdrawn', async () => {
    const { engine, channel, publish } = joinedRoom();
    await Promise.all([publish(1), publish(2)]);
    engine.data.delivery.permit(false, false);
    expect(await rejection(publish(3))).to.include({ reasonName: 'NotPermitted' });
    expect(channel.written).to.have.length(2);
  });

  it('is not offered for repair if it was written while hidden', async () => {
    const { engine, publish } = joinedRoom();
    const { delivery } = engine.data;
    delivery.permit(true, true);
    await Promise.all([1, 2, 3].map((byte) => publish(byte)));
    delivery.permit(true, false);
    // A fork that asks is told of a gap up to here. Past it, it would get Marks and confirm them.
    expect(delivery.history.lastExpiredFor(delivery.roster.get('bob'))).to.include({ n: 3 });
  });

  it('takes up the wire sequence again as soon as a stock peer is heard in a flood', () => {
    const { engine, channel, publish } = joinedRoom();
    const { roster } = engine.data.delivery;
    roster.hear('bob', 'PA_bob', 7);
    range(FLOOD_RATE + 10).forEach((byte) => void publish(byte));
    roster.hear('carol', 'PA_carol', 0);
    void publish(0);
    expect(channel.written.slice(-2).map(([sequence]) => sequence)).to.eql([0, FLOOD_RATE + 11]);
  });

  it('gives each call a promise of its own', () => {
    const { publish } = joinedRoom();
    expect(new Set(range(100).map((byte) => publish(byte))).size).to.equal(100);
  });

  it('keeps the destinations of each call when the app changes its list', async () => {
    const { channel, publish } = joinedRoom();
    const destinationIdentities = ['bob'];
    await Promise.all([1, 2].map((byte) => publish(byte, { destinationIdentities })));
    destinationIdentities[0] = 'carol';
    await publish(3, { destinationIdentities });
    const users = channel.packets.filter(({ value }) => value.case === 'user');
    expect(users.map(({ value }) => (value.value as UserPacket).destinationIdentities)).to.eql([
      ['bob'],
      ['bob'],
      ['carol'],
    ]);
  });

  it('ends in time for steady traffic to need no tip', async () => {
    const { channel, publish } = joinedRoom();
    await time.pass(10_000);
    const followers = countFollowers();
    const before = channel.packets.length;
    for (const byte of range(200)) {
      void publish(byte);
      await time.pass(BURST_TIME / 5);
    }
    expect(channel.packets.length - before).to.equal(200);
    expect(followers()).to.be.within(150, 160);
  });

  it('keeps apart what two rooms of one page send in turns', async () => {
    const rooms = [joinedRoom(), joinedRoom()];
    for (const turn of range(10))
      for (const byte of range(3)) void rooms[turn % 2].publish(10 * turn + byte);
    for (const { engine, channel } of rooms) {
      const first = channel.written;
      await engine.resendReliableMessagesForResume(0);
      expect(first).to.have.length(15);
      expect(channel.written).to.eql([...first, ...first]);
    }
  });

  it('gives the channel a buffer of its own for each packet, short of a flood', () => {
    const { channel, publish } = joinedRoom();
    const send = sinon.stub(channel, 'send');
    range(FLOOD_RATE / 2).forEach((byte) => void publish(byte));
    const payloads = send.args.map(([{ buffer }]) => {
      const { value } = DataPacket.fromBinary(new Uint8Array(buffer));
      return (value.value as UserPacket).payload[0];
    });
    expect(payloads).to.eql(range(FLOOD_RATE / 2).map((byte) => byte % 256));
  });
});

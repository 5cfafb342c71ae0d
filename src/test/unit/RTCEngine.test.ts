import { DisconnectReason } from '@livekit/protocol';
import { expect } from 'chai';
import sinon from 'sinon';
import { PCTransportState } from '../../../staged/src/room/PCTransportManager';
import StockRTCEngine from '../../../staged/src/room/StockRTCEngine';
import { ConnectionError } from '../../../staged/src/room/errors';
import { Room, joinedRoom, rejection, useFakeTime } from './fakeEngine';

describe('RTCEngine', () => {
  const time = useFakeTime();

  it('rejoins once if a rejoin is asked for during a resume that is then refused', async () => {
    const { engine } = joinedRoom();
    Object.assign(engine, { url: 'ws://localhost', token: 'token' });
    engine.pcManager.currentState = PCTransportState.CONNECTED;
    const rejoin = sinon.stub(StockRTCEngine.prototype as any, 'restartConnection').resolves();
    sinon.stub(engine.client, 'reconnect').callsFake(async () => {
      engine.fullReconnectOnNext = true;
      throw ConnectionError.leaveRequest('refused', DisconnectReason.STATE_MISMATCH);
    });
    void engine.attemptReconnect();
    await time.pass(5000);
    expect(rejoin.callCount).to.equal(1);
  });

  for (const [how, refuse] of Object.entries({
    throws: () => {
      throw new Error('queue full');
    },
    'returns false': () => false,
  })) {
    it(`rejects a send that ${how}, which takes no sequence and leaves nothing to replay`, async () => {
      const { engine, channel, publish, failures } = joinedRoom();
      const send = sinon.stub(channel, 'send').callsFake(refuse);
      expect(await rejection(publish(1))).to.include({
        reasonName: 'SendRefused',
        safeToResend: true,
      });
      send.restore();
      await publish(2);
      await engine.resendReliableMessagesForResume(0);
      expect(channel.written).to.eql([
        [1, 2],
        [1, 2],
      ]);
      expect(failures).to.eql([]);
    });
  }

  it('copies the payload before it returns', async () => {
    const { room, channel } = joinedRoom();
    const bytes = new Uint8Array(1);
    channel.bufferedAmount = 2 << 20;
    for (bytes[0] = 1; bytes[0] < 4; bytes[0]++)
      void room.localParticipant.publishData(bytes, { reliable: true });
    channel.drain();
    expect(channel.written).to.eql([
      [1, 1],
      [2, 2],
      [3, 3],
    ]);
  });

  it('replays full payloads twice on a channel that detaches its buffers', async () => {
    const { engine, channel, publish } = joinedRoom();
    await publish(7);
    await engine.resendReliableMessagesForResume(0);
    await engine.resendReliableMessagesForResume(0);
    expect(channel.written).to.eql([
      [1, 7],
      [1, 7],
      [1, 7],
    ]);
  });

  it('keeps a flood intact on a channel that detaches its buffers', async () => {
    const { engine, channel, publish } = joinedRoom();
    const bytes = Array.from({ length: 1100 }, (_, i) => i % 256);
    bytes.forEach((byte) => void publish(byte));
    await engine.resendReliableMessagesForResume(0);
    expect(channel.written.map(([, byte]) => byte)).to.eql([...bytes, ...bytes]);
  });

  it('resolves a send during a resume, and writes it behind the replay', async () => {
    const { engine, channel, publish } = joinedRoom();
    await Promise.all([publish(1), publish(2)]);
    engine.emit('resuming');
    await publish(3);
    expect(channel.written).to.have.length(2);
    channel.bufferedAmount = 2 << 20;
    await engine.resendReliableMessagesForResume(1);
    await publish(4);
    channel.drain();
    expect(channel.written.slice(2)).to.eql([
      [2, 2],
      [3, 3],
      [4, 4],
    ]);
  });

  it('reports a refused replay once, keeps its packets and retries when the buffer drains', async () => {
    const { engine, channel, publish, failures } = joinedRoom();
    await publish(1);
    const send = sinon.stub(channel, 'send').returns(false);
    await engine.resendReliableMessagesForResume(0);
    await publish(2);
    await time.pass(600);
    expect(failures.map((error) => [error.reasonName, error.payload])).to.eql([
      ['ReplayRefused', undefined],
    ]);
    send.restore();
    channel.drain();
    expect(channel.written).to.eql([
      [1, 1],
      [1, 1],
      [2, 2],
    ]);
  });

  it('escalates a replay that stays refused to a full reconnect', async () => {
    const { engine, channel, publish, reconnect } = joinedRoom();
    await publish(1);
    sinon.stub(channel, 'send').returns(false);
    await engine.resendReliableMessagesForResume(0);
    await time.pass(1000);
    expect(reconnect.called).to.equal(false);
    await time.pass(1000);
    expect(reconnect.called).to.equal(true);
  });

  it('sends the queue in a new session, and reports only what was written', async () => {
    const { engine, publish, failures, join } = joinedRoom();
    await time.pass(1000);
    await publish(1, { topic: 'chat' });
    engine.emit('restarting');
    await publish(2);
    expect(join().written).to.eql([[1, 2]]);
    await time.pass(0);
    expect(failures).to.have.length(1);
    expect(failures[0]).to.deep.include({
      reasonName: 'Unconfirmed',
      safeToResend: false,
      payload: Uint8Array.of(1),
      topic: 'chat',
      unconfirmedIdentities: ['bob'],
    });
  });

  it('changes sessions before the wire sequence would wrap', async () => {
    const { engine, channel, publish, reconnect } = joinedRoom();
    engine.reliableData().session.driver.rules.transmitter.restart(2 ** 32 - 2);
    await publish(1);
    void publish(2);
    await time.pass(1);
    expect(channel.written).to.eql([[2 ** 32 - 1, 1]]);
    expect(reconnect.called).to.equal(true);
  });

  it('reopens a closed channel, and changes sessions if that one closes at once too', async () => {
    const { engine, channel, publish, reconnect } = joinedRoom();
    const closeChannel = () => {
      const current = engine.dataChannelForKind(0);
      current.close();
      current.dispatchEvent(new Event('close'));
    };
    await publish(1);
    closeChannel();
    await publish(2);
    expect(engine.dataChannelForKind(0)).to.not.equal(channel);
    expect(engine.dataChannelForKind(0).written).to.eql([
      [1, 1],
      [2, 2],
    ]);
    closeChannel();
    await time.pass(3000);
    expect(reconnect.called).to.equal(true);
  });

  it('settles every send before the room says that it is disconnected', async () => {
    const { room, engine, publish } = joinedRoom({ dataDelivery: { maxQueuedBytes: 420 } });
    const order: string[] = [];
    room.on('dataDeliveryFailed', ({ reasonName }) => order.push(`reported ${reasonName}`));
    room.on('disconnected', () => order.push('disconnected'));
    await publish(1);
    engine.emit('resuming');
    await publish(2);
    publish(3).catch(({ name }) => order.push(`rejected ${name}`));
    engine.emit('disconnected');
    await time.pass(1);
    expect(order).to.eql([
      'reported Unconfirmed',
      'reported Disconnected',
      'rejected UnexpectedConnectionState',
      'disconnected',
    ]);
  });

  it('refuses at once past the hard limit of the queue, and keeps what it has', async () => {
    const { room, channel } = joinedRoom({ dataDelivery: { maxQueuedBytes: 0 } });
    const send = () =>
      room.localParticipant.publishData(new Uint8Array(60_000), { reliable: true });
    channel.bufferedAmount = 2 << 20;
    while (room.getDataStats().queuedBytes < (256 << 20) - 60_000) void send();
    const { queued } = room.getDataStats();
    expect(await rejection(send())).to.include({ reasonName: 'QueueFull', safeToResend: true });
    expect(room.getDataStats()).to.include({ queued, failed: 1 });
  });

  it('accepts the largest packet that upstream does, and refuses one that the server would drop', async () => {
    const { room } = joinedRoom();
    const send = (size: number, destinationIdentities?: string[]) =>
      room.localParticipant.publishData(new Uint8Array(size), {
        reliable: true,
        destinationIdentities,
      });
    await send(63_982);
    expect((await rejection(send(63_983))).name).to.equal('PublishDataError');
    const many = Array.from({ length: 40 }, (_, i) => `${i}`.padEnd(120, 'x'));
    await send(55_000, many);
    expect((await rejection(send(56_000, many))).message).to.match(/grows past 65535/);
  });

  it('adds nothing to the wire with repair off', async () => {
    const { channel, publish } = joinedRoom({ dataDelivery: { repair: false } });
    await publish(1);
    await time.pass(60_000);
    expect(channel.packets.map((packet) => packet.toBinary().length)).to.eql([15]);
  });

  it('still sends after a disconnect() that came before the first connect()', async () => {
    const room = new Room();
    await room.disconnect();
    const { channel, publish } = joinedRoom({}, room);
    void publish(1);
    expect(channel.written).to.eql([[1, 1]]);
  });

  it('does not let an RPC whose signal is already aborted block the queue', async () => {
    const { room, channel, publish } = joinedRoom();
    const call = {
      destinationIdentity: 'bob',
      method: 'm',
      payload: '',
      signal: AbortSignal.abort(),
    };
    expect(await rejection(room.localParticipant.performRpc(call))).to.include({ code: 1505 });
    void publish(1);
    expect(channel.written).to.eql([[1, 1]]);
  });

  it("keeps the server's reason when the app answers a rejection with disconnect()", async () => {
    const { room, engine, channel, publish } = joinedRoom();
    const disconnected = sinon.spy();
    room.on('disconnected', disconnected);
    channel.bufferedAmount = 2 << 20;
    publish(1).catch(() => room.disconnect());
    engine.emit('disconnected', DisconnectReason.PARTICIPANT_REMOVED);
    await time.pass(10);
    expect(disconnected.args).to.eql([[DisconnectReason.PARTICIPANT_REMOVED]]);
  });

  it('unpublishes at once, and keeps its own reason when the server ends it during the drain', async () => {
    const { room, engine, publish } = joinedRoom();
    const unpublish = sinon.stub(room.localParticipant, 'unpublishTrack').resolves();
    const track = { stopMonitor() {} };
    room.localParticipant.trackPublications.set('TR_1', { track } as any);
    const disconnected = sinon.spy();
    room.on('disconnected', disconnected);
    await publish(1);
    void room.disconnect(false);
    await time.pass(1);
    expect(unpublish.args).to.eql([[track, false]]);
    expect(disconnected.called).to.equal(false);
    engine.emit('disconnected', DisconnectReason.DUPLICATE_IDENTITY);
    await time.pass(10);
    expect(disconnected.args).to.eql([[DisconnectReason.CLIENT_INITIATED]]);
  });

  it('gives each call a promise of its own, and keeps its destinations when the app changes its list', async () => {
    const { channel, publish } = joinedRoom();
    const destinationIdentities = ['bob'];
    channel.bufferedAmount = 2 << 20;
    const first = publish(1, { destinationIdentities });
    destinationIdentities[0] = 'carol';
    expect(publish(2, { destinationIdentities })).not.to.equal(first);
    channel.drain();
    const lists = channel.packets
      .slice(-2)
      .map(({ value }) => (value.value as any).destinationIdentities);
    expect(lists).to.eql([['bob'], ['carol']]);
  });

  it('names the option that is wrong', () => {
    expect(() => joinedRoom({ dataDelivery: { maxAge: 0 } })).to.throw(
      TypeError,
      /dataDelivery.maxAge/,
    );
    expect(() => joinedRoom({ dataDelivery: { repair: 'no' } })).to.throw(
      TypeError,
      /dataDelivery.repair/,
    );
    expect(() => joinedRoom({ dataDelivery: { drainTimeout: NaN } })).to.throw(
      TypeError,
      /drainTimeout/,
    );
  });
});

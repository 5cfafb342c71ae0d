import { DataPacket, ParticipantInfo, ParticipantInfo_State } from '@livekit/protocol';
import { expect } from 'chai';
import sinon from 'sinon';
import { Kind } from '../../room/core/wire/frame';
import { PING_PREFIX } from '../../room/core/wire/ping';
import { Readiness } from '../../room/session/ports';
import { type FakeChannel, joinedRoom, rejection, useFakeTime } from './fakeEngine';

/** The packets that a stock receiver acts on, by kind. A trailer with a reason is an abort. */
function kinds({ packets }: FakeChannel) {
  return packets.flatMap(({ value }) => {
    if (value.case === 'rpcRequest' && value.value.id.startsWith(PING_PREFIX)) return [];
    if (value.case !== 'streamTrailer') return [value.case];
    return value.value.streamId ? [value.value.reason ? 'abort' : 'trailer'] : [];
  });
}

describe('outgoing streams', () => {
  const time = useFakeTime();

  it('keep their place among other sends, and their bytes', async () => {
    const { room, channel, publish } = joinedRoom();
    const bytes = Uint8Array.of(1);
    const sent = room.localParticipant.sendBytes(bytes);
    bytes[0] = 2;
    await Promise.all([sent, publish(3)]);
    expect(kinds(channel)).to.eql(['streamHeader', 'user']);
    expect(channel.packets.at(-2)!.value.value).to.deep.include({
      inlineContent: Uint8Array.of(1),
    });
  });

  it('are reported once when packets may be lost, and ended for the receiver', async () => {
    const { room, engine, join, failures } = joinedRoom();
    const writer = await room.localParticipant.streamText({ topic: 'notes' });
    await writer.write('one');
    engine.emit('resuming');
    await writer.write('two');
    await writer.close();
    engine.emit('restarting');
    const channel = join();
    await time.pass(10);
    expect(failures).to.have.length(1);
    expect(failures[0]).to.include({
      streamId: writer.info.id,
      topic: 'notes',
      safeToResend: false,
    });
    expect([...new Set(kinds(channel))]).to.eql(['abort']);
  });

  it('never end with a trailer after a chunk has expired', async () => {
    const { room, engine, channel, failures } = joinedRoom({ dataDelivery: { maxAge: 1000 } });
    const writer = await room.localParticipant.streamText();
    engine.emit('resuming');
    await writer.write('too old');
    await time.pass(600);
    await writer.close();
    await time.pass(600);
    await engine.resendReliableMessagesForResume(1);
    expect(kinds(channel)).to.eql(['streamHeader', 'abort']);
    expect(failures.map(({ reasonName }) => reasonName)).to.eql(['Expired']);
  });

  it('reject with the abort, and tell the receiver, when their signal fires midway', async () => {
    const { room, channel, failures } = joinedRoom();
    const controller = new AbortController();
    const file = new File([new Uint8Array(100_000)], 'f');
    const sent = room.localParticipant.sendFile(file, { signal: controller.signal });
    channel.bufferedAmount = 500_000;
    controller.abort();
    expect(await rejection(sent)).to.include({ reasonName: 'Aborted' });
    channel.drain();
    expect(kinds(channel)).to.eql(['streamHeader', 'abort']);
    expect(failures).to.eql([]);
  });

  it('are ended for the receiver even if the first try at that fails too', async () => {
    const { room, channel } = joinedRoom();
    const writer = await room.localParticipant.streamText();
    const send = sinon.stub(channel, 'send').returns(false);
    expect((await rejection(writer.write('refused'))).reasonName).to.equal('SendRefused');
    await time.pass(500);
    send.restore();
    await time.pass(10_000);
    expect(kinds(channel)).to.eql(['streamHeader', 'abort']);
  });

  it('go on for a fork when a stock receiver may have lost a part', async () => {
    const { room, engine, join } = joinedRoom();
    const hello = { kind: Kind.Hello, epoch: 7, n: 1 };
    engine.reliableData().session.receive({ identity: 'carol', sid: 'PA_carol', frame: hello });
    const writer = await room.localParticipant.streamText();
    engine.emit('restarting');
    const channel = join();
    await writer.write('more');
    await writer.close();
    expect(kinds(channel)).to.eql(['abort', 'streamChunk', 'trailer']);
    const abort = channel.packets.find(({ value }) => (value.value as any).reason)!;
    expect(abort.destinationIdentities).to.eql(['bob']);
  });

  it('do not block the queue when they fail before their first packet', async () => {
    const { room, channel, publish } = joinedRoom();
    const attributes = { big: 'x'.repeat(20_000) };
    const [error] = await Promise.all([
      rejection(room.localParticipant.streamText({ attributes })),
      time.pass(1).then(() => publish(1)),
    ]);
    expect(error.reasonName).to.equal('HeaderTooLarge');
    expect(channel.written).to.eql([[1, 1]]);
  });
});

describe('incoming streams from a stock sender', () => {
  const time = useFakeTime();

  function halfReceived() {
    const { room, engine } = joinedRoom();
    const read = new Promise((resolve) =>
      room.registerTextStreamHandler('t', (reader) => resolve(reader.readAll())),
    );
    const header = {
      streamId: 's',
      topic: 't',
      totalLength: 10n,
      contentHeader: { case: 'textHeader' as const, value: {} },
    };
    const packet = new DataPacket({
      participantIdentity: 'bob',
      participantSid: 'PA_bob',
      value: { case: 'streamHeader', value: header },
    });
    void engine.handleDataMessage({ data: packet.toBinary().buffer });
    return { room, engine, failure: rejection(read) };
  }

  it('error when the sender comes back in a new session', async () => {
    const { engine, failure } = halfReceived();
    engine.emit('participantUpdate', [
      {
        identity: 'bob',
        sid: 'PA_bob2',
        state: 2,
        capabilities: [],
        tracks: [],
        dataTracks: [],
        attributes: {},
      },
    ]);
    await time.pass(1);
    expect((await failure).reasonName).to.equal('AbnormalEnd');
  });

  it('take no more once they break, so that the rest is not confirmed', async () => {
    const { room, failure } = halfReceived();
    await time.pass(10);
    const chunk = { packet: { value: {} }, streamId: 's', encryptionType: 0 } as any;
    expect(room.reliableData().readiness(chunk)).to.equal(Readiness.Now);
    room.reliableData().tell({ type: 'ended', identity: 'bob', hasDeparted: false });
    expect(room.reliableData().readiness(chunk)).to.equal(Readiness.Never);
    await failure;
  });

  it('error when the sender loses its permission', async () => {
    const { engine, failure } = halfReceived();
    const permission = { canPublishData: false };
    engine.emit('participantUpdate', [
      new ParticipantInfo({ identity: 'bob', sid: 'PA_bob', permission }),
    ]);
    await time.pass(1);
    expect((await failure).reasonName).to.equal('AbnormalEnd');
  });

  it("outlast an agent's message in the sender's name, and late news of an older session", async () => {
    const { engine, failure } = halfReceived();
    const value = { case: 'chatMessage' as const, value: { generated: true } };
    const onBehalf = new DataPacket({
      participantIdentity: 'bob',
      participantSid: 'PA_agent',
      value,
    });
    void engine.handleDataMessage({ data: onBehalf.toBinary().buffer });
    const update = (info) =>
      engine.emit('participantUpdate', [new ParticipantInfo({ identity: 'bob', ...info })]);
    update({ sid: 'PA_bob', joinedAt: 20n });
    update({ sid: 'PA_older', joinedAt: 10n, state: ParticipantInfo_State.DISCONNECTED });
    expect(await Promise.race([failure, time.pass(10_000).then(() => 'open')])).to.equal('open');
  });

  it('stay open for as long as a live sender pauses', async () => {
    const { failure } = halfReceived();
    expect(await Promise.race([failure, time.pass(600_000).then(() => 'open')])).to.equal('open');
  });
});

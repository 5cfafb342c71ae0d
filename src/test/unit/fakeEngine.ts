import { DataPacket, JoinResponse, type UserPacket } from '@livekit/protocol';
import sinon from 'sinon';
import { setLogLevel } from '../../../staged/src/logger';
import { Room } from '../../../staged/src/room/Room';

setLogLevel('silent');

/** A data channel that takes over the buffers it is given, as native wrappers may. */
export class FakeChannel extends EventTarget {
  readyState = 'open';

  bufferedAmount = 0;

  bufferedAmountLowThreshold = 0;

  readonly packets: DataPacket[] = [];

  /** The sequence and first payload byte of each user packet. */
  get written() {
    return this.packets
      .filter(({ value }) => value.case === 'user')
      .map(({ sequence, value }) => [sequence, (value.value as UserPacket).payload[0]]);
  }

  send(bytes: Uint8Array): unknown {
    this.packets.push(
      DataPacket.fromBinary(structuredClone(bytes, { transfer: [bytes.buffer as ArrayBuffer] })),
    );
    return undefined;
  }

  drain() {
    this.bufferedAmount = 0;
    this.dispatchEvent(new Event('bufferedamountlow'));
  }

  close() {
    this.readyState = 'closed';
  }
}

export { Room };

/** A real room and engine from the staged tree, joined over fake channels with a stock `bob`. */
export function joinedRoom(options = {}, room = new Room(options), me = 'alice', other = 'bob') {
  const engine = room.engine as any;
  const failures: any[] = [];
  room.on('dataDeliveryFailed', (error) => failures.push(error));
  const reconnect = sinon.stub(engine, 'reconnect');
  const connection = { connectionState: 'connected', getStats: async () => [] };
  engine.pcManager = {
    publisher: { _pc: connection, getConnectionState: () => 'connected', getStats: async () => [] },
    createPublisherDataChannel: () => new FakeChannel(),
    getMaxPublisherMessageSize: () => 65_535,
    close: async () => {},
  };
  Object.assign(engine, { _isNewlyCreated: false, _isClosed: false });

  let sessions = 0;
  const join = () => {
    const response = new JoinResponse({
      room: { sid: 'RM_1' },
      participant: { identity: me, sid: `PA_${me}${++sessions}` },
      otherParticipants: [{ identity: other, sid: `PA_${other}`, state: 2, clientProtocol: 3 }],
    });
    engine.emit('joined', response);
    engine.createDataChannels();
    engine.emit('signalConnected', response);
    (room as any).applyJoinResponse(response);
    (room as any).setAndEmitConnectionState('connected');
    return engine.dataChannelForKind(0) as FakeChannel;
  };
  const publish = (byte: number, extra = {}) =>
    room.localParticipant.publishData(Uint8Array.of(byte), { reliable: true, ...extra });
  return { room, engine, channel: join(), join, publish, failures, reconnect };
}

/** Two forks that have just connected, 10 ms apart. Let some time pass for their greetings. */
export function wiredRooms() {
  const [alice, bob] = [
    ['alice', 'bob'],
    ['bob', 'alice'],
  ].map(([me, other]) => {
    const room = new Room();
    room['setAndEmitConnectionState']('connecting' as never);
    const end = joinedRoom({}, room, me, other);
    end.engine.reliableData().session.handle({ type: 'permitted', canPublish: true });
    return { ...end, me };
  });
  for (const [{ channel, me }, { engine }] of [
    [alice, bob],
    [bob, alice],
  ]) {
    const forward = (packet: DataPacket) => {
      Object.assign(packet, { participantIdentity: me, participantSid: `PA_${me}` });
      setTimeout(() => engine.handleDataMessage({ data: packet.toBinary().slice().buffer }), 10);
    };
    channel.packets.forEach(forward);
    channel.send = (bytes) => forward(DataPacket.fromBinary(bytes.slice()));
  }
  return { alice, bob };
}

export function rejection(promise: Promise<unknown>): Promise<any> {
  return promise.then(
    () => Promise.reject(new Error('expected a rejection')),
    (error) => error,
  );
}

/** Virtual timers for each test of the enclosing suite. Tasks run on them too. */
export function useFakeTime() {
  const time = { pass: (ms: number) => (sinon as any).clock.tickAsync(ms) as Promise<unknown> };
  beforeEach(() => {
    sinon.useFakeTimers({
      now: Date.now(),
      toFake: ['Date', 'performance', 'setTimeout', 'clearTimeout', 'setInterval', 'clearInterval'],
    });
    sinon.stub(globalThis, 'MessageChannel').value(undefined);
  });
  afterEach(() => sinon.restore());
  return time;
}

import { DataPacket } from '@livekit/protocol';
import { expect } from 'chai';
import { Room, joinedRoom, useFakeTime } from './fakeEngine';

describe('an RPC for a method that is not registered yet', () => {
  const time = useFakeTime();

  function justConnected() {
    const room = new Room();
    room['setAndEmitConnectionState']('connecting' as never);
    const { engine } = joinedRoom({}, room);
    const runs: string[] = [];
    let sequence = 0;
    const call = (method: string) => {
      const value = {
        id: `${++sequence}`,
        method,
        payload: `${method} ${sequence}`,
        responseTimeoutMs: 9000,
        version: 1,
      };
      const sender = { participantIdentity: 'bob', participantSid: 'PA_bob', sequence };
      const packet = new DataPacket({ ...sender, value: { case: 'rpcRequest', value } });
      return engine.handleDataMessage({ data: packet.toBinary().slice().buffer });
    };
    const register = (method: string) =>
      room.registerRpcMethod(method, async ({ payload }) => `${runs.push(payload)}`);
    return { call, register, runs };
  }

  it('holds up no call of a method that is', async () => {
    const { call, register, runs } = justConnected();
    register('known');
    await call('optional');
    await call('known');
    await time.pass(100);
    expect(runs).to.eql(['known 2']);
  });

  it('keeps its place among those that wait, and before those that follow', async () => {
    const { call, register, runs } = justConnected();
    for (const method of ['a', 'b', 'a']) {
      await call(method);
      await time.pass(13);
    }
    ['b', 'a'].forEach(register);
    await call('b');
    await time.pass(100);
    expect(runs).to.eql(['a 1', 'b 2', 'a 3', 'b 4']);
  });
});

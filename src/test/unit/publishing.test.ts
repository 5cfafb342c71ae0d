import { expect } from 'chai';
import sinon from 'sinon';
import { SignalConnectionState } from '../../../staged/src/api/SignalClient';
import { joinedRoom, useFakeTime } from './fakeEngine';

const camera = () => ({
  isLocal: true,
  kind: 'video',
  source: 'camera',
  constraints: {},
  updateLoggerOptions() {},
  stop() {},
  mediaStreamTrack: { getSettings: () => ({}), getConstraints: () => ({}) },
});

/** A room whose signalling is up and never answers, and whose `publish` step does no WebRTC. */
function roomWithSignal() {
  const joined = joinedRoom();
  const { engine } = joined;
  const { CONNECTED, DISCONNECTED } = SignalConnectionState;
  sinon.stub(engine.client, 'currentState').get(() => (engine.isClosed ? DISCONNECTED : CONNECTED));
  Object.assign(engine.client, { sendLeave: async () => {}, sendAddTrack() {} });
  const me = joined.room.localParticipant as any;
  return { ...joined, me, publishStep: sinon.stub(me, 'publish').resolves('published') };
}

describe('a track', () => {
  const time = useFakeTime();

  before(() => Object.assign(globalThis, { MediaStreamTrack: class {} }));

  after(() => Reflect.deleteProperty(globalThis, 'MediaStreamTrack'));

  for (const outages of [[40_000], [1000, 1000]]) {
    it(`is published again after a rejoin that is cut for ${outages.join(' and ')} ms`, async () => {
      const { engine, me, publishStep } = roomWithSignal();
      outages.forEach((_, i) =>
        publishStep.onCall(i).callsFake(() => engine.addTrack({ cid: `${i}` })),
      );
      const { pcManager } = engine;

      const outcome = me.publishOrRepublishTrack(camera(), {}, true).catch(String);
      for (const outage of outages) {
        await time.pass(10);
        engine.emit('restarting');
        await engine.cleanupPeerConnections();
        await engine.cleanupClient();
        await time.pass(outage);
        engine.pcManager = { ...pcManager };
        me.handleReconnected();
        engine.emit('restarted');
      }
      await time.pass(10);

      expect(await outcome).to.equal('published');
    });
  }

  it('waits for the next connection if it is published during a drain', async () => {
    const { room, me, publish, publishStep } = roomWithSignal();
    await publish(1);
    void room.disconnect();
    await time.pass(100);
    expect(room.state).to.equal('connected');

    const outcome = me.publishTrack(camera());
    await time.pass(3000);
    expect([room.state, publishStep.callCount]).to.eql(['disconnected', 0]);
    me.handleSignalConnected({});

    expect(await outcome).to.equal('published');
  });
});

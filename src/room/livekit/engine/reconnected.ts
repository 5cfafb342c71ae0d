// Waits for the peer connections after a reconnect, in place of upstream's fixed sleep of 2 s.
import { SignalConnectionState } from '../../../api/SignalClient';
import type PCTransport from '../../PCTransport';
import { PCTransportState } from '../../PCTransportManager';
import type StockRTCEngine from '../../StockRTCEngine';
import { sleep } from '../../session/Timer';
import { clock } from '../platform/clock';
import { answersByPath, requiredTransports } from './transportStats';

const POLL_INTERVAL = 25;
/** Upstream's fixed sleep, used where the platform's statistics do not count ICE responses. */
const BLIND_WAIT = 2000;

export const isSignalDown = ({ client }: StockRTCEngine): boolean =>
  client.currentState !== SignalConnectionState.CONNECTED;

const isConnected = ({ pcManager }: StockRTCEngine): boolean =>
  pcManager?.currentState === PCTransportState.CONNECTED;

async function until(
  engine: StockRTCEngine,
  isOver: () => boolean | Promise<boolean>,
  waited = 0,
): Promise<void> {
  const deadline = clock.now() + BLIND_WAIT + Math.max(0, engine.peerConnectionTimeout - waited);
  while (engine.pcManager && !(await isOver())) {
    // Transports cannot connect without signalling, so its loss ends the attempt at once.
    if (isSignalDown(engine))
      throw new Error('signalling was lost before the transports connected');
    if (clock.now() > deadline) throw new Error('the transports did not connect');
    await sleep(clock, POLL_INTERVAL);
  }
}

export const afterRejoin = (engine: StockRTCEngine): Promise<void> =>
  until(engine, () => isConnected(engine));

export const afterNegotiation = (engine: StockRTCEngine, waited: number): Promise<void> =>
  until(engine, () => engine.pcManager!.publisher.getSignallingState() === 'stable', waited);

/**
 * Waits for a new ICE response on each transport, because `connectionState` stays "connected" for
 * seconds after a path has died. `waited`: the time that earlier resumes of this outage spent here,
 * which counts against the timeout.
 */
export async function afterResume(engine: StockRTCEngine, waited: number): Promise<void> {
  const transports = requiredTransports(engine);
  const start = clock.now();
  const before = await Promise.all(transports.map(answersByPath));

  async function isAnswered(transport: PCTransport, i: number): Promise<boolean> {
    if (transport.getSignallingState() !== 'stable') return false;
    const answers = [...(await answersByPath(transport))];
    if (!answers.length) return clock.now() >= start + BLIND_WAIT;
    return answers.some(([path, count]) => count > (before[i].get(path) ?? 0));
  }

  await until(
    engine,
    async () =>
      isConnected(engine) && (await Promise.all(transports.map(isAnswered))).every(Boolean),
    waited,
  );
}

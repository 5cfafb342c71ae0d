// In place of the two seconds that upstream sleeps before it looks at the transports.
import { SignalConnectionState } from '../../../api/SignalClient';
import type PCTransport from '../../PCTransport';
import { PCTransportState } from '../../PCTransportManager';
import type StockRTCEngine from '../../StockRTCEngine';
import { sleep } from '../../session/Timer';
import { clock } from '../platform/clock';
import { answersByPath } from './transportStats';

const POLL_INTERVAL = 25;
/** Upstream's sleep, which is all there is to go by where the platform counts no ICE answers. */
const BLIND_WAIT = 2000;

const isSevered = ({ client }: StockRTCEngine): boolean =>
  client.currentState !== SignalConnectionState.CONNECTED;

const isConnected = ({ pcManager }: StockRTCEngine): boolean =>
  pcManager?.currentState === PCTransportState.CONNECTED;

async function until(
  engine: StockRTCEngine,
  isOver: () => boolean | Promise<boolean>,
): Promise<void> {
  const deadline = clock.now() + BLIND_WAIT + engine.peerConnectionTimeout;
  while (engine.pcManager && !(await isOver())) {
    if (clock.now() > deadline) throw new Error('the transports did not connect');
    await sleep(clock, POLL_INTERVAL);
  }
}

/** New transports cannot connect without signalling, so its loss ends the attempt at once. */
export async function afterRejoin(engine: StockRTCEngine): Promise<void> {
  await until(engine, () => isConnected(engine) || isSevered(engine));
  if (!isConnected(engine)) throw new Error('signalling was lost before the transports connected');
}

/** Old transports say "connected" for seconds after their path has died, so the server must be heard on each. */
export async function afterResume(engine: StockRTCEngine): Promise<void> {
  const { publisher, subscriber, needsPublisher, needsSubscriber } = engine.pcManager!;
  const transports = [needsPublisher && publisher, needsSubscriber && subscriber].filter(
    (each) => !!each,
  );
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
      isSevered(engine) ||
      (isConnected(engine) && (await Promise.all(transports.map(isAnswered))).every(Boolean)),
  );
}

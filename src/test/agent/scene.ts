// What each test of the companion begins with: an agent and a linked page, on a virtual clock.
import sinon from 'sinon';
import { Room, loadCompanion } from './Call';
import { Page } from './Page';

export const MiB = 1024 * 1024;
export const CLIENT_INITIATED = 1;

export let reliable, me, room: Room, alice: Page, warn: sinon.SinonStub;
/** What the agent's app was told of, and what it got. */
export let failures, got;
let clock: sinon.SinonFakeTimers;

export const pass = (ms = 100) => clock.tickAsync(ms);

/** In small steps, since files and compression take real time. */
export async function finish(work: Promise<unknown>) {
  let isOver = false;
  void Promise.allSettled([work]).then(() => (isOver = true));
  while (!isOver) await pass(10);
  await pass();
  return work;
}

export const publish = (text, to?, topic?) =>
  me.publishData(Buffer.from(text), { reliable: true, destination_identities: to, topic });

export const call = (responseTimeout) =>
  me
    .performRpc({ destinationIdentity: 'alice', method: 'tool', payload: 'x', responseTimeout })
    .catch(({ code }) => code);

/** Not by `readAll`, which logs the errors that tests cause. */
export const read = (topic) =>
  room.registerTextStreamHandler(topic, async (reader) => {
    if (!reader[Symbol.asyncIterator]) return got.push(await reader.readAll());
    let text = '';
    try {
      for await (const { content } of reader.reader) text += Buffer.from(content);
      got.push(text);
    } catch (error) {
      got.push(`${text}, then ${(error as Error).message}`);
    }
  });

export async function begin({ prepare = () => {}, connect = () => {}, isListening = true } = {}) {
  [room, failures, got] = [new Room(), [], []];
  me = room.localParticipant;
  prepare();
  reliable(room, isListening ? { onDeliveryFailed: (failure) => failures.push(failure) } : {});
  await connect();
  room.on('dataReceived', (bytes) => got.push(`${Buffer.from(bytes)}`));
  alice = new Page(room, 'alice');
  await pass();
}

export function useScene() {
  before(async () => ({ reliable } = await loadCompanion()));

  beforeEach(() => {
    const timers = ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'setImmediate'];
    clock = sinon.useFakeTimers({ toFake: [...timers, 'performance'] as never });
    warn = sinon.stub(console, 'warn');
    return begin();
  });

  afterEach(() => sinon.restore());
}

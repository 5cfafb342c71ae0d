import type { Probe } from '../../src/test/bed/page/Probe';
import { completeWith } from './completion';
import { now, sleep } from './time';

const TOPIC = 'file';

/** The same bytes in every page, which do not compress. */
function contents(size: number) {
  let state = 1;
  const words = new Uint32Array(size / 4).map(() => {
    state ^= state << 13;
    state ^= state >>> 17;
    return (state ^= state << 5);
  });
  return new Uint8Array(words.buffer);
}

export function expectFile({ room, notes }: Probe) {
  room.unregisterByteStreamHandler(TOPIC);
  completeWith(
    new Promise((resolve) =>
      room.registerByteStreamHandler(TOPIC, (reader) => resolve(reader.readAll())),
    ).then((chunks) => (notes.chunks = chunks)),
  );
}

export async function checkFile({ notes }: Probe, size: number) {
  const received = new Uint8Array(await new Blob(notes.chunks).arrayBuffer());
  if (received.length !== size || contents(size).some((byte, i) => byte !== received[i])) {
    throw new Error('The file did not arrive as it was sent');
  }
}

/** Starts a transfer and returns the time at which it began. */
export function startFile({ room, notes }: Probe, size: number) {
  const file = new File([contents(size)], TOPIC);
  const startedAt = now();
  notes.sending = true;
  room.localParticipant.sendFile(file, { topic: TOPIC }).finally(() => (notes.sending = false));
  return startedAt;
}

export function answerCalls({ room }: Probe) {
  room.registerRpcMethod('ping', async () => 'pong');
}

export async function timeCall({ room }: Probe) {
  const start = now();
  const call = { destinationIdentity: 'receiver', method: 'ping', payload: '' };
  await room.localParticipant.performRpc(call);
  return now() - start;
}

/** Starts a call every 100 ms for as long as the file is being sent. */
export async function timeCallsBehindFile(probe: Probe, size: number) {
  const roundTrips = [];
  startFile(probe, size);
  do {
    await sleep(100);
    roundTrips.push(timeCall(probe));
  } while (probe.notes.sending);
  return Promise.all(roundTrips);
}

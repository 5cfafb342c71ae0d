import type { Peer } from '../../src/test/bed';
import { ALL, type Measure, SDKS, forEachOf } from '../Measure';
import { joinPair, transfer } from '../pair';
import { median } from '../statistics';

const ONE_WAY_MS = 25;
const FILE_BYTES = 6_000_000;
const CHUNK_BYTES = 15_000;

/** Runs `send`, and returns with its result the time at which the file had arrived intact. */
async function receiveFile<T>(receiver: Peer, send: () => Promise<T>) {
  await receiver.run((probe) => bench.expectFile(probe));
  const result = await send();
  const endedAt = await receiver.run(() => bench.completion());
  await receiver.run((probe, size) => bench.checkFile(probe, size), FILE_BYTES);
  return [result, endedAt] as const;
}

export const file: Measure = {
  rows: ['`sendFile` on a 50 ms round trip, MB/s'],
  prepare: forEachOf(ALL, async (bed, contender) => {
    const pair = await joinPair(bed, contender, { delay: ONE_WAY_MS });
    const timeChunks = async () =>
      (await transfer(pair, { count: FILE_BYTES / CHUNK_BYTES, size: CHUNK_BYTES })).seconds;
    const timeFile = async () => {
      const [startedAt, endedAt] = await receiveFile(pair.receiver, () =>
        pair.sender.run((probe, size) => bench.startFile(probe, size), FILE_BYTES),
      );
      return (endedAt - startedAt) / 1000;
    };
    return async () => [FILE_BYTES / 1e6 / (await (pair.bare ? timeChunks() : timeFile()))];
  }),
};

export const rpc: Measure = {
  rows: ['Idle RPC on a 50 ms round trip, ms', 'RPC behind a file transfer, times the idle one'],
  prepare: forEachOf(SDKS, async (bed, contender) => {
    const { sender, receiver } = await joinPair(bed, contender, { delay: ONE_WAY_MS });
    await receiver.run((probe) => bench.answerCalls(probe));
    return async () => {
      const idle = [];
      while (idle.length < 5) idle.push(await sender.run((probe) => bench.timeCall(probe)));
      const [busy] = await receiveFile(receiver, () =>
        sender.run((probe, size) => bench.timeCallsBehindFile(probe, size), FILE_BYTES),
      );
      return [median(idle), median(busy) / median(idle)];
    };
  }),
};

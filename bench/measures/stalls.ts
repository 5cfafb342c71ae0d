import { type Peer, acquainted, sleep } from '../../src/test/bed';
import { type Measure, SDKS, forEachOf } from '../Measure';
import { joinPair } from '../pair';

/** The longest silence at the receiver while a sender of 100 messages a second suffers `fault`. */
function stall(row: string, fault: (sender: Peer) => unknown): Measure {
  return {
    rows: [row],
    prepare: forEachOf(SDKS, async (bed, contender) => {
      const { sender, receiver } = await joinPair(bed, contender, { delay: 0 });
      await sender.run((probe) => bench.trickle(probe));
      return async () => {
        await sender.run(({ notes, events }) => {
          notes.trickling = true;
          events.length = 0;
        });
        await receiver.run((probe) => bench.watchSilence(probe));
        await sleep(200);
        await fault(sender);
        await sender.until(({ events }) => events.some(({ name }) => name === 'reconnected'));
        await acquainted(sender, receiver);
        const longest = await receiver.run(async ({ next, notes }) => {
          await next('dataReceived');
          return notes.silence.longest as number;
        });
        await sender.run(({ notes }) => (notes.trickling = false));
        return [longest];
      };
    }),
  };
}

export const resume = stall('Data stall when only signalling drops, ms', ({ link }) =>
  link.signal.drop(),
);

export const rejoin = stall('Data stall on a full reconnect, ms', (sender) =>
  sender.simulate('full-reconnect'),
);

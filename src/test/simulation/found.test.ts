import type { Kind } from './Member';
import type { Settings } from './World';
import { play } from './schedule';

type Step = [wait: number, who: number, action: string, amount?: number, targets?: number[]];

function replay(
  kinds: Kind[],
  steps: Step[],
  roundTrips: [number, number] = [4, 80],
  settings: Partial<Settings> = {},
  seed = 0,
) {
  return play({
    seed,
    isHarsh: true,
    native: false,
    settings: { roundTrips, ...settings },
    kinds,
    steps: steps.map(([wait, who, action, amount = 0, targets = [0]]) => ({
      wait,
      who,
      action,
      amount,
      targets,
    })),
  });
}

describe('schedules that once broke the promise', () => {
  it('a session lost after a resume, while SCTP still sits out its backoff', () => {
    return replay(
      ['stock', 'fork', 'fork'],
      [
        [0, 2, 'outage', 0.13],
        [0, 2, 'broadcast'],
        [15_332, 2, 'rejoinAbruptly'],
      ],
    );
  });

  it('a stall that ends between two looks at the transport, just before the session does', () => {
    return replay(
      ['fork', 'fork', 'fork', 'fork'],
      [
        [0, 0, 'loseSignal'],
        [0, 0, 'stall', 0.75],
        [500, 0, 'broadcast'],
        [5100, 0, 'remove'],
      ],
    );
  });

  it('a receiver back after every tip, whose first Hellos are refused', () => {
    return replay(
      ['fork', 'fork', 'fork', 'fork'],
      [
        [0, 1, 'outage', 0.66],
        [0, 1, 'refuse', 0.37],
        [0, 0, 'broadcast'],
      ],
    );
  });

  it('a lost session, after a stock addressee was announced under a new SID', () => {
    return replay(
      ['fork', 'mute'],
      [
        [0, 0, 'broadcast'],
        [0, 0, 'blip', 0.88],
        [2976, 1, 'rejoinAbruptly'],
        [1, 0, 'broadcast'],
        [2023, 0, 'crash'],
        [0, 0, 'broadcast'],
      ],
    );
  });

  it('a sender known only by a tip, which comes back after it was given up on', () => {
    return replay(
      ['fork', 'fork'],
      [
        [0, 0, 'outage', 0.25],
        [1978, 1, 'reload'],
        [5750, 0, 'broadcast'],
        [7246, 1, 'broadcast'],
        [5100, 1, 'outage', 0.64],
        [94, 0, 'loseSignal'],
      ],
    );
  });

  it('a lost last message, directed to a fork whose every Hello was lost', () => {
    return replay(
      ['fork', 'fork'],
      [
        [0, 0, 'outage', 0.25],
        [1978, 1, 'reload'],
        [5750, 0, 'broadcast'],
        [7246, 1, 'direct'],
        [5100, 1, 'outage', 0.29],
        [0, 0, 'broadcast'],
      ],
    );
  });

  it('a flush after a fork came back too late for repair', () => {
    return replay(
      ['fork', 'fork', 'fork'],
      [
        [0, 0, 'outage', 0.82],
        [0, 1, 'broadcast'],
        [0, 0, 'rejoin', 0.79],
        [70_000, 1, 'broadcast'],
        [0, 1, 'flush'],
      ],
    );
  });

  it('a resume that takes back a presumption while the channel stays open', () => {
    return replay(
      ['fork', 'fork'],
      [
        [0, 0, 'broadcast'],
        [0, 0, 'demote'],
        [0, 0, 'signalDown', 0.3],
      ],
    );
  });

  it('an unload in a burst whose start still waits for its repair', () => {
    return replay(
      ['fork', 'fork'],
      [
        [0, 0, 'rejoin'],
        [0, 1, 'unloadInBurst'],
      ],
      [40, 40],
    );
  });

  it('a hole that was guessed for want of the key to a tag', () => {
    return replay(
      ['fork', 'fork', 'fork'],
      [
        [0, 1, 'remove', 0.52, [0, 0, 2]],
        [73_992, 1, 'unloadInBurst'],
      ],
      [1000, 1000],
    );
  });

  it('a presumption that waits behind one that a barrier made needless', () => {
    return replay(
      ['mute', 'fork'],
      [
        [0, 1, 'stream', 0, []],
        [73_624, 1, 'broadcast'],
        [70_000, 1, 'reload', 0, []],
      ],
      [1000, 1000],
    );
  });

  it('a ping answered through the old node while the replay waits for room', () => {
    return replay(
      ['fork', 'stock'],
      [
        [0, 0, 'flood'],
        [0, 0, 'migrate'],
        [0, 0, 'broadcast'],
      ],
      [400, 400],
    );
  });

  it('a ping answered through the old node while the replay is on its way', () => {
    return replay(
      ['fork', 'stock'],
      [
        [0, 0, 'bulk', 1],
        [0, 0, 'migrate'],
        [2500, 0, 'crash'],
      ],
      [800, 800],
    );
  });

  it('a stock sender that writes and leaves before our rejoin is through', () => {
    return replay(
      ['fork', 'stock'],
      [
        [0, 1, 'broadcast'],
        [1000, 0, 'rejoinAbruptly', 0.79],
        [30, 1, 'unloadInBurst', 1],
      ],
      [40, 40],
    );
  });

  it('an agent whose new sequence happens to go on where its old one ended', () => {
    return replay(
      ['fork', 'agent'],
      [
        [0, 1, 'broadcast'],
        [100, 0, 'crash'],
        [0, 0, 'outage', 0.5],
        [2000, 1, 'broadcast'],
      ],
      [40, 40],
    );
  });

  it('a loss in a rejoin, after a gap from the start of the same reconnect', () => {
    return replay(
      ['fork', 'agent', 'stock'],
      [
        [0, 1, 'direct', 0, [2]],
        [0, 1, 'broadcast'],
        [0, 0, 'broadcast'],
        [0, 0, 'signalDown', 0.9],
        [0, 0, 'rejoin'],
        [5000, 1, 'broadcast'],
      ],
      [600, 600],
    );
  });

  it('a message to a fork that we only ever heard through the join cache', () => {
    return replay(
      ['fork', 'fork'],
      [
        [19_952, 0, 'arrive'],
        [0, 0, 'unloadInBurst'],
        [70_014, 2, 'track'],
      ],
      [1000, 1000],
    );
  });

  it('a second try that waits past its maxAge for the first', () => {
    return replay(
      ['fork', 'fork'],
      [
        [0, 0, 'flood'],
        [0, 0, 'resendFile', 0.64],
      ],
      [870, 870],
      { maxAge: 4000, isMaxAgeStrict: true },
    );
  });

  it('a last verdict that comes while a presumption is taken back', () => {
    return replay(
      ['fork', 'fork'],
      [
        [0, 1, 'bulk', 1],
        [2000, 1, 'stream', 0, []],
        [0, 0, 'remove', 0, []],
        [2000, 1, 'blip', 1],
      ],
      [400, 400],
    );
  });

  it('a stream that a fork drops after we had given up on that fork', () => {
    return replay(
      ['fork', 'fork'],
      [
        [0, 0, 'outage', 0.69],
        [0, 0, 'unregister'],
        [0, 1, 'stream', 1, []],
      ],
      [40, 40],
    );
  });

  it("a fork's abort of a stream, which is the first packet to come from its new SID", () => {
    return replay(
      ['fork', 'fork'],
      [
        [0, 0, 'stream', 0, []],
        [2, 0, 'unregister'],
        [18, 1, 'unregister'],
        [22, 1, 'outage', 0.02],
        [973, 0, 'crash'],
        [0, 1, 'signalDown', 0.24],
        [0, 1, 'stream', 0, []],
      ],
      [10, 2000],
      {},
      16,
    );
  });

  it("a page's Bye that is heard after its next page has joined and rejoined", () => {
    return replay(
      ['fork', 'fork', 'fork'],
      [
        [0, 1, 'flood'],
        [3791, 0, 'broadcast'],
        [16, 0, 'broadcast'],
        [24, 2, 'reload', 0.08, []],
        [3169, 0, 'broadcast'],
        [0, 2, 'blip', 0.01],
        [0, 2, 'rejoin'],
        [0, 0, 'broadcast'],
      ],
      [10, 2000],
      {},
      1863501101,
    );
  });

  it('a stream for a page that was removed, whose next page soon may not publish', () => {
    return replay(
      ['fork', 'fork'],
      [
        [1000, 0, 'remove', 0, []],
        [0, 1, 'write', 0, [0]],
        [1040, 0, 'demote'],
      ],
      [10, 2000],
      {},
      1953611919,
    );
  });

  it('a stream for a page that has died, whose next page may not publish', () => {
    return replay(
      ['fork', 'fork'],
      [
        [0, 1, 'dieAndReturn', 0, []],
        [0, 0, 'stream', 0, [1]],
        [160, 1, 'demote'],
        [0, 1, 'lateHandler', 0.27],
      ],
      [10, 2000],
      {},
      289793973,
    );
  });

  it('a newcomer that gets parts of streams from just before it joined, and loses the rest', () => {
    return replay(
      ['fork', 'fork'],
      [
        [0, 0, 'outage', 0.17],
        [70000, 0, 'arrive'],
        [0, 5, 'drop', 0.53],
        [0, 1, 'attach', 0, [2]],
        [0, 0, 'broadcast'],
      ],
      [10, 2000],
      {},
      457062576,
    );
  });

  it("a fork that is removed when all we have heard of it was for our identity's earlier page", () => {
    return replay(
      ['fork', 'fork', 'fork', 'fork'],
      [
        [0, 0, 'deluge', 0.91],
        [0, 0, 'loseSignal'],
        [135, 2, 'remove', 0.28, []],
        [5613, 0, 'broadcast'],
        [7212, 0, 'broadcast'],
        [10, 0, 'broadcast'],
        [5043, 2, 'direct', 0, [3]],
        [0, 3, 'remove', 0, []],
        [0, 0, 'broadcast'],
      ],
      [10, 2000],
      {},
      154975528,
    );
  });

  it('a fork that drops a stream after it was taken for a stock peer', () => {
    return replay(
      ['fork', 'fork', 'fork'],
      [
        [0, 0, 'outage', 0.05],
        [0, 0, 'arrive'],
        [0, 3, 'stream', 0.5, []],
        [0, 0, 'unregister', 0, []],
        [0, 0, 'broadcast'],
      ],
      [10, 2000],
      {},
      0,
    );
  });

  it('a probe to all for an earlier stream, behind a burst that an unload cuts short', () => {
    return replay(
      ['fork', 'fork', 'agent', 'fork', 'fork', 'fork'],
      [
        [0, 4, 'resendFile', 0.5, [0]],
        [6, 4, 'migrate', 0, []],
        [0, 4, 'unloadInBurst', 0.52, []],
        [0, 0, 'broadcast'],
      ],
      [10, 2000],
      { isEncrypted: true },
      796048571,
    );
  });

  it('a burst that a reload cuts short, whose next page may not publish', () => {
    return replay(
      ['fork', 'fork'],
      [
        [0, 0, 'deluge', 0.91],
        [0, 0, 'reload', 0, []],
        [246, 0, 'demote'],
      ],
      [10, 2000],
      {},
      2147483622,
    );
  });

  it('a flush whose presumed acceptance is taken back while it waits for a fork', () => {
    return replay(
      ['fork', 'fork'],
      [
        [0, 0, 'unloadInBurst', 0, []],
        [0, 1, 'flood', 0, []],
        [0, 3, 'flush', 0, []],
        [2078, 0, 'broadcast'],
        [8, 0, 'broadcast'],
        [18, 3, 'die', 0, []],
        [0, 0, 'broadcast'],
      ],
      [10, 2000],
      {},
      0,
    );
  });

  it("a stock sender's new sequence, whose first number that we hear follows its old one", () => {
    return replay(
      ['hidden', 'fork', 'stock', 'fork'],
      [
        [0, 2, 'broadcast'],
        [219, 0, 'broadcast'],
        [0, 0, 'crash'],
        [2457, 2, 'broadcast'],
        [1, 5, 'rejoin', 0.85],
        [70000, 2, 'broadcast'],
        [0, 0, 'broadcast'],
      ],
      [10, 2000],
      {},
      299641530,
    );
  });

  it("an agent's frame under a user's identity, from a SID that is not announced yet", () => {
    return replay(
      ['agent', 'fork', 'fork'],
      [
        [0, 2, 'broadcast'],
        [0, 1, 'crash', 0.13],
        [369, 0, 'broadcast'],
        [2, 2, 'broadcast'],
        [0, 4, 'broadcast'],
        [5165, 0, 'broadcast'],
        [3, 2, 'closeChannel', 0, []],
        [3, 0, 'broadcast'],
        [10, 1, 'crash', 0.03],
        [0, 2, 'broadcast'],
        [0, 1, 'arrive'],
        [1673, 0, 'broadcast'],
        [28, 0, 'broadcast'],
        [8, 0, 'broadcast'],
        [26, 0, 'broadcast'],
        [18, 0, 'stream', 0, [2]],
        [0, 0, 'broadcast'],
      ],
      [10, 2000],
      {},
      428797112,
    );
  });

  it("a flush on a barrier for its packets' first copies, while their replay is still buffered", () => {
    return replay(
      ['fork', 'hidden'],
      [
        [0, 1, 'migrate'],
        [0, 1, 'flood'],
        [0, 1, 'signalDown', 0.27],
        [0, 1, 'flush'],
        [14_860, 1, 'die'],
      ],
      [10, 2000],
      {},
      1800515739,
    );
  });

  it('a message behind a replay that a slow server has yet to read, and then a migration', () => {
    return replay(
      ['fork', 'stock'],
      [
        [4011, 0, 'die'],
        [5018, 1, 'flood'],
        [19_967, 1, 'slowServer', 0.08],
        [1280, 1, 'closeChannel'],
        [5656, 1, 'resend'],
        [6819, 1, 'migrate'],
      ],
      [10, 2000],
      {},
      762026043,
    );
  });

  it('a listener that rejoins right after a message to others, and counts that as lost', () => {
    return replay(
      ['mute', 'agent', 'fork'],
      [
        [100_524, 2, 'track', 0, [0]],
        [75_973, 2, 'track', 0, [1]],
        [7202, 2, 'track', 0, [1, 0]],
        [3, 0, 'rejoinAbruptly', 0.65],
      ],
      [10, 2000],
      { isEncrypted: true },
      1313942370,
    );
  });
});

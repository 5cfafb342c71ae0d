import { expect } from 'chai';
import fc from 'fast-check';
import sinon from 'sinon';
import { Absentees } from '../../room/delivery/Absentees';
import { Announcer } from '../../room/delivery/Announcer';
import { Doubts } from '../../room/delivery/Doubts';
import { History } from '../../room/delivery/History';
import { Inbox } from '../../room/delivery/Inbox';
import { Numbering } from '../../room/delivery/Numbering';
import { Presumption } from '../../room/delivery/Presumption';
import { Roster } from '../../room/delivery/Roster';
import { SendQueue } from '../../room/delivery/SendQueue';
import { Sender } from '../../room/delivery/Sender';
import { Witness } from '../../room/delivery/Witness';
import { harshSchedules, survivableSchedules } from './schedule';

/** Replaces a method. `fake` gets the instance, the real method bound to it, and the arguments. */
function sabotage(owner, method: string, fake = (_self, _real, ..._args) => {}) {
  const real = owner.prototype[method];
  sinon.stub(owner.prototype, method).callsFake(function (this: unknown, ...args) {
    return fake(this, real.bind(this), ...args);
  });
}

const BUGS: Record<string, { breaks: RegExp; among?: typeof harshSchedules; plant(): void }> = {
  'a resume that replays nothing': {
    breaks: /lost in silence|passed over/,
    plant: () => sabotage(Sender, 'replayAfter'),
  },
  'a lost session whose packets are not reported': {
    breaks: /lost in silence|passed over/,
    plant: () => sabotage(Doubts, 'add'),
  },
  'a backlog written before the roster is back': {
    breaks: /lost in silence/,
    plant: () => sabotage(Absentees, 'expect'),
  },
  'acceptance presumed as soon as the buffer is empty': {
    breaks: /lost in silence|passed over/,
    plant: () => sabotage(Presumption, 'observe', (_, __, { n }) => n),
  },
  'a queue that outlives the room': {
    breaks: /never settled|holds on to memory/,
    plant: () => sabotage(SendQueue, 'failAll'),
  },
  'a history that is never pruned': {
    breaks: /holds on to memory/,
    plant: () => sabotage(History, 'prune'),
  },
  'a receiver that does not drop what it already has': {
    breaks: /twice|out of order/,
    among: survivableSchedules,
    plant: () =>
      sabotage(Inbox, 'receiveNumbered', (inbox, receive, frame, packet, size) =>
        frame.n <= inbox.have ? inbox.deliver(frame, packet) : receive(frame, packet, size),
      ),
  },
  'broadcasts that do not tag earlier directed messages': {
    breaks: /lost in silence|is missing/,
    among: survivableSchedules,
    plant: () =>
      sabotage(Numbering, 'next', (_, next, audience) => ({ ...next(audience), tags: undefined })),
  },
  'a burst that does not count as the last message for its addressees': {
    breaks: /lost in silence|is missing/,
    among: survivableSchedules,
    plant: () =>
      sabotage(Sender, 'follow', ({ numbering }, follow, payload, label) => {
        const { lastBroadcast } = numbering;
        const outcome = follow(payload, label);
        numbering.lastBroadcast = lastBroadcast;
        return outcome;
      }),
  },
  'no tip after the last message': {
    breaks: /lost in silence|is missing/,
    among: survivableSchedules,
    plant: () => sabotage(Announcer, 'written'),
  },
  'repair from before the asker joined': {
    breaks: /before it joined/,
    plant: () => sabotage(Roster, 'entitle', (_, __, peer) => void (peer.floor = peer.acked = 0)),
  },
  'a confirmation that is taken for granted': {
    breaks: /flush confirmed|lost in silence|passed over/,
    plant: () => sabotage(Witness, 'has', () => true),
  },
};

describe('the simulation', () => {
  afterEach(() => sinon.restore());

  for (const [bug, { breaks, among = harshSchedules, plant }] of Object.entries(BUGS)) {
    it(`catches ${bug}`, () => {
      plant();
      const { errorInstance } = fc.check(among, { numRuns: 3000, seed: 1, endOnFailure: true });
      expect((errorInstance as Error | null)?.message ?? 'no failure').to.match(breaks);
    });
  }
});

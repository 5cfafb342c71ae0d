import { expect } from 'chai';
import fc from 'fast-check';
import sinon from 'sinon';
import { Absentees } from '../../room/core/confirm/Absentees';
import { Acks } from '../../room/core/confirm/Acks';
import { Doubts } from '../../room/core/confirm/Doubts';
import { Ledger } from '../../room/core/confirm/Ledger';
import { Presumption } from '../../room/core/confirm/Presumption';
import { Tickets } from '../../room/core/confirm/Tickets';
import { Roster } from '../../room/core/peers/Roster';
import { Inbox } from '../../room/core/receive/Inbox';
import { Repeats } from '../../room/core/receive/Repeats';
import { Announcer } from '../../room/core/repair/Announcer';
import { Replies } from '../../room/core/repair/Replies';
import { Channel } from '../../room/core/send/Channel';
import { History } from '../../room/core/send/History';
import { Numbering } from '../../room/core/send/Numbering';
import { SendQueue } from '../../room/core/send/SendQueue';
import { Transmitter } from '../../room/core/send/Transmitter';
import { Outbox } from '../../room/session/Outbox';
import { Delivery } from '../../room/core/Delivery';
import { harshSchedules, nativeSchedules, survivableSchedules } from '../simulation/schedule';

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
    plant: () => sabotage(Transmitter, 'replayAfter'),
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
      sabotage(Inbox, 'receiveNumbered', (inbox, receive, packet, frame) =>
        frame.n <= inbox.have ? inbox.deliver(packet, frame) : receive(packet, frame),
      ),
  },
  'broadcasts that do not tag earlier directed messages': {
    breaks: /lost in silence|is missing/,
    among: survivableSchedules,
    plant: () =>
      sabotage(Numbering, 'next', (_, next, audience) => ({ ...next(audience), tags: undefined })),
  },
  'a status that takes an Ack for granted': {
    breaks: /a status confirmed/,
    plant: () => sabotage(Tickets, 'verdict', () => true),
  },
  'a confirmation of what could not be decrypted': {
    breaks: /confirmed .* which is missing/,
    plant: () => sabotage(Replies, 'decrypting', () => undefined),
  },
  'a repeated message id that is delivered again': {
    breaks: /twice/,
    among: survivableSchedules,
    plant: () => sabotage(Repeats, 'isRepeat', () => false),
  },
  'a message that takes its place only once it is encrypted': {
    breaks: /out of order/,
    among: survivableSchedules,
    plant: () =>
      sabotage(Outbox, 'encrypt', async (outbox, _, message, content, secret) => {
        outbox.rules.withdraw(message);
        await outbox.cipher.encrypt(secret);
        outbox.send(content).then(
          () => message.onReleased(),
          () => {},
        );
      }),
  },
  'a report that leaves out one who lacks the message': {
    breaks: /lost in silence/,
    plant: () =>
      sabotage(Doubts, 'report', (_, report, message) => report(message, ['somebody else'])),
  },
  'a drain that keeps quiet about a silent fork': {
    breaks: /lost in silence/,
    plant: () => sabotage(Ledger, 'reportSilentForks'),
  },
  'a verdict that rests on bufferedAmount alone': {
    breaks: /lost in silence|passed over|says that the server has it/,
    among: nativeSchedules,
    plant: () =>
      sinon.stub(Channel.prototype, 'drained').get(function (this: any) {
        return this.isBacklogCounted ? this.offset - this.buffered : this.offset;
      }),
  },
  'a replay to a server that drops no duplicate': {
    breaks: /twice|out of order/,
    plant: () => sabotage(Delivery, 'resume', ({ parts }) => parts.transmitter.replayAfter(0)),
  },
  'no tip after the last message': {
    breaks: /lost in silence|is missing/,
    among: survivableSchedules,
    plant: () => sabotage(Announcer, 'written'),
  },
  'repair from before the asker joined': {
    breaks: /before it joined/,
    plant: () => sabotage(Roster, 'entitle', (_, __, peer) => void (peer.floor = 0)),
  },
  'a confirmation that is taken for granted': {
    breaks: /confirmed|lost in silence|passed over/,
    plant: () => sabotage(Acks, 'has', () => true),
  },
};

describe('the simulation', () => {
  afterEach(() => sinon.restore());

  for (const [bug, { breaks, among = harshSchedules, plant }] of Object.entries(BUGS)) {
    it(`catches ${bug}`, async () => {
      plant();
      const { errorInstance } = await fc.check(among, {
        numRuns: 3000,
        seed: 1,
        endOnFailure: true,
      });
      expect((errorInstance as Error | null)?.message ?? 'no failure').to.match(breaks);
    });
  }
});

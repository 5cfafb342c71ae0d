// `confirmed` only if the app got all of it, and `accepted` only if the server read it.
import assert from 'node:assert/strict';
import { ROSTER_WAIT } from '../../../room/core/limits';
import type { Member, Sent } from '../Member';
import type { Flush, Page } from '../Page';
import { isCalm } from '../Troubles';
import { type Facts, distance, headOf, isFor, isServerSlow, name, partsOf } from './facts';

const STATES = ['queued', 'written', 'accepted', 'failed'];

export function checkStatuses(facts: Facts, head: Sent) {
  const { statuses, serial, failures, from, known } = head;
  const what = `the status of message ${serial}`;
  const ends = statuses.findIndex(({ done }) => done);
  assert.equal(ends, statuses.length - 1, `${what} did not end once`);
  assert.deepEqual(statuses.at(-1)?.pending, [], `${what} never ended`);
  statuses.forEach(({ state, confirmed, unconfirmed }, i) => {
    const before = statuses[i - 1] ?? statuses[0];
    assert(STATES.indexOf(state) >= STATES.indexOf(before.state), `${what} went back`);
    assert(
      before.confirmed.every((each) => confirmed.includes(each)) &&
        before.unconfirmed.every((each) => unconfirmed.includes(each)),
      `${what} took back a verdict`,
    );
    assert(state !== 'failed' || failures.length, `${what} failed without a report`);
    // What was presumed of a slow server may be taken back by a report.
    const isRetracted = failures.length > 0 && isServerSlow(head);
    const isServed = (part: Sent) =>
      facts.wasRead(part) ||
      (facts.world.members.some((member) => facts.has(member, part)) &&
        known.every((each) => each.hasLeft || !isFor(part, each) || facts.isFork(each)));
    assert(
      state !== 'accepted' || isRetracted || partsOf(head).every(isServed),
      `${what} says that the server has it`,
    );
  });
  const { confirmed } = statuses.at(-1)!;
  for (const identity of confirmed) {
    assert(
      facts.pagesOf(identity).some((page) => facts.hasWhole(page, head)),
      `a status confirmed ${name(head, { identity })}, which is missing`,
    );
  }
  for (const member of known) {
    const [hadItAt] = facts.wholeAt(member, head);
    const isSure =
      facts.isFullFork(from) &&
      facts.isFullFork(member) &&
      partsOf(head).every((part) => facts.hasPacket(member, part)) &&
      isCalm(
        [from, member],
        head.publishedAt - 10_000,
        hadItAt + 2000 + 4 * distance(from, member),
      );
    assert(
      !isSure || failures.length || confirmed.includes(member.identity),
      `${name(head, member)} was never confirmed`,
    );
  }
}

/** A flush resolves only once the server has read, or each addressee has, all that did not fail before. */
function checkResolved(facts: Facts, { before, calledAt, settledAt }: Flush) {
  for (const message of before) {
    const [failure] = message.failures;
    if (message.deadline || (failure && failure.at <= calledAt)) continue;
    const what = `a flush passed over message ${message.serial}`;
    const isSlow = isServerSlow(message);
    if (failure && !failure.isAccepted && failure.at > calledAt && !message.stream)
      assert(
        failure.at > settledAt! && (isSlow || facts.wasRead(message)),
        `${what}, which failed`,
      );
    if (facts.wasRead(message) || failure) continue;
    for (const member of message.known.filter((each) => isFor(message, each) && !each.hasLeft))
      assert(facts.has(member, message) || facts.hasGapAt(member, message), what);
  }
}

/** Its verdict covers what came since the last verdict, and is repeated if nothing did. */
function checkConfirmed(facts: Facts, flush: Flush, earlier: Flush[], member: Member) {
  const { identity } = member;
  const isJudged = ({ result, settledAt }: Flush) =>
    settledAt! <= flush.settledAt! &&
    [...result!.confirmed, ...result!.unconfirmed].includes(identity);
  const written = flush.before.filter(
    (each) => isFor(each, member) && each.writtenAt !== undefined,
  );
  const starts = earlier.filter(isJudged).map(({ before }) => before.at(-1)?.serial ?? -1);
  const start = starts.findLast((each) => each < (written.at(-1)?.serial ?? 0)) ?? -1;
  for (const message of written) {
    const { serial, known, failures, deadline, isOutOfLine } = message;
    if (serial <= start || !known.includes(member) || deadline || isOutOfLine) continue;
    if (failures.some(({ isAccepted }) => !isAccepted) || headOf(message).abortedAt) continue;
    assert(
      facts.pagesOf(identity).some((page) => facts.has(page, message)),
      `a flush confirmed ${name(message, member)}, which is missing`,
    );
  }
}

export function checkFlushes(facts: Facts, sender: Page) {
  const resolved: Flush[] = [];
  for (const flush of sender.flushes) {
    const { result, rejection, calledAt, settledAt, before } = flush;
    assert(result || rejection, `a flush of ${sender.identity} never settled`);
    if (!result) {
      const isAborted = sender.sent.some(({ abortedAt }) => abortedAt! >= calledAt);
      assert(
        !rejection!.isAccepted &&
          (isAborted || !isCalm([sender], before[0]?.publishedAt - ROSTER_WAIT, settledAt!)),
        `a flush of ${sender.identity} was rejected without a cause`,
      );
      continue;
    }
    checkResolved(facts, flush);
    for (const identity of result.confirmed) {
      const member = facts.pagesOf(identity).findLast(({ joinedAt }) => joinedAt <= settledAt!)!;
      checkConfirmed(facts, flush, resolved, member);
    }
    resolved.push(flush);
  }
}

// What arrived is not told as lost: each report and each gap has a cause that the model can point to.
import assert from 'node:assert/strict';
import { DataDeliveryErrorReason as Reason } from '../../../room/core/Failure';
import { ROSTER_WAIT } from '../../../room/core/limits';
import type { Gap, Heard, Member, Report, Sent } from '../Member';
import type { Page } from '../Page';
import { isCalm, longestCalm } from '../Troubles';
import { type Facts, distance, isFor, isReceipt, name, partsOf } from './facts';

/** In a small room an Ack comes within this time, and the answer to a ping too, plus the way. */
export const ACK_TIME = 2000;
/** Within this time a healthy transport counts as a receipt, also after the longest outage. */
const PRESUMPTION_TIME = 69_000;
/** A fault shows within this time: the longest wait for a fork, and a suspicion after it. */
const AFTERMATH = 70_000;

/** The report says that the server may lack it, which it must have found out by now if it has not. */
function checkDoubt(facts: Facts, head: Sent, { at }: Report) {
  const { server, members, settings } = facts.world;
  const { from, serial, publishedAt } = head;
  const what = `message ${serial} was doubted`;
  assert(!isCalm([from], publishedAt, at), `${what} though nothing befell its sender`);
  if (head.stream || !facts.wasRead(head)) return;
  const readAt = server.readAt.get(serial)!;
  // The doubt dates from the rejoin, though the report also waits for the addressees' verdicts.
  const doubtedAt = Math.min(at, ...from.connection.rejoins.filter((each) => each >= readAt));
  // While a slow fork still acks earlier packets, the server may be the slow one, so nothing is presumed.
  const isBehind = (each: Member) =>
    facts.isFullFork(each) &&
    isFor(head, each) &&
    each.leftAt >= at &&
    (facts.wholeAt(each, head)[0] ?? Infinity) > at;
  assert(
    longestCalm([from, ...members.filter(isBehind)], readAt, doubtedAt) < PRESUMPTION_TIME,
    `${what} long after it was read`,
  );
  const farthest = Math.max(...members.map((each) => distance(from, each)));
  const answeredAt = readAt + ACK_TIME + 4 * farthest;
  const canAnswer = (each: Member) => each.kind !== 'hidden' && isFor(head, each);
  assert(
    !facts.isFullFork(from) ||
      settings.isEncrypted ||
      !head.known.some(canAnswer) ||
      !isCalm(members, publishedAt - 10_000, answeredAt),
    `${what} though a peer could have vouched for it`,
  );
}

/** It names one who has it, which takes a fault before that one could say so. */
function checkNamed(facts: Facts, head: Sent, { at, isAccepted }: Report, identity: string) {
  const { from, publishedAt, stream } = head;
  const pages = facts.pagesOf(identity);
  const what = `${name(head, { identity })} was reported`;
  assert(
    !head.destinations.length || head.destinations.includes(identity),
    `${what} to a stranger`,
  );
  const isRefused = pages.some((page) => page.refused.has(stream!) || page.broken.has(stream!));
  if (isRefused) return;
  assert(
    !isAccepted || !isCalm([from, ...pages], publishedAt - AFTERMATH, at),
    `${what} though nothing befell either`,
  );
  const page = pages.find((each) => facts.hasPacket(each, partsOf(head).at(-1)!));
  if (!page || !facts.isFullFork(from) || !facts.isFullFork(page)) return;
  // A verdict is final, and its report waits for the other addressees. So a fork whose first frame
  // was held up may have been taken for a stock peer well before the report.
  const heardAt = from.connection.firstFrameAt.get(page.connection) ?? -Infinity;
  const hasOthers = head.destinations.length !== 1;
  if (hasOthers && heardAt > publishedAt && !isCalm([from, page], publishedAt, heardAt)) return;
  const [hadItAt = Infinity] = facts.wholeAt(page, head).slice(-1);
  assert(
    longestCalm([from, page], hadItAt, at) < ACK_TIME + 2 * distance(from, page) ||
      !isCalm([from, page], hadItAt, hadItAt + ACK_TIME + distance(from, page)),
    `${what} long after it arrived`,
  );
}

export function checkReports(facts: Facts, head: Sent) {
  const { serial, publishedAt, abortedAt, failures, messageId, deadline } = head;
  const from = head.from as Page;
  for (const report of failures) {
    const { reason, at, identities = [], isAccepted, isEvent } = report;
    const hasCause = {
      [Reason.Unconfirmed]: true,
      [Reason.Aborted]: abortedAt !== undefined,
      [Reason.Disconnected]: at >= from.endedAt,
      [Reason.NotPermitted]: from.mutedUntil > publishedAt,
    }[reason as number];
    assert(
      hasCause ?? !isCalm([from], publishedAt - ROSTER_WAIT, at),
      `message ${serial} failed as ${Reason[reason]} without a cause`,
    );
    if (reason !== Reason.Unconfirmed) continue;
    assert(!isAccepted || isEvent, `message ${serial} was rejected for what an addressee did`);
    const isPlainBroadcast = !head.stream && !head.destinations.length;
    assert(
      !isPlainBroadcast || !isCalm([from], publishedAt - ROSTER_WAIT, at),
      `broadcast ${serial} failed though nothing befell its sender`,
    );
    if (!isAccepted) checkDoubt(facts, head, report);
    for (const identity of identities) checkNamed(facts, head, report, identity);
  }

  // With an id, a message is repaired in full. An abort after its last write changes nothing.
  const isWithdrawn = !messageId && (deadline || failures[0]?.reason === Reason.Aborted);
  const { maxAge, isMaxAgeStrict } = facts.world.settings;
  for (const part of partsOf(head)) {
    const { rewrittenAt = -Infinity, writtenAt = -Infinity } = part;
    const lastAt = Math.max(rewrittenAt, writtenAt);
    assert(!isWithdrawn || lastAt <= abortedAt!, `message ${serial} was written after its abort`);
    assert(
      lastAt <= (isMaxAgeStrict ? part.publishedAt : writtenAt) + maxAge,
      `message ${serial} was written after it expired`,
    );
  }
}

/** `missing`: the packets for `member` that were written and are not in its log, at this place. */
function checkGapsAt(
  facts: Facts,
  member: Member,
  gaps: (Gap & Heard)[],
  missing: Sent[],
  id: string,
) {
  const pages = facts.pagesOf(id);
  const what = `${member.identity} had a gap from "${id}"`;
  // Aborts and Marks take a number too, so a receiver that loses one counts it like a message.
  const lostMarks = ({ connection }: Member) =>
    [...connection.marks].filter((n) => !member.connection.marksHeard.get(connection)?.includes(n));
  const others = pages.reduce(
    (sum, page) => sum + page.connection.aborts + lostMarks(page).length,
    0,
  );
  const count = gaps.reduce((sum, { gap = 0 }) => sum + gap, 0);
  assert(count <= missing.length + others, `${what} of ${count}, for ${missing.length} lost`);
  if (gaps.every(({ gap, isUndecryptable }) => gap && !isUndecryptable) && !member.hasLeft) {
    // One that cannot ask counts only from its first message of that sender, and never gets the key
    // to the tags of what is directed to it.
    const isCountable = ({ from, destinations, serial }: Sent) =>
      member.kind !== 'mute' ||
      (!destinations.length && facts.receipts(member, from).some((each) => each.id < serial));
    const lost = missing.filter(
      (each) =>
        !(each.stream || each.messageId || each.deadline || each.failures.length) &&
        each.known.includes(member) &&
        isCountable(each) &&
        facts.isFullFork(each.from) &&
        !each.from.hasLeft,
    );
    assert(count >= lost.length, `${what} of only ${count}, for ${lost.length} lost`);
  }
  if (missing.length || others) return;

  for (const { at } of gaps) {
    const hasReconnected = member.connection.reconnects.some((each) => each <= at);
    if (!pages.length || !pages.every((page) => facts.isFullFork(page))) {
      assert(hasReconnected || !isCalm(pages, 5000, at), `${what} without a reconnect`);
      continue;
    }
    // A fork that went without a Bye that we could hear may have had more to say.
    const wentUnheard = (page: Member) => {
      const { endedAt, isUnloaded } = page as Page;
      const until = Math.min(at, page.leftAt - 1);
      const since = page.leftAt - 2 * distance(page, member) - 1;
      const backlog = page.sent.filter(({ failures }) => failures[0]?.at >= endedAt);
      const leftUnsent = backlog.some(({ writtenAt }) => writtenAt === undefined);
      return (
        page.leftAt <= at &&
        (!page.connection.hasHungUp ||
          (isUnloaded && backlog.length > 0) ||
          leftUnsent ||
          page.connection.refusedAt >= endedAt ||
          !isCalm([page], since, until) ||
          !isCalm([member], since, at))
      );
    };
    const wasGivenUp = (page: Member) =>
      page.connection.reconnects.some((each) => each <= at) || hasReconnected;
    // Only the sender can say whose the skipped numbers were, and it gets `maxAge` to answer.
    const couldNotAnswer = (page: Member) =>
      longestCalm([page, member], at - facts.world.settings.maxAge, at) < distance(page, member);
    // Until it has its key, a receiver cannot see that the numbers before a tagged packet were for
    // others. It gives up on them if either end leaves or loses its permission meanwhile.
    const lackedKey = (page: Member) =>
      (member.connection.keyedAt.get(page.connection) ?? Infinity) >= at &&
      !isCalm([page, member], at, at + distance(page, member)) &&
      page.sent.some((each) => !isFor(each, member));
    const causes = [wentUnheard, wasGivenUp, couldNotAnswer, lackedKey];
    assert(
      causes.some((cause) => pages.some(cause)),
      `${what}, which lost nothing`,
    );
  }
}

/** A newcomer that leaves before it is told where its part begins cannot know whose the earlier numbers were. */
function isUnanchored({ world }: Facts, member: Member, { gap, at }: Gap & Heard, next: number) {
  const hasEarlier = world.messages[next]?.from.sent.some(({ serial }) => serial < next);
  return !gap && at === (member as Page).endedAt && hasEarlier;
}

export function checkGaps(facts: Facts, member: Member) {
  const { messages } = facts.world;
  for (const [identity, log] of member.heard) {
    const lacking = messages.filter(
      (each) =>
        (each.from.kind === 'hidden' ? '' : each.from.identity) === identity &&
        each.writtenAt !== undefined &&
        isFor(each, member) &&
        !facts.hasPacket(member, each),
    );
    let gaps: (Gap & Heard)[] = [];
    let after = -1;
    for (const heard of [...log, undefined]) {
      if (heard && !isReceipt(heard)) {
        if (!heard.isWholeStream) gaps.push(heard);
        else assert(member.refused.size, `${member.identity} had a gap for a stream that it read`);
      } else if (!heard || facts.isInLine(heard)) {
        const before = heard?.id ?? Infinity;
        const isHere = ({ serial, isOutOfLine }: Sent) =>
          isOutOfLine || !identity || (serial > after && serial < before);
        if (after < 0) gaps = gaps.filter((gap) => !isUnanchored(facts, member, gap, before));
        if (gaps.length) checkGapsAt(facts, member, gaps, lacking.filter(isHere), identity);
        gaps = [];
        after = before;
      }
    }
  }
}

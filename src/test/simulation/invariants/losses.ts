// What is lost is told, to the sender or to the receiver.
import assert from 'node:assert/strict';
import { DataDeliveryErrorReason } from '../../../room/core/Failure';
import { GRACE_AFTER_LOSS, REMEMBER_ABSENT, SENDER_WAIT } from '../../../room/core/limits';
import type { Member, Sent } from '../Member';
import type { Page } from '../Page';
import { isCalm, longestCalm } from '../Troubles';
import { ACK_TIME } from './alarms';
import {
  type Facts,
  distance,
  headOf,
  isFor,
  isReceipt,
  isServerSlow,
  logOf,
  name,
  partsOf,
} from './facts';

/** A report that names addressees excuses only those. A stream has one for all its packets. */
function isReportedFor({ failures, stream }: Sent, { identity }: Member) {
  return failures.some(
    ({ reason, identities }) =>
      stream ||
      reason !== DataDeliveryErrorReason.Unconfirmed ||
      !identities?.length ||
      identities.includes(identity),
  );
}

/** Whether the sender had had a frame of this very page by then. */
const knewFork = (facts: Facts, { from }: Sent, member: Member, at: number) =>
  facts.isFullFork(from) &&
  facts.isFullFork(member) &&
  (from.connection.firstFrameAt.get(member.connection) ?? Infinity) < at;

/** The limits of the promise, for a packet that the server read and `member` did not get. */
function isExcused(facts: Facts, message: Sent, member: Member) {
  const { server, settings } = facts.world;
  const { from, serial, writtenAt, stream } = message;
  const acceptedIn = server.acceptedIn.get(serial)!;
  const isAheadOfRoster =
    acceptedIn !== message.roomId &&
    writtenAt! < (member.connection.enteredAt.get(acceptedIn) ?? Infinity);
  const isRefused = member.refused.has(stream!);
  if (!facts.isFork(member) || !facts.isFork(from)) {
    const readAt = server.readAt.get(serial)!;
    const isItsOwnLoss = !isCalm([member], message.publishedAt, readAt + distance(from, member));
    return !isAheadOfRoster && (isItsOwnLoss || (!!stream && member.kind !== 'agent'));
  }
  const ids = facts.receipts(member, from).map(({ id }) => id);
  const heardLater = ids.some((id) => id > serial);
  // A status waits only so long for one that is new, gone or far behind, but then it says so.
  const { statuses } = headOf(message);
  const patience = Math.max(GRACE_AFTER_LOSS, settings.maxAge) - distance(from, member);
  const refusedAt = member.refused.get(stream!)!;
  // A rejoin makes it new or gone only between the write and the Ack that tells of the refusal.
  const isDuringStream = (at: number) =>
    longestCalm([member], at, writtenAt!) < 1 &&
    longestCalm([member], refusedAt, at) < ACK_TIME + distance(from, member);
  const isCutOff = longestCalm([member, from], refusedAt, writtenAt! + patience) < 1;
  const isUnheard =
    !knewFork(facts, message, member, writtenAt!) ||
    member.connection.rejoins.some(isDuringStream) ||
    isCutOff;
  // Without a status, nothing tells of a refusal that stays unheard for all that time.
  if (isRefused && isCutOff && !statuses.length) return true;
  if (isRefused && isUnheard && statuses.at(-1)?.unconfirmed.includes(member.identity)) return true;
  if (isRefused) return !facts.isFullFork(from) || !facts.isFullFork(member) || from.hasLeft;
  // One that cannot ask learns of a hole only between two packets that it can read.
  if (member.kind === 'mute')
    return !ids.some((id) => id < serial) || !heardLater || message.destinations.length > 0;
  if (heardLater) return false;
  if (from.kind === 'mute') return true;
  // A drain asks the forks that it knows to be there, about what it still has.
  const { drainedAt = Infinity } = from as Page;
  const wasAsked =
    drainedAt < writtenAt! + Math.min(GRACE_AFTER_LOSS, settings.maxAge - settings.drainTimeout) &&
    member.connection.sentLeaveAt < 0 &&
    from.connection.roster.has(member.identity) &&
    knewFork(facts, message, member, drainedAt);
  return from.hasLeft && !wasAsked;
}

/** A broadcast is not for one who was outside the room, and whom its sender had seen go. */
const wasAway = ({ destinations, listedAtWrite }: Sent, member: Member) =>
  !destinations.length && listedAtWrite?.includes(member.identity) === false;

function checkStayer(facts: Facts, head: Sent, member: Member) {
  const missing = partsOf(head).find((part) => !facts.has(member, part));
  if (!missing || (head.stream && facts.isFork(member) && member.broken.has(head.stream))) return;
  const { from, publishedAt } = missing;
  const what = name(missing, member);
  const isTold = facts.hasGapAt(member, missing);
  if ((from as Page).isUnloaded && facts.isFullFork(from) && facts.isFullFork(member)) {
    // Its reports die with it, so a receiver of the start of a burst must be told of the rest.
    const last = facts.world.messages[facts.receipts(member, from).at(-1)?.id ?? -1];
    // What follows a tip or a probe is a new burst.
    const tippedAt = member.connection.tippedAt.get(from.connection) ?? -Infinity;
    const isCutShort =
      last?.publishedAt === publishedAt &&
      last.serial < missing.serial &&
      tippedAt < member.connection.arrivals.get(last.serial)!.at;
    const isLate = head.failures.every(({ at }) => at >= (from as Page).endedAt);
    const listed = facts.world.connectionOf.get(member.connection.roster.get(from.identity)!);
    const isMissed = listed !== from.connection;
    assert(
      isTold || !isCutShort || !isLate || !isMissed || head.stream,
      `${what} was lost in an unload`,
    );
  }
  if (isTold || isReportedFor(head, member)) return;
  // A message has one report, which may come while a slow server is presumed to have read it.
  if (isServerSlow(head) && !facts.isFullFork(from) && head.failures[0]?.isAccepted) return;
  const isKnown = head.known.includes(member);
  // A report cannot name a newcomer that was not announced yet, unless a rejoin's list brings it.
  const { roomId, isOld } = facts.world.server;
  const isUnlisted = from.hasLeft || isOld || roomId !== head.roomId;
  const isNeverNamed = !from.connection.introduced.has(member.identity);
  const isNewcomer = !isKnown && (isNeverNamed || publishedAt < member.joinedAt + SENDER_WAIT);
  // One that was seen to leave for a rejoin is a newcomer again, unless it is known as a fork.
  // A restart may swallow the announcement of its return.
  const { sentLeaveAt, enteredAt, activatedAt } = member.connection;
  const backAt = Math.max(
    sentLeaveAt,
    enteredAt.get(head.roomId) ?? -Infinity,
    activatedAt <= publishedAt ? activatedAt : -Infinity,
  );
  const decidedAt = roomId === head.roomId ? head.failures[0]?.at : publishedAt;
  const isReturning =
    !knewFork(facts, head, member, publishedAt) &&
    wasAway(head, member) &&
    decidedAt < backAt + SENDER_WAIT;
  if ((isNewcomer || isReturning) && isUnlisted && head.failures.length) return;
  // One that rejoined before the sender was told of its SID counts as having joined only then.
  const { joins } = member.connection;
  const join = joins.findLast(({ at }) => at <= publishedAt) ?? joins[0];
  const wasUnannounced = join !== joins.at(-1) && !from.connection.introducedSids.has(join.sid);
  if ((isNewcomer || isReturning) && wasUnannounced) return;
  // Only between forks is a broadcast meant for one that left for a rejoin before it was written.
  const isForkPair = facts.isFork(from) && facts.isFork(member);
  const leftMeanwhile = member.connection.rejoins.some(
    (at) => at >= head.publishedAt && at <= head.writtenAt!,
  );
  const isOut = !head.present.includes(member) || (!isForkPair && leftMeanwhile);
  assert(
    facts.wasRead(missing)
      ? !isKnown || isExcused(facts, missing, member)
      : wasAway(head, member) && isOut,
    `${what} was lost in silence`,
  );
}

/** What was directed to a fork that then went is reported, unless its next page has it. */
function checkLeaver(facts: Facts, head: Sent, member: Member) {
  const { from, destinations, writtenAt = Infinity } = head;
  if (!destinations.length || from.hasLeft || !knewFork(facts, head, member, writtenAt)) return;
  if (writtenAt > member.leftAt + REMEMBER_ABSENT) return;
  const isAnswered = (page: Member) =>
    facts.hasWhole(page, head) ||
    page.broken.has(head.stream!) ||
    partsOf(head).some((part) => facts.hasGapAt(page, part));
  const isSuperseded = facts
    .pagesOf(member.identity)
    .some((page) => page.joinedAt > member.joinedAt && page.joinedAt <= writtenAt);
  assert(
    isReportedFor(head, member) || isSuperseded || facts.pagesOf(member.identity).some(isAnswered),
    `${name(head, member)} died with it in silence`,
  );
}

/** A stock reader that hears of our rejoin ends with an error, which only we can know the cause of. */
function checkStockReader(facts: Facts, head: Sent, member: Member) {
  const { from, stream, failures, writtenAt } = head;
  if (member.kind !== 'stock' || !member.broken.has(stream!) || failures.length) return;
  const closedAt = stream!.at(-1)!.writtenAt!;
  assert(
    !from.connection.rejoins.some((at) => at > writtenAt! && at < closedAt) ||
      !head.listedAtWrite!.includes(member.identity) ||
      !isCalm([member], writtenAt!, closedAt),
    `${name(head, member)} broke in silence`,
  );
}

export function checkLosses(facts: Facts, head: Sent) {
  const { serial, released, failures, known, present, deadline, publishedAt, from } = head;
  assert(released || failures.length, `message ${serial} never settled`);
  failures.slice(1).forEach(({ identities = [] }, i) => {
    const named = failures.slice(0, i + 1).flatMap((earlier) => earlier.identities ?? []);
    const isNews = !identities.length || identities.some((each) => !named.includes(each));
    assert(head.stream && failures[i].isAccepted && isNews, `message ${serial} was reported twice`);
  });
  for (const member of new Set([...known, ...present])) {
    if (!isFor(head, member) || member.kind === 'hidden') continue;
    if (deadline) {
      // Its caller learns of a loss by the timeout, but a request must not be lost without a cause.
      const isSure =
        head.abortedAt! > publishedAt + 4 * distance(from, member) + 500 &&
        isCalm([from, member], publishedAt - 10_000, deadline);
      assert(!isSure || facts.has(member, head), `${name(head, member)} never started`);
    } else if (member.hasLeft) {
      checkLeaver(facts, head, member);
    } else {
      checkStayer(facts, head, member);
      checkStockReader(facts, head, member);
    }
  }
}

/** What a sender without repair published while a fork reconnected is a gap, if that can be seen. */
export function checkStockLosses(facts: Facts, message: Sent) {
  const { world } = facts;
  const { from, serial, seat } = message;
  const readAt = world.server.readAt.get(serial);
  if (readAt === undefined || message.isOnBehalf || message.stream) return;
  for (const member of world.members) {
    if (!facts.isFullFork(member) || member.hasLeft || world.shed.has(member)) continue;
    if (!isFor(message, member) || facts.has(member, message)) continue;
    const log = logOf(member, from);
    const heard = facts.receipts(member, from);
    const goesOn = heard.some(({ id }) => id > serial && world.messages[id].seat === seat);
    const isVisible = {
      agent: goesOn || !seat?.isClosed,
      stock: goesOn,
      hidden: member.connection.rejoins.some((at) => at <= readAt) && !isSeated(message, member),
      backend: !isSeated(message, member),
    }[from.kind as string];
    // A request may pass chat that waits for an agent.
    const wasHeard = heard.some(({ id }) => id < serial && world.server.readAt.get(id)! <= readAt);
    if (!isVisible || !wasHeard) continue;
    assert(
      log.some((each) => !isReceipt(each) && each.at >= readAt),
      `${name(message, member)} went by in silence`,
    );
  }
}

const isSeated = (message: Sent, member: Member) => headOf(message).present.includes(member);

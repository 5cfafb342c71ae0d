import assert from 'node:assert/strict';
import { DataDeliveryErrorReason } from '../../room/core/Failure';
import { GRACE_AFTER_LOSS } from '../../room/core/limits';
import type { Member, Sent } from './Member';
import { Page } from './Page';
import type { World } from './World';

const isFor = (message: Sent, member: Member) =>
  member.identity !== message.from.identity &&
  (!message.destinations.length || message.destinations.includes(member.identity));

const heardFrom = (member: Member, sender: Member) => member.heard.get(sender.identity) ?? [];

const isSame = (a: Sent, b: Sent) => a === b || (!!a.messageId && a.messageId === b.messageId);

const has = (world: World, member: Member, message: Sent) =>
  heardFrom(member, message.from).some(
    (heard) => 'id' in heard && isSame(world.messages[heard.id], message),
  );

const name = (message: Sent, { identity }: { identity: string }) =>
  `message ${message.serial} from ${message.from.identity} to ${identity}`;

const speaks = (world: World, { kind }: Member) =>
  !world.server.isOld && (kind === 'fork' || kind === 'mute');

function checkWhatArrived(world: World, member: Member) {
  for (const log of member.heard.values()) {
    const seen = new Set<unknown>();
    let previous = -1;
    for (const heard of log) {
      if (!('id' in heard)) continue;
      const message = world.messages[heard.id];
      const what = name(message, member);
      const dropsRepeats = speaks(world, member) && speaks(world, message.from);
      const key = (dropsRepeats && message.messageId) || message;
      assert(!seen.has(key), `${what} arrived twice`);
      assert(heard.id > previous, `${what} arrived out of order`);
      assert(isFor(message, member), `${what} was not meant for it`);
      assert(
        !heard.isRepair || message.writtenAt! >= member.joinedAt,
        `${what} is from before it joined`,
      );
      assert(
        message.failures.every(({ hasLeft }) => hasLeft),
        `${what} arrived although it was said never to have left`,
      );
      seen.add(key);
      previous = heard.id;
    }
  }
}

/** Whether a gap was reported at the place where `message` is missing. */
function hasGapAt(member: Member, message: Sent) {
  let isInGap = false;
  for (const heard of heardFrom(member, message.from)) {
    if (!('id' in heard)) isInGap = true;
    else if (heard.id > message.serial) break;
    else isInGap = false;
  }
  return isInGap;
}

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

/** The limits of the promise, for a message that the server accepted and `member` did not get. */
function isExcused(world: World, message: Sent, member: Member) {
  const acceptedIn = world.server.acceptedIn.get(message.serial);
  if (acceptedIn === undefined) return false;
  const { from, serial, writtenAt } = message;
  const isAheadOfRoster =
    acceptedIn !== message.roomId &&
    writtenAt! < (member.connection.enteredAt.get(acceptedIn) ?? Infinity);
  if (!speaks(world, member) || !speaks(world, from)) return !isAheadOfRoster;
  const ids = heardFrom(member, from).flatMap((heard) =>
    'id' in heard && world.messages[heard.id].from === from ? [heard.id] : [],
  );
  const heardLater = ids.some((id) => id > serial);
  // One that cannot ask learns of a hole only between two packets that it can read.
  if (member.kind === 'mute')
    return !ids.some((id) => id < serial) || !heardLater || message.destinations.length > 0;
  if (heardLater) return false;
  if (from.kind === 'mute') return true;
  // A drain asks the forks that it still expects, about what it still has.
  const { drainedAt } = from as Page;
  const wasAsked =
    drainedAt !== undefined &&
    drainedAt <
      writtenAt! +
        Math.min(GRACE_AFTER_LOSS, world.settings.maxAge - world.settings.drainTimeout) &&
    member.connection.sentLeaveAt < 0 &&
    (from as Page).session.roster.find(member.identity)?.epoch;
  return from.hasLeft && !wasAsked;
}

/** A broadcast is not for one who had left when it was written, unless known to be a fork. */
function wasAway({ from, destinations, listedAtWrite }: Sent, { identity }: Member) {
  const isKnownFork = (from as Page).session.roster.find(identity)?.epoch;
  return !destinations.length && listedAtWrite?.includes(identity) === false && !isKnownFork;
}

function checkWhatWasSent(world: World, message: Sent) {
  assert(message.released || message.failures.length, `message ${message.serial} never settled`);
  assert(message.failures.length <= 1, `message ${message.serial} was reported twice`);
  for (const member of message.known) {
    if (member.hasLeft || !isFor(message, member) || has(world, member, message)) continue;
    assert(
      isReportedFor(message, member) ||
        hasGapAt(member, message) ||
        (!world.server.acceptedIn.has(message.serial) && wasAway(message, member)) ||
        isExcused(world, message, member),
      `${name(message, member)} was lost in silence`,
    );
  }
}

function checkStatuses(world: World, message: Sent) {
  const { statuses, serial, failures } = message;
  const what = `the status of message ${serial}`;
  const parts = message.stream ?? [message];
  const order = ['queued', 'written', 'accepted', 'failed'];
  assert.equal(
    statuses.findIndex(({ done }) => done),
    statuses.length - 1,
    `${what} did not end once`,
  );
  assert.deepEqual(statuses.at(-1)?.pending, [], `${what} never ended`);
  statuses.forEach(({ state, confirmed, unconfirmed }, i) => {
    const before = statuses[i - 1] ?? statuses[0];
    assert(order.indexOf(state) >= order.indexOf(before.state), `${what} went back`);
    assert(
      before.confirmed.every((each) => confirmed.includes(each)) &&
        before.unconfirmed.every((each) => unconfirmed.includes(each)),
      `${what} took back a verdict`,
    );
    assert(state !== 'failed' || failures.length, `${what} failed without a report`);
    for (const part of parts) {
      const holders = world.members.filter((member) => has(world, member, part));
      const isServed = world.server.acceptedIn.has(part.serial) || holders.length > 0;
      assert(
        state !== 'accepted' || isServed || failures.length,
        `${what} says that the server has it`,
      );
      for (const identity of confirmed) {
        assert(
          holders.some((member) => member.identity === identity && !member.broken.has(parts)),
          `a status confirmed ${name(part, { identity })}, which is missing`,
        );
      }
    }
  });
}

function checkFlushes(world: World, sender: Page) {
  let judged = 0;
  for (const { before, result, isRejected } of sender.flushes) {
    assert(result || isRejected, `a flush of ${sender.identity} never settled`);
    for (const message of result ? before.slice(judged) : []) {
      if (message.failures.length) continue;
      const isServed = world.server.acceptedIn.has(message.serial);
      for (const member of message.known.filter((each) => isFor(message, each) && !each.hasLeft)) {
        const hasIt = has(world, member, message);
        assert(
          isServed || hasIt || hasGapAt(member, message),
          `a flush passed over ${name(message, member)}`,
        );
        assert(
          !result!.confirmed.includes(member.identity) || hasIt,
          `a flush confirmed ${name(message, member)}, which is missing`,
        );
      }
    }
    if (result) judged = before.length;
  }
}

function checkMemory({ session, rules, identity }: Page) {
  const { queued, queuedBytes, retainedBytes } = session.stats();
  const held = rules.receiver.held.bytes + session['intake'].bytes + session['handover'].bytes;
  const calls = session['calls'].live.size;
  assert.deepEqual(
    [queued, queuedBytes, retainedBytes, held, calls],
    [0, 0, 0, 0, 0],
    `${identity} holds on to memory`,
  );
}

/** Once, in order, to those entitled, or somebody is told. Holds for a room that has gone quiet. */
export function checkPromise(world: World) {
  for (const member of world.members) {
    checkWhatArrived(world, member);
    if (!(member instanceof Page)) continue;
    checkFlushes(world, member);
    checkMemory(member);
    member.sent.forEach((message) => checkWhatWasSent(world, message));
    member.sent.forEach((message) => message.isTracked && checkStatuses(world, message));
  }
}

/** Everything arrived, and nobody was told otherwise. */
export function checkNothingLost(world: World) {
  for (const message of world.messages) {
    assert.deepEqual(message.failures, [], `message ${message.serial} was reported`);
    for (const member of message.known.filter((each) => isFor(message, each))) {
      assert(has(world, member, message), `${name(message, member)} is missing`);
      const isTicked = message.statuses.at(-1)?.confirmed.includes(member.identity) ?? true;
      assert(isTicked, `${name(message, member)} was never confirmed`);
    }
  }
  for (const member of world.members) {
    const gaps = [...member.heard.values()].flat().filter((heard) => !('id' in heard));
    assert.deepEqual(gaps, [], `${member.identity} reported a gap`);
  }
}

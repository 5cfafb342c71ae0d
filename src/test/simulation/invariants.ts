import assert from 'node:assert/strict';
import { MAX_RETAINED_BYTES } from '../../room/delivery/limits';
import { DataDeliveryErrorReason } from '../../room/delivery/types';
import type { Page, Sent } from './Page';
import type { World } from './World';

const isFor = (message: Sent, page: Page) =>
  page.identity !== message.from.identity &&
  (!message.destinations.length || message.destinations.includes(page.identity));

const heardFrom = (page: Page, sender: Page) => page.heard.get(sender.identity) ?? [];

const has = (page: Page, message: Sent) =>
  heardFrom(page, message.from).some((heard) => 'id' in heard && heard.id === message.serial);

const name = (message: Sent, page: Page) =>
  `message ${message.serial} from ${message.from.identity} to ${page.identity}`;

function checkWhatArrived(world: World, page: Page) {
  for (const log of page.heard.values()) {
    let previous = -1;
    for (const heard of log) {
      if (!('id' in heard)) continue;
      const message = world.messages[heard.id];
      const what = name(message, page);
      assert(heard.id !== previous, `${what} arrived twice`);
      assert(heard.id > previous, `${what} arrived out of order`);
      assert(isFor(message, page), `${what} was not meant for it`);
      assert(
        !heard.isRepair || message.writtenAt! >= page.joinedAt,
        `${what} is from before it joined`,
      );
      assert(
        message.failures.every(({ reason }) => reason === DataDeliveryErrorReason.Unconfirmed),
        `${what} arrived although it was said never to have left`,
      );
      previous = heard.id;
    }
  }
}

/** Whether a gap was reported at the place where `message` is missing. */
function hasGapAt(page: Page, message: Sent) {
  let isInGap = false;
  for (const heard of heardFrom(page, message.from)) {
    if (!('id' in heard)) isInGap = true;
    else if (heard.id > message.serial) break;
    else isInGap = false;
  }
  return isInGap;
}

/** The limits of the promise, for a message that the server accepted and `page` did not get. */
function isExcused(world: World, message: Sent, page: Page) {
  const acceptedIn = world.server.acceptedIn.get(message.serial);
  if (acceptedIn === undefined) return false;
  const { from } = message;
  const isAheadOfRoster =
    acceptedIn !== message.roomId &&
    message.writtenAt! < (page.enteredAt.get(acceptedIn) ?? Infinity);
  if (page.kind === 'stock' || from.kind === 'stock') return !isAheadOfRoster;
  const log = heardFrom(page, from);
  const isSame = (id: number) => world.messages[id].from === from;
  const heardLater = log.some(
    (heard) => 'id' in heard && heard.id > message.serial && isSame(heard.id),
  );
  const heardEarlier = log.some(
    (heard) => 'id' in heard && heard.id < message.serial && isSame(heard.id),
  );
  // One that cannot ask learns of a hole only between two packets that it can read.
  if (page.kind === 'mute') return !heardEarlier || !heardLater || message.destinations.length > 0;
  return from.hasLeft && !heardLater;
}

function checkWhatWasSent(world: World, message: Sent) {
  assert(message.released || message.failures.length, `message ${message.serial} never settled`);
  assert(message.failures.length <= 1, `message ${message.serial} was reported twice`);
  if (message.failures.length) return;
  for (const page of message.known) {
    if (page.hasLeft || !isFor(message, page) || has(page, message)) continue;
    assert(
      hasGapAt(page, message) || isExcused(world, message, page),
      `${name(message, page)} was lost in silence`,
    );
  }
}

function checkFlushes(world: World, sender: Page) {
  let judged = 0;
  for (const { before, result } of sender.flushes) {
    assert(result || sender.hasLeft, `a flush of ${sender.identity} never settled`);
    for (const message of result ? before.slice(judged) : []) {
      if (message.failures.length) continue;
      const isServed = world.server.acceptedIn.has(message.serial);
      for (const page of message.known.filter((each) => isFor(message, each) && !each.hasLeft)) {
        assert(isServed || has(page, message), `a flush passed over ${name(message, page)}`);
        assert(
          !result!.confirmed.includes(page.identity) || has(page, message),
          `a flush confirmed ${name(message, page)}, which is missing`,
        );
      }
    }
    judged = before.length;
  }
}

function checkMemory({ delivery, identity, peakRetainedBytes }: Page) {
  assert(peakRetainedBytes <= MAX_RETAINED_BYTES, `${identity} retained too much`);
  const { queued, queuedBytes } = delivery.stats;
  const held = {
    queued,
    queuedBytes,
    retained: delivery.history.packets.bytes,
    held: delivery.inboxes.held.total,
  };
  assert.deepEqual(
    held,
    { queued: 0, queuedBytes: 0, retained: 0, held: 0 },
    `${identity} holds on to memory`,
  );
}

/** Once, in order, to those entitled, or somebody is told. Holds for a room that has gone quiet. */
export function checkPromise(world: World) {
  for (const page of world.pages) {
    checkWhatArrived(world, page);
    checkFlushes(world, page);
    checkMemory(page);
  }
  world.messages.forEach((message) => checkWhatWasSent(world, message));
}

/** Everything arrived, and nobody was told otherwise. */
export function checkNothingLost(world: World) {
  for (const message of world.messages) {
    assert.deepEqual(message.failures, [], `message ${message.serial} was reported`);
    for (const page of message.known) {
      assert(!isFor(message, page) || has(page, message), `${name(message, page)} is missing`);
    }
  }
  for (const page of world.pages) {
    const gaps = [...page.heard.values()].flat().filter((heard) => !('id' in heard));
    assert.deepEqual(gaps, [], `${page.identity} reported a gap`);
  }
}

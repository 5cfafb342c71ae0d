import assert from 'node:assert/strict';
import { Page } from '../Page';
import type { World } from '../World';
import { checkGaps, checkReports } from './alarms';
import { checkArrivals } from './arrivals';
import { Facts, headOf, isFor, isReceipt, name } from './facts';
import { checkLosses, checkStockLosses } from './losses';
import { checkFlushes, checkStatuses } from './verdicts';

function checkMemory({ session, rules, identity }: Page) {
  const { queued, queuedBytes, retainedBytes } = session.stats();
  const held =
    rules.receiver.held.bytes + session['receiveQueue'].bytes + session['dispatcher'].bytes;
  const calls = session['calls'].live.size + session['calls'].identified.size;
  assert.deepEqual(
    [queued, queuedBytes, retainedBytes, held, calls, rules.watches.count],
    [0, 0, 0, 0, 0, 0],
    `${identity} holds on to memory`,
  );
}

/** Once, in order, to those entitled, or somebody is told. Holds for a room that has gone quiet. */
export function checkPromise(world: World) {
  const facts = new Facts(world);
  world.members.forEach((member) => checkArrivals(facts, member));
  world.messages.forEach((message) => checkStockLosses(facts, message));
  for (const page of world.members.filter((member) => member instanceof Page)) {
    for (const head of page.sent.filter((message) => message === headOf(message))) {
      checkLosses(facts, head);
      checkReports(facts, head);
      if (head.isTracked) checkStatuses(facts, head);
    }
    checkFlushes(facts, page);
    checkGaps(facts, page);
    checkMemory(page);
  }
}

/** Everything arrived, and nobody was told otherwise. */
export function checkNothingLost(world: World) {
  const facts = new Facts(world);
  for (const message of world.messages) {
    assert.deepEqual(message.failures, [], `message ${message.serial} was reported`);
    for (const member of message.known.filter((each) => isFor(message, each))) {
      assert(facts.has(member, message), `${name(message, member)} is missing`);
      const isTicked = message.statuses.at(-1)?.confirmed.includes(member.identity) ?? true;
      assert(isTicked, `${name(message, member)} was never confirmed`);
    }
  }
  for (const member of world.members) {
    const gaps = [...member.heard.values()].flat().filter((heard) => !isReceipt(heard));
    assert.deepEqual(gaps, [], `${member.identity} reported a gap`);
  }
}

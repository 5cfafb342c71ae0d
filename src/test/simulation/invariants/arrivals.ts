// What an app is given: once, in order, only its own, with a name, and never too late.
import assert from 'node:assert/strict';
import { Role } from '../../../room/core/Message';
import { MAX_HELD_BYTES_PER_SENDER, SENDER_WAIT } from '../../../room/core/limits';
import type { Heard, Member, Receipt, Sent } from '../Member';
import type { Page } from '../Page';
import { isCalm } from '../Troubles';
import { type Facts, headOf, isFor, isReceipt, name } from './facts';

/** The bytes of `message` and of its sender's later ones that had reached `member` by then. */
function backlogAt({ connection }: Member, { from, serial }: Sent, at: number) {
  return from.sent
    .filter((each) => each.serial >= serial)
    .flatMap((each) => connection.arrivals.get(each.serial) ?? [])
    .reduce((sum, arrival) => sum + (arrival.at <= at ? arrival.bytes : 0), 0);
}

function checkName({ world }: Facts, member: Member, message: Sent, heard: Heard & Receipt) {
  const { from, isChat, isOnBehalf, writtenAt } = message;
  if (heard.isNamed || isOnBehalf || world.server.isOld) return;
  if (member.kind === 'agent') {
    // It drops such chat. Our wait for the server's word is over if we lose signalling meanwhile.
    const isHeld = isChat && from.kind !== 'hidden' && isCalm([member], from.joinedAt, heard.at);
    assert(
      !isHeld || !isCalm([from], writtenAt!, heard.at),
      `${name(message, member)} had no name`,
    );
    return;
  }
  const sids = [...world.connectionOf].filter(([, each]) => each === from.connection);
  const waitedSince = sids.map(([sid]) => member.connection.firstHeardAt.get(sid) ?? Infinity);
  const gaveUpAt = Math.min(Math.min(...waitedSince) + SENDER_WAIT, (member as Page).endedAt);
  // A message stops waiting for its sender's name once too much is held behind it.
  assert(
    heard.at >= gaveUpAt - 1 || backlogAt(member, message, heard.at) > MAX_HELD_BYTES_PER_SENDER,
    `${name(message, member)} had no name`,
  );
}

/** A reader that ends without an error has every chunk, unless a stock reader's own link lost one. */
function checkReader(facts: Facts, member: Member, trailer: Sent) {
  const { stream, part, from } = trailer;
  for (const chunk of stream!.filter((each) => each.part!.streamId === part!.streamId)) {
    const isKnowable = facts.isFullFork(from) && facts.isFullFork(member);
    const isTold = !facts.isFork(member) && trailer.failures.length > 0;
    assert(
      facts.hasPacket(member, chunk) || (!isKnowable && (facts.wasRead(chunk) || isTold)),
      `a stream looked complete without ${name(chunk, member)}`,
    );
  }
}

export function checkArrivals(facts: Facts, member: Member) {
  const { messages } = facts.world;
  const seen = new Set<Sent>();
  for (const [identity, log] of member.heard) {
    const previous = new Map<unknown, number>();
    for (const heard of log.filter(isReceipt)) {
      const message = messages[heard.id];
      const { from, failures, deadline = Infinity, part, writtenAt } = message;
      const what = name(message, member);
      const isBetweenForks = facts.isFullFork(from) && facts.isFork(member);
      const isRepeat = isBetweenForks && facts.wholeAt(member, message).length > 1;
      assert(!seen.has(message) && !isRepeat, `${what} arrived twice`);
      seen.add(message);

      const line = facts.isInLine(heard) ? identity || from : (part?.streamId ?? message);
      assert(heard.id > (previous.get(line) ?? -1), `${what} arrived out of order`);
      previous.set(line, heard.id);

      assert(isFor(message, member), `${what} was not meant for it`);
      assert(!heard.isRepair || writtenAt! >= member.joinedAt, `${what} is from before it joined`);
      assert(
        failures.every(({ hasLeft }) => hasLeft),
        `${what} arrived although it was said never to have left`,
      );
      // A request can be timed only for a callee that its caller has heard or been told of.
      const isTimed =
        message.listedAtWrite?.includes(member.identity) ||
        from.connection.firstFrameAt.get(member.connection)! < writtenAt!;
      assert(
        heard.at <= deadline || !isTimed || !isBetweenForks || !facts.isFullFork(member),
        `${what} started after its deadline`,
      );
      if (identity) checkName(facts, member, message, heard);
      if (part?.role === Role.Trailer && member.kind !== 'agent')
        checkReader(facts, member, message);
    }
  }
  for (const stream of (member as Page).readers?.open.values() ?? []) {
    const { from } = headOf(stream[0]);
    const isOpen = [...(from as Page).writers].some(({ first }) => first === stream[0]);
    assert(
      member.hasLeft || isOpen || !facts.isFullFork(from) || !facts.isFullFork(member),
      `the reader of ${name(stream[0], member)} waits for ever`,
    );
  }
}

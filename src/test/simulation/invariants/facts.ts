// What the model knows of a room that has gone quiet. Nothing here asks the code under test.
import { Role } from '../../../room/core/Message';
import type { Heard, Member, Receipt, Sent } from '../Member';
import type { World } from '../World';

export const isFor = (message: Sent, member: Member) =>
  member.identity !== message.from.identity &&
  (!message.destinations.length || message.destinations.includes(member.identity));

export const name = (message: Sent, { identity }: { identity: string }) =>
  `message ${message.serial} from ${message.from.identity} to ${identity}`;

/** The packet that stands for its whole message, and all the packets of that. */
export const headOf = (message: Sent) => message.stream?.[0] ?? message;
export const partsOf = (message: Sent) => message.stream ?? [message];

/** The same for two tries at one message. */
export function keyOf(message: Sent) {
  const head = headOf(message);
  return head.messageId ? `${head.from.identity} ${head.messageId} ${head.content}` : head;
}

export const logOf = (member: Member, { kind, identity }: Member) =>
  member.heard.get(kind === 'hidden' ? '' : identity) ?? [];

export const isReceipt = (heard: Heard): heard is Heard & Receipt => 'id' in heard;

export const isServerSlow = ({ seat }: Sent) => !!seat && seat.unread.rate < Infinity;

/** One way, from one to the other. */
export const distance = (a: Member, b: Member) => a.connection.latency + b.connection.latency;

export class Facts {
  /** By member: when its app got each packet, and the end of each message that it got whole. */
  private readonly packets = new Map<Member, Map<Sent, number>>();

  private readonly wholes = new Map<Member, Map<unknown, number[]>>();

  constructor(readonly world: World) {
    for (const member of world.members) {
      const receipts = [...member.heard.values()].flat().filter(isReceipt);
      const packets = new Map(receipts.map(({ id, at }) => [world.messages[id], at]));
      const wholes = new Map<unknown, number[]>();
      for (const head of packets.keys()) {
        const parts = partsOf(head);
        if (head !== parts[0] || !parts.every((part) => packets.has(part))) continue;
        const trailers = parts.filter(({ part }) => part?.role === Role.Trailer);
        if (trailers.length < (head.streams ?? 0)) continue;
        wholes.set(keyOf(head), [...(wholes.get(keyOf(head)) ?? []), packets.get(parts.at(-1)!)!]);
      }
      this.packets.set(member, packets);
      this.wholes.set(member, wholes);
    }
  }

  /** Whether it puts frames on what it writes, and reads those of others. */
  isFork({ kind }: Member) {
    return !this.world.server.isOld && (kind === 'fork' || kind === 'mute');
  }

  /** Whether it could always ask and answer, too. */
  isFullFork(member: Member) {
    return this.isFork(member) && member.kind === 'fork';
  }

  /** Each time that its app came to have all of the message, from any try. */
  wholeAt(member: Member, message: Sent) {
    return this.wholes.get(member)!.get(keyOf(message)) ?? [];
  }

  hasWhole(member: Member, message: Sent) {
    return this.wholeAt(member, message).length > 0;
  }

  hasPacket(member: Member, message: Sent) {
    return this.packets.get(member)!.has(message);
  }

  has(member: Member, message: Sent) {
    return this.hasPacket(member, message) || this.hasWhole(member, message);
  }

  /** Every page that has held this identity. */
  pagesOf(identity: string) {
    return this.world.members.filter((member) => member.identity === identity);
  }

  wasRead(message: Sent) {
    return this.world.server.readAt.has(message.serial);
  }

  /** Whether its place in a log says where it was in its sender's line. */
  isInLine({ id, hasWaited }: Receipt) {
    const { isOutOfLine, isOnBehalf } = this.world.messages[id];
    return !hasWaited && !isOutOfLine && !isOnBehalf;
  }

  /** The packets of this very page that `member` got. */
  receipts(member: Member, from: Member) {
    const { messages } = this.world;
    return logOf(member, from)
      .filter(isReceipt)
      .filter((heard) => messages[heard.id].from === from && this.isInLine(heard));
  }

  /** Whether a gap was reported at the place where `message` is missing. */
  hasGapAt(member: Member, message: Sent) {
    const log = logOf(member, message.from);
    const isLoose = (heard: Heard) =>
      !isReceipt(heard) && (message.isOutOfLine || (message.stream && heard.isWholeStream));
    const since = message.writtenAt ?? message.publishedAt;
    let isInGap = false;
    for (const heard of log) {
      if (!isReceipt(heard)) isInGap ||= !heard.isWholeStream && heard.at >= since;
      else if (!this.isInLine(heard)) continue;
      else if (heard.id > message.serial) break;
      else isInGap = false;
    }
    return isInGap || log.some((heard) => isLoose(heard) && heard.at >= since);
  }
}

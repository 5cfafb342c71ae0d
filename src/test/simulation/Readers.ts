import { Role } from '../../room/core/Message';
import { Readiness } from '../../room/session/ports';
import type { Member, Sent } from './Member';
import type { World } from './World';
import type { Packet } from './packet';

/** An app's side of streams, with upstream's rules on which packets get to a reader. */
export class Readers {
  hasHandler = true;

  maxOpen = 500;

  /** By stream id. */
  readonly open = new Map<string, Sent[]>();

  /** The ids of the streams that came while there was no handler. */
  readonly late = new Set<string | undefined>();

  constructor(
    private readonly world: World,
    private readonly member: Member,
  ) {}

  readiness({ role, streamId, id }: Packet) {
    if (role === Role.Whole) return Readiness.Now;
    if (role !== Role.Header) return this.open.has(streamId!) ? Readiness.Now : Readiness.Never;
    if (this.hasHandler && this.open.size < this.maxOpen) return Readiness.Now;
    this.member.refused.set(this.world.messages[id!].stream!, this.world.clock.now());
    if (this.hasHandler) return Readiness.Never;
    this.late.add(streamId);
    return Readiness.Later;
  }

  /** Returns whether the app gets the packet. */
  take(packet: Packet) {
    const { identity, role, streamId, id, isAbort } = packet;
    if (isAbort) this.break(identity, streamId);
    if (id === undefined || this.readiness(packet) !== Readiness.Now) return false;
    if (role === Role.Header) this.open.set(streamId!, this.world.messages[id].stream!);
    if (role === Role.Trailer) this.open.delete(streamId!);
    return true;
  }

  break(sender: string, onlyId?: string) {
    for (const [id, stream] of this.open) {
      const { identity, kind } = stream[0].from;
      if ((kind === 'hidden' ? '' : identity) !== sender || id !== (onlyId ?? id)) continue;
      this.open.delete(id);
      this.member.broken.add(stream);
    }
  }
}

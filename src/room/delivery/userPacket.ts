// User packets by hand, because the reflective codec costs more than the rest of a send.
import { Slab } from './Slab';
import { DELIMITED, Writer, putVarint, varintSize } from './protobuf';

export const USER_TAG = 2 * 8 + DELIMITED;

export const enum User {
  Sid = 1,
  Payload = 2,
  Topic = 4,
  Identity = 5,
  Destination = 6,
}

const scratch = /* @__PURE__ */ new Writer();
const slab = /* @__PURE__ */ new Slab();

/** All of a user packet but its payload. One serves any number of messages. */
export class Label {
  /** The fields that follow the payload. */
  readonly bytes: Uint8Array;

  constructor(
    readonly identity: string,
    readonly destinations: readonly string[],
    readonly topic?: string,
  ) {
    scratch.reset();
    if (topic != null) scratch.string(User.Topic, topic);
    if (identity) scratch.string(User.Identity, identity);
    for (const destination of destinations) scratch.string(User.Destination, destination);
    scratch.copyTo((this.bytes = new Uint8Array(scratch.length)), 0);
  }

  /** Reuses this label, or at least its list, by which a burst knows its addressees. */
  for(identity: string, wanted: readonly string[], topic?: string): Label {
    const { destinations } = this;
    let isSameList = wanted.length === destinations.length;
    for (let i = 0; isSameList && i < wanted.length; i++)
      isSameList = wanted[i] === destinations[i];
    if (isSameList && topic === this.topic && identity === this.identity) return this;
    return new Label(identity, isSameList ? destinations : [...wanted], topic);
  }
}

const userSize = (size: number, label: Label): number =>
  (size && 1 + varintSize(size) + size) + label.bytes.length;

/** Writes a reliable DataPacket with a UserPacket in it, byte for byte as upstream does. */
export function putUserPacket(
  target: Uint8Array,
  at: number,
  payload: Uint8Array,
  label: Label,
): number {
  const size = payload.length;
  target[at] = USER_TAG;
  at = putVarint(target, at + 1, userSize(size, label));
  if (size) {
    target[at] = User.Payload * 8 + DELIMITED;
    at = putVarint(target, at + 1, size);
    target.set(payload, at);
  }
  target.set(label.bytes, at + size);
  return at + size + label.bytes.length;
}

export function writeUserPacket(payload: Uint8Array, label: Label): Uint8Array {
  const size = userSize(payload.length, label);
  const packet = slab.cut(1 + varintSize(size) + size);
  putUserPacket(packet, 0, payload, label);
  return packet;
}

// What forks add to a DataPacket. docs/wire-format.md is the specification.
import type { Slab } from './Slab';
import { MAX_SIDS, MAX_TAGS } from './limits';
import {
  type Bytes,
  DELIMITED,
  FIXED32,
  type Reader,
  VARINT,
  Writer,
  putFixed32,
  putVarint,
  varintSize,
} from './protobuf';

export const WIRE_VERSION = 1;
export const FRAME_FIELD = 50001;
const DESTINATION_FIELD = 5;
const SEQUENCE_FIELD = 16;
const MAX_SID_LENGTH = 64;

export const enum Kind {
  Data,
  /** Takes a number like Data, but has nothing for the app. */
  Mark,
  Hello,
  Tip,
  /** A Tip that wants an Ack. */
  Probe,
  Ask,
  Answer,
  Ack,
  Bye,
}

/** A missing number is 0, as on the wire. */
export interface Frame {
  kind: Kind;
  /** Names the writer's connect(). Never 0. */
  stream: number;
  n: number;
  /** How many numbers right before `n` were not for the reader, unless a tag says otherwise. */
  skip?: number;
  /** How many numbers right before `n` (in an Answer, before `lost`) had the same addressees. */
  run?: number;
  /** The reader's stream, so that a reloaded page ignores what was meant for its predecessor. */
  to?: number;
  /** Unmasks the reader's tags. */
  key?: number;
  /** The first number that the reader is entitled to. */
  from?: number;
  /** The last number that is gone for good. */
  lost?: number;
  until?: number;
  tags?: number[];
  /** The writer's earlier SIDs in this stream. */
  sids?: string[];
}

const NUMBERS = [
  'kind',
  'stream',
  'n',
  'skip',
  'run',
  'to',
  'key',
  'from',
  'lost',
  'until',
] as const;
const FIRST_NUMBER_FIELD = 2;
const VERSION_TAG = 1 * 8 + VARINT;
const STREAM_TAG = 3 * 8 + FIXED32;
const N_TAG = 4 * 8 + VARINT;
const RUN_TAG = 6 * 8 + VARINT;
const TAGS_FIELD = 12;
const SIDS_FIELD = 13;

const isRandom = (name: string): boolean => name === 'stream' || name === 'to' || name === 'key';

/** A DataPacket holding a stream trailer with no id, which servers and other SDKs pass over. */
export const CARRIER: Uint8Array = /* @__PURE__ */ new Uint8Array([15 * 8 + DELIMITED, 0]);

const inner = /* @__PURE__ */ new Writer();
const outer = /* @__PURE__ */ new Writer();

function writeFrame(frame: Frame): void {
  inner.reset().varint(VERSION_TAG).varint(WIRE_VERSION);
  for (let i = 0; i < NUMBERS.length; i++) {
    const value = frame[NUMBERS[i]];
    if (!value) continue;
    if (isRandom(NUMBERS[i])) inner.tag(FIRST_NUMBER_FIELD + i, FIXED32).fixed32(value);
    else inner.tag(FIRST_NUMBER_FIELD + i, VARINT).varint(value);
  }
  if (frame.tags?.length) {
    inner.tag(TAGS_FIELD, DELIMITED).varint(4 * frame.tags.length);
    frame.tags.forEach((tag) => inner.fixed32(tag));
  }
  frame.sids?.forEach((sid) => inner.string(SIDS_FIELD, sid));
}

/** The bytes that `frame` adds to a packet. */
export function frameSize(frame: Frame): number {
  writeFrame(frame);
  return varintSize(FRAME_FIELD * 8) + varintSize(inner.length) + inner.length;
}

/** Appends the fields that are known only at write time. The result is always fresh memory. */
export function stamp(
  body: Uint8Array,
  destinations: readonly string[],
  sequence: number,
  frame: Frame | undefined,
  slab?: Slab,
): Bytes {
  outer.reset();
  inner.reset();
  for (const identity of destinations) outer.string(DESTINATION_FIELD, identity);
  if (sequence) outer.tag(SEQUENCE_FIELD, VARINT).varint(sequence);
  if (frame) {
    writeFrame(frame);
    outer.tag(FRAME_FIELD, DELIMITED).varint(inner.length);
  }
  const size = body.length + outer.length + inner.length;
  const packet = slab ? slab.cut(size) : new Uint8Array(size);
  packet.set(body);
  inner.copyTo(packet, outer.copyTo(packet, body.length));
  return packet;
}

/**
 * Writes in place what `stamp` appends to a message that continues a run, and so has no skip and no
 * tags. A `stream` of 0 leaves the frame out. Returns the offset after it.
 */
export function putRunStamp(
  target: Uint8Array,
  at: number,
  sequence: number,
  stream: number,
  n: number,
  run: number,
): number {
  if (sequence)
    at = putVarint(target, putVarint(target, at, SEQUENCE_FIELD * 8 + VARINT), sequence);
  if (!stream) return at;
  const lengthAt = putVarint(target, at, FRAME_FIELD * 8 + DELIMITED);
  target[lengthAt + 1] = VERSION_TAG;
  target[lengthAt + 2] = WIRE_VERSION;
  target[lengthAt + 3] = STREAM_TAG;
  at = putFixed32(target, lengthAt + 4, stream);
  target[at] = N_TAG;
  at = putVarint(target, at + 1, n);
  target[at] = RUN_TAG;
  at = putVarint(target, at + 1, run);
  target[lengthAt] = at - lengthAt - 1;
  return at;
}

/** Returns nothing for a frame that is malformed, out of bounds, or of an unknown version or kind. */
export function readFrame(reader: Reader): Frame | undefined {
  const frame: Frame = { kind: Kind.Data, stream: 0, n: 0 };
  let version = 0;
  try {
    while (reader.more) {
      const tag = reader.varint();
      const name = NUMBERS[Math.floor(tag / 8) - FIRST_NUMBER_FIELD];
      if (tag === VERSION_TAG) {
        version = reader.varint();
      } else if (name) {
        if (tag % 8 !== (isRandom(name) ? FIXED32 : VARINT)) return undefined;
        const value = isRandom(name) ? reader.fixed32() : reader.varint();
        if (value > Number.MAX_SAFE_INTEGER) return undefined;
        frame[name] = value;
      } else if (tag === TAGS_FIELD * 8 + DELIMITED) {
        const tags = (frame.tags ??= []);
        for (const packed = reader.nested(); packed.more;) {
          if (tags.push(packed.fixed32()) > MAX_TAGS) return undefined;
        }
      } else if (tag === SIDS_FIELD * 8 + DELIMITED) {
        const sid = reader.string();
        if ((frame.sids ??= []).push(sid) > MAX_SIDS || sid.length > MAX_SID_LENGTH)
          return undefined;
      } else {
        reader.skip(tag);
      }
    }
  } catch {
    return undefined;
  }
  const isNumbered = frame.kind <= Kind.Mark;
  return version === WIRE_VERSION &&
    frame.stream !== 0 &&
    frame.kind <= Kind.Bye &&
    (!isNumbered || (frame.skip ?? 0) < frame.n)
    ? frame
    : undefined;
}

/** Hides `distance` from all but the holder of `key`. Applying it again reveals it. */
export function maskTag(distance: number, key: number, n: number): number {
  let mask = Math.imul(n, 0x9e3779b1) ^ key;
  mask = Math.imul(mask ^ (mask >>> 16), 0x85ebca6b) + key;
  mask = Math.imul(mask ^ (mask >>> 13), 0xc2b2ae35);
  return (mask ^ (mask >>> 16) ^ distance) >>> 0;
}

/** The number of the message before `frame` that was meant for the holder of `key`. */
export function predecessor({ n, skip = 0, tags }: Frame, key: number): number {
  let distance = skip + 1;
  if (tags && key) {
    for (const tag of tags) distance = Math.min(distance, maskTag(tag, key, n) || distance);
  }
  return n - distance;
}

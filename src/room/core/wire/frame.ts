// What forks add to a DataPacket. docs/wire-format.md is the specification.
import { MAX_RANGES } from './Ranges';
import { DELIMITED, FIXED32, type Reader, VARINT, type Writer, varintSize } from './protobuf';

export const WIRE_VERSION = 1;
export const MAX_TAGS = 4096;
export const MAX_SIDS = 8;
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
  epoch: number;
  n: number;
  /** How many numbers right before `n` were not for the reader, unless a tag says otherwise. */
  skip?: number;
  /** How many numbers right before `n` (in an Answer, before `lost`) had the same addressees. */
  run?: number;
  /** The reader's epoch, so that a reloaded page ignores what was meant for its predecessor. */
  to?: number;
  /** Unmasks the reader's tags. */
  key?: number;
  /** The first number that the reader is entitled to. */
  from?: number;
  /** The last number that is gone for good. */
  lost?: number;
  /** Where what is asked for or sent ends. In an Ack, the last number that has arrived. */
  until?: number;
  tags?: number[];
  /** The writer's earlier SIDs in this epoch. */
  sids?: string[];
  /** Ranges of numbers that the writer's app did not get. */
  holes?: number[];
  /** The `holes` that the writer's app was not told about. */
  dropped?: number[];
  /** Ranges of numbers that have arrived, and that the writer's app may yet get. */
  waiting?: number[];
  /**
   * In a Tip, the repair batch that it follows. In an Ask, the last batch known to be over. In an
   * Ack, 1 if it answers a Probe.
   */
  round?: number;
  /** The hash of the app's `messageId`, and which `Part` of that message this is. */
  id?: number;
  part?: number;
  /** The writer's clock. */
  clock?: number;
  /**
   * When an RPC request was written, and when its caller gives up. Both are by the reader's clock,
   * and err on the early side.
   */
  at?: number;
  deadline?: number;
}

const enum Field {
  Version = 1,
  Kind,
  Epoch,
  N,
  Skip,
  Run,
  To,
  Key,
  From,
  Lost,
  Until,
  Tags,
  Sids,
  Holes,
  Exact,
  Round,
  Id,
  Part,
  Dropped,
  Waiting,
  Clock,
  At,
  Deadline,
}

function writeRanges(writer: Writer, field: Field, list: number[] | undefined): void {
  if (!list?.length) return;
  writer.tag(field, DELIMITED).varint(list.reduce((sum, n) => sum + varintSize(n), 0));
  for (const n of list) writer.varint(n);
}

export function writeFrame(writer: Writer, frame: Frame): Writer {
  const { kind, tags, sids } = frame;
  writer
    .uint(Field.Version, WIRE_VERSION)
    .uint(Field.Kind, kind)
    .random(Field.Epoch, frame.epoch)
    .uint(Field.N, frame.n)
    .uint(Field.Skip, frame.skip)
    .uint(Field.Run, frame.run)
    .random(Field.To, frame.to)
    .random(Field.Key, frame.key)
    .uint(Field.From, frame.from)
    .uint(Field.Lost, frame.lost)
    .uint(Field.Until, frame.until);
  if (tags?.length) {
    writer.tag(Field.Tags, DELIMITED).varint(4 * tags.length);
    for (const tag of tags) writer.fixed32(tag);
  }
  if (sids) for (const sid of sids) writer.string(Field.Sids, sid);
  writeRanges(writer, Field.Holes, frame.holes);
  writer
    .uint(Field.Exact, kind === Kind.Ask || kind === Kind.Ack ? 1 : 0)
    .uint(Field.Round, frame.round)
    .uint(Field.Id, frame.id)
    .uint(Field.Part, frame.part);
  writeRanges(writer, Field.Dropped, frame.dropped);
  writeRanges(writer, Field.Waiting, frame.waiting);
  return writer
    .uint(Field.Clock, frame.clock)
    .uint(Field.At, frame.at)
    .uint(Field.Deadline, frame.deadline);
}

type RangeList = 'holes' | 'dropped' | 'waiting';

const RANGES: Record<number, RangeList | undefined> = {
  [Field.Holes]: 'holes',
  [Field.Dropped]: 'dropped',
  [Field.Waiting]: 'waiting',
};

/** The fields that hold one number, by field number. */
const NUMBERS: Record<number, Exclude<keyof Frame, 'tags' | 'sids' | RangeList> | undefined> = {
  [Field.Kind]: 'kind',
  [Field.Epoch]: 'epoch',
  [Field.N]: 'n',
  [Field.Skip]: 'skip',
  [Field.Run]: 'run',
  [Field.To]: 'to',
  [Field.Key]: 'key',
  [Field.From]: 'from',
  [Field.Lost]: 'lost',
  [Field.Until]: 'until',
  [Field.Round]: 'round',
  [Field.Id]: 'id',
  [Field.Part]: 'part',
  [Field.Clock]: 'clock',
  [Field.At]: 'at',
  [Field.Deadline]: 'deadline',
};

function check(isInBounds: boolean): void {
  if (!isInBounds) throw new RangeError('frame out of bounds');
}

function readNumber(reader: Reader): number {
  const value = reader.varint();
  check(value <= Number.MAX_SAFE_INTEGER);
  return value;
}

/** Returns nothing for a frame that is malformed, out of bounds, or of an unknown version or kind. */
export function readFrame(reader: Reader): Frame | undefined {
  const frame: Frame = { kind: Kind.Data, epoch: 0, n: 0 };
  let version = 0;
  try {
    while (reader.more) {
      const tag = reader.varint();
      const field = Math.floor(tag / 8);
      const name = NUMBERS[field];
      const list = RANGES[field];
      if (name) {
        const isRandom = field === Field.Epoch || field === Field.To || field === Field.Key;
        check(tag % 8 === (isRandom ? FIXED32 : VARINT));
        frame[name] = isRandom ? reader.fixed32() : readNumber(reader);
      } else if (tag === Field.Version * 8 + VARINT) {
        version = reader.varint();
      } else if (tag === Field.Tags * 8 + DELIMITED) {
        for (const packed = reader.nested(); packed.more;)
          check((frame.tags ??= []).push(packed.fixed32()) <= MAX_TAGS);
      } else if (list && tag % 8 === DELIMITED) {
        for (const packed = reader.nested(); packed.more;)
          check((frame[list] ??= []).push(readNumber(packed)) <= 2 * MAX_RANGES);
      } else if (tag === Field.Sids * 8 + DELIMITED) {
        const sid = reader.string();
        check((frame.sids ??= []).push(sid) <= MAX_SIDS && sid.length <= MAX_SID_LENGTH);
      } else {
        reader.skip(tag);
      }
    }
    check(version === WIRE_VERSION && frame.epoch !== 0 && frame.kind <= Kind.Bye);
    check(frame.kind > Kind.Mark || (frame.skip ?? 0) < frame.n);
    return frame;
  } catch {
    return undefined;
  }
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

// What a page and an agent's companion say to each other: see "The agent link" in docs/wire-format.md.
import { MAX_RANGES } from '../core/wire/Ranges';
import { DELIMITED, Reader, VARINT, Writer } from '../core/wire/protobuf';
import { PacketField } from '../core/wire/stamp';

/** The topic of the user packets that carry frames. */
export const LINK_TOPIC = 'lk.reliable';
/** Starts the id of each RPC request that an agent makes over a link. */
export const LINK_CALL_PREFIX = 'lkr-call-';

const GREETING = /^lk\.reliable\.link\/1\/([1-9]\d{0,14})\/(\d{1,15})$/;

export const enum LinkKind {
  Data,
  Ack,
  Probe,
  Close,
}

/** A number that is left out is 0. */
export interface LinkFrame {
  link: number;
  kind?: LinkKind;
  n?: number;
  round?: number;
  more?: number;
  id?: number;
  part?: number;
  expires?: number;
  have?: number;
  lost?: number;
  clock?: number;
  /** Lists of ranges. */
  waiting?: readonly number[];
  holes?: readonly number[];
  piece?: Uint8Array;
}

/** In the order of their field numbers, from 1. */
const NUMBERS = [
  ...(['link', 'kind', 'n', 'round', 'more', 'id', 'part', 'expires'] as const),
  ...(['have', 'lost', 'clock'] as const),
];
const WAITING = 12;
const HOLES = 13;
const PIECE = 14;

const writer = /* @__PURE__ */ new Writer();

export function writeLinkFrame(frame: LinkFrame): Uint8Array {
  const { waiting = [], holes = [], piece } = frame;
  writer.reset();
  NUMBERS.forEach((name, index) => writer.uint(index + 1, frame[name]));
  for (const n of waiting) writer.tag(WAITING, VARINT).varint(n);
  for (const n of holes) writer.tag(HOLES, VARINT).varint(n);
  if (piece?.length) writer.tag(PIECE, DELIMITED).varint(piece.length);
  const bytes = new Uint8Array(writer.length + (piece?.length ?? 0));
  const end = writer.copyTo(bytes, 0);
  if (piece) bytes.set(piece, end);
  return bytes;
}

/** Throws if it is malformed. */
export function readLinkFrame(bytes: Uint8Array): LinkFrame {
  const frame: LinkFrame = { link: 0 };
  const waiting: number[] = [];
  const holes: number[] = [];
  for (const reader = new Reader(bytes); reader.more;) {
    const tag = reader.varint();
    const name = NUMBERS[tag / 8 - 1];
    if (name) frame[name] = exact(reader.varint());
    else if (tag === WAITING * 8 + VARINT) waiting.push(exact(reader.varint()));
    else if (tag === HOLES * 8 + VARINT) holes.push(exact(reader.varint()));
    else if (tag === PIECE * 8 + DELIMITED) frame.piece = reader.bytes();
    else reader.skip(tag);
  }
  if (!frame.link) throw new RangeError('no link id');
  if ((frame.kind ?? 0) > LinkKind.Close) throw new RangeError('unknown kind');
  if ([waiting, holes].some(({ length }) => length % 2 || length > 2 * MAX_RANGES))
    throw new RangeError('bad list of ranges');
  if (waiting.length) frame.waiting = waiting;
  if (holes.length) frame.holes = holes;
  return frame;
}

/** Whether it brings a stream on another's behalf, whose packet starts with that identity. */
export function namesAnother(bytes: Uint8Array): boolean {
  try {
    return readLinkFrame(bytes).piece?.[0] === PacketField.Identity * 8 + DELIMITED;
  } catch {
    return false;
  }
}

function exact(value: number): number {
  if (value > Number.MAX_SAFE_INTEGER) throw new RangeError('number too large');
  return value;
}

export interface Greeting {
  /** The id for a new link. */
  readonly offer: number;
  /** The link that the agent would rather go on with, or 0. */
  readonly current: number;
}

/** All of it is in the method's name, since a payload may come compressed or in several packets. */
export function writeGreeting({ offer, current }: Greeting): string {
  return `lk.reliable.link/1/${offer}/${current}`;
}

export function readGreeting(method: string): Greeting | undefined {
  const match = GREETING.exec(method);
  return match ? { offer: Number(match[1]), current: Number(match[2]) } : undefined;
}

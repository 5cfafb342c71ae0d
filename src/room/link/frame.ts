// What a page and an agent's companion say to each other: see "The agent link" in docs/wire-format.md.
import { MAX_RANGES } from '../core/wire/Ranges';
import { DELIMITED, Reader, VARINT, Writer } from '../core/wire/protobuf';

/** The topic of the user packets that carry frames. */
export const LINK_TOPIC = 'lk.reliable';
/** Starts the id of each RPC request that an agent makes over a link. */
export const LINK_CALL_PREFIX = 'lkr-call-';

const GREETING = /^lk\.reliable\.link\/2\/([1-9]\d{0,14})\/(\d{1,15})$/;

export const enum LinkKind {
  Data,
  Ack,
  Probe,
  Close,
}

/** What a message is. A _plain_ packet is one that the SDK sends outside the link, as to any peer. */
export const enum LinkForm {
  /** A `DataPacket` that only the link brings. */
  Packet,
  /** A `DataPacket` that was also sent plainly, just before. */
  Copy,
  /**
   * Reserves a position in the order for a plain stream of `size` bytes, whose header comes later.
   */
  Place,
  /** The header of a stream whose body is sent plainly. */
  Header,
  /** The same, for a stream that was open when the link began. */
  EarlierHeader,
  /** `size` bytes of that body have been sent. */
  Progress,
  /** The trailer of that stream, whose body has `size` bytes. */
  Trailer,
  /** From the stream's reader: the plain copy broke after `size` bytes. */
  Ask,
  /** The next bytes of a body that was asked for. */
  Rest,
}

export const enum LinkFlag {
  /** The writer has more frames to send, which may name plain packets that it has already sent. */
  Busy = 1,
  /** The page has rejoined, so its open plain streams may have lost chunks. */
  Rejoined = 2,
  /** The page is hanging up. */
  Leaving = 4,
  /** The page can read compressed streams. */
  Inflates = 8,
  /** The agent asks the page for heartbeats (see beat.ts). */
  Watches = 16,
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
  flags?: number;
  form?: LinkForm;
  stream?: number;
  size?: number;
  until?: number;
  /** Lists of ranges. */
  waiting?: readonly number[];
  holes?: readonly number[];
  piece?: Uint8Array;
}

/** In the order of their field numbers, from 1. */
const NUMBERS = [
  ...(['link', 'kind', 'n', 'round', 'more', 'id', 'part', 'expires'] as const),
  ...(['have', 'lost', 'clock', 'flags', 'form', 'stream', 'size', 'until'] as const),
];
const WAITING = 17;
const HOLES = 18;
const PIECE = 19;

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
    if (name) (frame[name] as number) = exact(reader.varint());
    else if (tag === WAITING * 8 + VARINT) waiting.push(exact(reader.varint()));
    else if (tag === HOLES * 8 + VARINT) holes.push(exact(reader.varint()));
    else if (tag === PIECE * 8 + DELIMITED) frame.piece = reader.bytes();
    else reader.skip(tag);
  }
  if (!frame.link) throw new RangeError('no link id');
  if ((frame.kind ?? 0) > LinkKind.Close) throw new RangeError('unknown kind');
  if ((frame.form ?? 0) > LinkForm.Rest) throw new RangeError('unknown form');
  if ([waiting, holes].some(({ length }) => length % 2 || length > 2 * MAX_RANGES))
    throw new RangeError('bad list of ranges');
  if (waiting.length) frame.waiting = waiting;
  if (holes.length) frame.holes = holes;
  return frame;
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

/**
 * Encodes a greeting as an RPC method name. A payload would not do, since it may come compressed or
 * in several packets.
 */
export function writeGreeting({ offer, current }: Greeting): string {
  return `lk.reliable.link/2/${offer}/${current}`;
}

export function readGreeting(method: string): Greeting | undefined {
  const match = GREETING.exec(method);
  return match ? { offer: Number(match[1]), current: Number(match[2]) } : undefined;
}

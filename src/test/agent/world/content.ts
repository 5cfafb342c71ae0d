// What the two apps send each other. A message is known by its name, from which its content follows.
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { splitIntoChunks } from '../../../room/link/chunks';
import { seededRandom } from '../../simulation/Clock';

const random = seededRandom(1);
/** It has characters of each length, and makes three chunks. */
const LONG = Array.from({ length: 2500 }, () => `${Math.floor(random() * 1e9)}é€😀`).join('');
const PACKED = [0, 1, 2].map((i) =>
  deflateRawSync(LONG).subarray(5000 * i, i < 2 ? 5000 * (i + 1) : undefined),
);

export const WORDS = Array.from({ length: 8 }, (_, i) => `wörd ${i} `);

/** By the first word of a stream's name. */
export const CONTENT = { line: 'a line', words: WORDS.join(''), long: LONG, packed: LONG };

export const contentOf = (name: string): string => CONTENT[name.split(' ')[0]];

/** The header fields and chunks in which an SDK sends a whole text. */
export function toPackets(name: string, text: string) {
  const bytes = Buffer.from(text);
  const totalLength = BigInt(bytes.length);
  if (bytes.length < 1000) return { fields: { totalLength, inlineContent: bytes } };
  const compression = name.startsWith('packed') ? 1 : 0;
  const chunks = compression ? PACKED : splitIntoChunks(bytes, true);
  return { fields: { totalLength, compression }, chunks };
}

/** All that the start of a compressed stream gives. */
export const inflateSoFar = (chunks: Uint8Array[]) =>
  inflateRawSync(Buffer.concat(chunks), { finishFlush: 2 });

/** Stands in for `DecompressionStream`, whose threads would not keep to the virtual clock. */
export class Inflation extends TransformStream {
  constructor() {
    const chunks: Uint8Array[] = [];
    let size = 0;
    super({
      transform(chunk, controller) {
        chunks.push(chunk);
        const bytes = inflateSoFar(chunks).subarray(size);
        size += bytes.length;
        controller.enqueue(bytes);
      },
    });
  }
}

/** What an app has got, in the order in which it began. */
export class Mailbox {
  readonly names: string[] = [];
  /** The streams that failed at their reader, and those that have not ended. */
  readonly broken = new Set<string>();
  readonly open = new Set<string>();
  /** The streams that ended well with other content than was sent. */
  readonly corrupt: string[] = [];

  begin(name: string) {
    this.names.push(name);
    this.open.add(name);
  }

  /** With no `text`, it has failed. */
  end(name: string, text?: string) {
    this.open.delete(name);
    if (text === undefined) this.broken.add(name);
    else if (text !== contentOf(name)) this.corrupt.push(name);
  }

  has(name: string) {
    return this.names.includes(name) && !this.broken.has(name) && !this.open.has(name);
  }
}

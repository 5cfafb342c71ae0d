// The few protobuf primitives of the hot path. The reflective runtime costs more than a send.

/** A Uint8Array over memory that is not shared, spelled so that every TypeScript version reads it. */
export type Bytes = ReturnType<Uint8Array['slice']>;

export const VARINT = 0;
export const FIXED64 = 1;
export const DELIMITED = 2;
export const FIXED32 = 5;

const encoder = /* @__PURE__ */ new TextEncoder();
const decoder = /* @__PURE__ */ new TextDecoder();

/** Each packet repeats its sender's identity and SID. A string seen before needs no decoding or hashing. */
const RECENT_STRINGS = 64;
const recentStrings: string[] = [];

export function varintSize(value: number): number {
  let size = 1;
  for (; value > 127; value = Math.floor(value / 128)) size += 1;
  return size;
}

/** Returns the offset after it. */
export function putVarint(target: Uint8Array, at: number, value: number): number {
  for (; value > 127; value = Math.floor(value / 128)) target[at++] = (value % 128) + 128;
  target[at] = value;
  return at + 1;
}

/** Appends to one reusable buffer: copy the result out before the next `reset()`. */
export class Writer {
  private buffer = new Uint8Array(256);

  length = 0;

  reset(): this {
    this.length = 0;
    return this;
  }

  varint(value: number): this {
    this.reserve(8);
    this.length = putVarint(this.buffer, this.length, value);
    return this;
  }

  tag(field: number, wireType: number): this {
    return this.varint(field * 8 + wireType);
  }

  fixed32(value: number): this {
    this.reserve(4);
    for (let shift = 0; shift < 32; shift += 8) this.buffer[this.length++] = value >>> shift;
    return this;
  }

  /** A field of a proto3 message, which is left out if it is 0. */
  uint(field: number, value: number | undefined): this {
    return value ? this.tag(field, VARINT).varint(value) : this;
  }

  random(field: number, value: number | undefined): this {
    return value ? this.tag(field, FIXED32).fixed32(value) : this;
  }

  string(field: number, text: string): this {
    const start = this.tag(field, DELIMITED).length;
    this.varint(text.length).reserve(text.length);
    for (let i = 0; i < text.length; i++) {
      const code = text.charCodeAt(i);
      if (code > 127) {
        const bytes = encoder.encode(text);
        this.length = start;
        this.varint(bytes.length).reserve(bytes.length);
        this.buffer.set(bytes, this.length);
        this.length += bytes.length;
        break;
      }
      this.buffer[this.length++] = code;
    }
    return this;
  }

  /** Copies what was written into `target` and returns the offset after it. */
  copyTo(target: Uint8Array, offset: number): number {
    // Mostly a few dozen bytes, for which a loop beats allocating a view.
    for (let i = 0; i < this.length; i++) target[offset++] = this.buffer[i];
    return offset;
  }

  private reserve(size: number): void {
    if (this.length + size > this.buffer.length) {
      const grown = new Uint8Array(2 * (this.length + size));
      grown.set(this.buffer);
      this.buffer = grown;
    }
  }
}

/** Reads untrusted bytes. Throws rather than read past `end`. */
export class Reader {
  constructor(
    readonly buffer: Uint8Array,
    public position = 0,
    readonly end = buffer.length,
  ) {}

  get more(): boolean {
    return this.position < this.end;
  }

  /** Exact up to 2^53. */
  varint(): number {
    let value = 0;
    for (let scale = 1; scale < 2 ** 70; scale *= 128) {
      const byte = this.buffer[this.advance(1)];
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw new RangeError('overlong varint');
  }

  fixed32(): number {
    const { buffer } = this;
    const at = this.advance(4);
    return (
      (buffer[at] | (buffer[at + 1] << 8) | (buffer[at + 2] << 16) | (buffer[at + 3] << 24)) >>> 0
    );
  }

  nested(): Reader {
    return new Reader(this.buffer, this.advance(this.varint()), this.position);
  }

  bytes(): Uint8Array {
    return this.buffer.subarray(this.advance(this.varint()), this.position);
  }

  string(): string {
    const { buffer } = this;
    const size = this.varint();
    const start = this.advance(size);
    if (!size) return '';
    const slot = (size + buffer[start + size - 1]) % RECENT_STRINGS;
    const recent = recentStrings[slot] ?? '';
    let same = 0;
    while (
      same < size &&
      buffer[start + same] === recent.charCodeAt(same) &&
      buffer[start + same] < 128
    )
      same += 1;
    if (same === size && recent.length === size) return recent;
    return (recentStrings[slot] = decoder.decode(buffer.subarray(start, this.position)));
  }

  skip(tag: number): void {
    const wireType = tag % 8;
    if (wireType === VARINT) this.varint();
    else if (wireType === DELIMITED) this.advance(this.varint());
    else if (wireType === FIXED32) this.advance(4);
    else if (wireType === FIXED64) this.advance(8);
    else throw new RangeError('unknown wire type');
  }

  private advance(size: number): number {
    const start = this.position;
    if (size > this.end - start) throw new RangeError('truncated message');
    this.position += size;
    return start;
  }
}

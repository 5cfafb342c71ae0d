/** The chunk size that LiveKit's SDKs use for streams. */
export const CHUNK_SIZE = 15_000;

/** How many bytes from the start of some UTF-8 make whole characters. */
export function wholeLength(text: Uint8Array): number {
  const { length } = text;
  for (let back = 1; back <= Math.min(3, length); back++) {
    const byte = text[length - back];
    if ((byte & 0xc0) === 0x80) continue;
    // The leading ones of a character's first byte count its bytes.
    return Math.clz32(~byte << 24) > back ? length - back : length;
  }
  return length;
}

/** The SDKs decode each chunk of a text by itself, so a text is cut between characters. */
export function splitIntoChunks(bytes: Uint8Array, isText: boolean): Uint8Array[] {
  const chunks: Uint8Array[] = [];
  for (let at = 0; at < bytes.length; at += chunks[chunks.length - 1].length) {
    const chunk = bytes.subarray(at, at + CHUNK_SIZE);
    const isCut = isText && at + CHUNK_SIZE < bytes.length;
    chunks.push(isCut ? chunk.subarray(0, wholeLength(chunk)) : chunk);
  }
  return chunks;
}

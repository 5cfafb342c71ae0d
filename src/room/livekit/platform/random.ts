/** Unguessable wherever there is `crypto`. React Native and some servers have none. */
function randomWords(count: number): Uint32Array {
  const words = new Uint32Array(count);
  if (typeof crypto === 'undefined' || !crypto?.getRandomValues) {
    return words.map(() => Math.random() * 2 ** 32);
  }
  crypto.getRandomValues(words);
  return words;
}

/** A whole number from 1 to 2^32 - 1. */
export function random32(): number {
  return randomWords(1)[0] || 1;
}

/**
 * A version 4 UUID. The build puts this in place of `crypto.randomUUID`, which Hermes and pages on
 * plain http lack.
 */
export function randomUuid(): string {
  const words = randomWords(4);
  words[1] = (words[1] & ~0xf000) | 0x4000; // the version
  words[2] = (words[2] >>> 2) | 0x80000000; // the variant
  return Array.from(words, (word) => word.toString(16).padStart(8, '0'))
    .join('')
    .replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

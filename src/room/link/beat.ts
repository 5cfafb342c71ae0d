// A page's heartbeat, for an agent that watches presence: see "Beats" in docs/wire-format.md.

/** Times are in milliseconds. */
export interface Beat {
  readonly link: number;
  /** By the page's clock. */
  readonly sentAt: number;
  /**
   * How long the next beat may take if none is lost: the page's timer interval plus a round trip.
   */
  readonly pace: number;
  /** How long ago the microphone last carried speech. Infinite if it never has. */
  readonly quietFor: number;
}

const FIELDS = ['link', 'sentAt', 'pace', 'quietFor'] as const;
const FIELD_SIZE = 8;

export function writeBeat(beat: Beat): Uint8Array {
  const view = new DataView(new ArrayBuffer(FIELDS.length * FIELD_SIZE));
  FIELDS.forEach((name, index) => view.setFloat64(index * FIELD_SIZE, beat[name]));
  return new Uint8Array(view.buffer);
}

/** Throws if it is malformed. */
export function readBeat({ buffer, byteOffset, length }: Uint8Array): Beat {
  const view = new DataView(buffer, byteOffset, length);
  const numbers = FIELDS.map((_, index) => view.getFloat64(index * FIELD_SIZE));
  if (!numbers.every((number) => number >= 0)) throw new RangeError('a beat that cannot be read');
  const [link, sentAt, pace, quietFor] = numbers;
  return { link, sentAt, pace, quietFor };
}

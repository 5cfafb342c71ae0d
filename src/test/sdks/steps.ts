// What a row tells an app to do, as plain data. Python gets the names in snake case, and an options
// object as keywords.
import { createHash } from 'node:crypto';

export interface Step {
  on: string;
  method: string;
  args: unknown[];
  how?: 'unawaited' | 'cancelled' | 'unwrapped';
}

const stepsOn = (on: string) =>
  new Proxy({} as Record<string, (...args: unknown[]) => Step>, {
    get:
      (_, method) =>
      (...args: unknown[]) => ({ on, method, args }),
  });

export const room = stepsOn('room');
/** The local participant. */
export const me = stepsOn('me');
/** The stream that was opened last. */
export const writer = stepsOn('writer');
/** The `AbortController` of the last {@link signal}. */
export const controller = stepsOn('controller');

export const unawaited = (step: Step): Step => ({ ...step, how: 'unawaited' });
/** Its Python task is cancelled at its first `await`. */
export const cancelled = (step: Step): Step => ({ ...step, how: 'cancelled' });
/** Called on the class, as by code that took the method before `reliable()` ran. */
export const unwrapped = (step: Step): Step => ({ ...step, how: 'unwrapped' });

export const bytes = (content: string | Buffer) => ({
  base64: Buffer.from(content).toString('base64'),
});
/** A path for an agent, and a `File` for a page. */
export const file = (name: string, content: string | Buffer) => ({ file: name, ...bytes(content) });
export const handler = { handler: true };
export const signal = { abortable: true };

/** Bytes that do not compress, and are the same in every run. */
export const noise = (size: number) => createHash('shake256', { outputLength: size }).digest();

/** About `size` bytes that compress well. */
export const json = (size: number) =>
  JSON.stringify(
    Array.from({ length: size / 50 }, (_, id) => ({ id, name: `item ${id % 97}`, isListed: true })),
  );

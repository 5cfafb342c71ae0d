import { now } from './time';

let work: Promise<number>;

/** Notes when the receiver's work is done, for {@link completion} to hand over later. */
export function completeWith(done: Promise<unknown>) {
  work = done.then(now);
}

export const completion = () => work;

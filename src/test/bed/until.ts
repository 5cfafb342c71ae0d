import { setTimeout as sleep } from 'node:timers/promises';

export { sleep };

/** Polls `condition` and returns its first truthy value. Throws, naming `what`, after `timeout` ms. */
export async function until<T>(
  what: string,
  condition: () => T | Promise<T>,
  timeout = 30_000,
): Promise<NonNullable<T>> {
  const deadline = Date.now() + timeout;
  for (let pause = 10; ; pause = Math.min(pause * 2, 200)) {
    const value = await condition();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`Waited ${timeout} ms in vain until ${what}`);
    await sleep(pause);
  }
}

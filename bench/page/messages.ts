import type { Probe } from '../../src/test/bed/page/Probe';
import type { Load } from '../pair';
import { completeWith } from './completion';
import { listen, writer } from './pipe';
import { GapMeter, now, sleep } from './time';

const SMALL = 64;

export function expectMessages(probe: Probe, bare: boolean, count: number) {
  completeWith(new Promise<void>((done) => listen(probe, bare, () => --count === 0 && done())));
}

export async function flood(probe: Probe, bare: boolean, { count, size, atOnce }: Load) {
  const send = writer(probe, bare, size);
  const blocks = new GapMeter();
  const heartbeat = setInterval(blocks.tick, 4);
  const startedAt = now();
  if (atOnce) {
    await Promise.all(Array.from({ length: count }, send));
  } else {
    for (let i = 0; i < count; i++) {
      const sent = send();
      if (sent) await sent;
    }
  }
  blocks.tick();
  clearInterval(heartbeat);
  return { startedAt, longestBlock: blocks.longest };
}

export function echo(probe: Probe, bare: boolean) {
  listen(probe, bare, writer(probe, bare, SMALL));
}

export async function timeEchoes(probe: Probe, bare: boolean, count: number) {
  const send = writer(probe, bare, SMALL);
  const roundTrips = [];
  while (roundTrips.length < count) {
    await sleep(5);
    const echoed = new Promise((resolve) => listen(probe, bare, resolve));
    const start = performance.now();
    await Promise.all([send(), echoed]);
    roundTrips.push(performance.now() - start);
  }
  return roundTrips;
}

/** Sends 100 messages a second. A send that fails shows as a longer silence at the receiver. */
export function trickle(probe: Probe) {
  const send = writer(probe, false, SMALL);
  setInterval(() => probe.notes.trickling && send()?.catch(() => {}), 10);
}

export function watchSilence(probe: Probe) {
  const silence = new GapMeter();
  probe.notes.silence = silence;
  listen(probe, false, silence.tick);
}

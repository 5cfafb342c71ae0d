import { Bed } from '../bed';
import { startStun } from '../slow/clients/stun';

let starting: Promise<Bed> | undefined;

after(async () => (await starting)?.stop());

/** One server and one browser for the whole suite. */
export const useBed = () =>
  (starting ??= startStun().then((stun) => Bed.start({ rtc: { stun_servers: [stun] } })));

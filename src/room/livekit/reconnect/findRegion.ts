import type { RegionStrategy } from '../../StockRTCEngine';
import { withDeadline } from '../../session/Timer';
import { clock } from '../platform/clock';
import { httpProbe } from './httpProbe';

/** The list of regions may have to be fetched, over a network that may be gone. */
const LIST_TIMEOUT = 5000;

/** The best region that answers, other than the one at `lostUrl`. */
export async function findRegion(
  regions: RegionStrategy,
  lostUrl: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const next = (): Promise<string | null> =>
    withDeadline(clock, LIST_TIMEOUT, signal, (deadline) => regions.getNextUrl(deadline)).catch(
      () => null,
    );
  for (let url; !signal.aborted && (url = await next());) {
    if (url !== lostUrl && (await httpProbe(url, signal))) return url;
  }
  regions.resetAttempts();
  return undefined;
}
